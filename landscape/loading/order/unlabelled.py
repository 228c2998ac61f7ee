"""The steps of names that do not label them, such as `G_AB_5.pth` or `5_net_G.pth`."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from landscape.loading.names import is_averaged, words
from landscape.loading.order.notation import NUMBER, AmbiguousOrder, Position, value_of
from landscape.loading.sharded import SHARD_NUMBER

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# The pieces of a name that may differ between the checkpoints of one run. A hash is six or more
# hexadecimal digits with two letters among them, or with a letter after a digit.
_HASH = r"(?=\d+[a-f]|[a-f]\d*[a-f])(?=[a-f]*\d)[0-9a-f]{6,}|[a-f]\d{2,}[a-f][0-9a-f]{3,}"
_VARIABLE = re.compile(
    rf"(?<![A-Za-z0-9.])(?P<hash>{_HASH})(?![A-Za-z0-9])"
    rf"|(?<![A-Za-z])(?P<month>(?i:{'|'.join(_MONTHS)}))(?=[\W_]?\d)"
    rf"|(?P<number>(?:(?<=[_=])-)?{NUMBER})"
)
# A number after one of these words is a score or a setting.
_MEASURE = re.compile(r"\w*loss|fid|kid|is|acc|accuracy|score|psnr|ssim|lpips|lr|seed|rank")
# File types, and the `-v1` that Lightning appends when a name is taken.
_ENDING = re.compile(r"(-v\d+(?=\.ckpt$))?(\.[a-z]+\d?)+$")


@dataclass(frozen=True)
class Number:
    """A variable piece of a name."""

    value: float | None  # None if it cannot be a step: a hash, a score, a fraction
    lead: str  # the name up to here, with # for each earlier piece
    follows_letter: bool
    precedes_letter: bool

    @property
    def is_glued(self) -> bool:
        """Whether it touches a letter, as in `D1` or `dcgan64`."""
        return self.follows_letter or self.precedes_letter

    @property
    def is_inside_word(self) -> bool:
        return self.follows_letter and self.precedes_letter


class UnlabelledNames:
    """The numbers in names without labels.

    Attributes:
        repeated: The step of each name whose pattern recurs with other steps. Names of averaged
            weights are left out, unless there are no others: they follow a series and set none.
    """

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._numbers: dict[str, list[Number]] = {}
        patterns: dict[str, str] = {}
        for name, text in texts.items():
            patterns[name], self._numbers[name] = _parse(text)
        self._varying = _varying_numbers(self._numbers, patterns)
        numbered = [name for name in texts if _possible_steps(self._numbers[name])]
        trained = [name for name in numbered if not is_averaged(words(name))]
        self._leaders = trained or numbered
        self.repeated = {
            name: self._varying[name] for name in self._leaders if name in self._varying
        }

    def series(self) -> dict[str, float]:
        """The steps of the names that make up the series."""
        steps = self._repeated_series() if self.repeated else self._lone_series()
        return {name: step.value for name, step in steps.items() if step.value is not None}

    def companions(self, series: Mapping[str, Position]) -> dict[str, Position]:
        """The other names whose number is the step of exactly one checkpoint of `series`."""
        at_step: dict[float | None, set[Position]] = defaultdict(set)
        for position in series.values():
            at_step[position[-1]].add(position)
        companions = {}
        for name, numbers in self._numbers.items():
            possible = _possible_steps(numbers)
            if name in series or not possible:
                continue
            step = self._varying.get(name, possible[-1])
            if len(at_step[step.value]) == 1:
                (companions[name],) = at_step[step.value]
        return companions

    def _repeated_series(self) -> dict[str, Number]:
        """With gan_10.pt and gan_20.pt comes gan_25_final.pt, which starts as they do."""
        starts = {(step.lead, step.is_glued) for step in self.repeated.values()}
        steps = dict(self.repeated)
        for name in self._leaders:
            for number in self._numbers[name]:
                if number.value is not None and (number.lead, number.is_glued) in starts:
                    steps.setdefault(name, number)
        return steps

    def _lone_series(self) -> dict[str, Number]:
        """No pattern recurs, so names are compared if they have equally many numbers."""
        numbers = {}
        for name in self._leaders:
            possible = _possible_steps(self._numbers[name])
            # The 2 in `netG_A2B` or `pix2pix` is part of a word.
            own = [number for number in possible if not number.is_inside_word]
            if own:
                numbers[name] = own
        lengths = {name: str(len(own)) for name, own in numbers.items()}
        last_numbers = {name: own[-1] for name, own in numbers.items()}
        return last_numbers | _varying_numbers(numbers, lengths)


def _parse(text: str) -> tuple[str, list[Number]]:
    """A name's pattern, which has # for each variable piece, and those pieces."""
    text = _ENDING.sub("", SHARD_NUMBER.sub("", text))
    pattern = ""
    numbers = []
    end = 0
    for match in _VARIABLE.finditer(text):
        before = text[end : match.start()]
        end = match.end()
        pattern += before
        follows_letter = before[-1:].isalpha()
        precedes_letter = text[end : end + 1].isalpha()
        numbers.append(Number(_count(match, before), pattern, follows_letter, precedes_letter))
        pattern += "#"
    return pattern + text[end:], numbers


def _count(match: re.Match[str], before: str) -> float | None:
    """The value of a piece, if it could count something."""
    if match["hash"]:
        return None
    if match["month"]:
        return _MONTHS.index(match["month"].lower()) + 1
    if any(_MEASURE.fullmatch(word) for word in words(before)[-1:]):
        return None
    value = value_of(match["number"])
    return value if value.is_integer() and value >= 0 else None


def _possible_steps(numbers: Sequence[Number]) -> list[Number]:
    """What could be the step of a name by itself: its free numbers, or else its glued ones."""
    counts = [number for number in numbers if number.value is not None]
    free = [number for number in counts if not number.is_glued]
    return free or counts


def _varying_numbers(
    numbers: Mapping[str, Sequence[Number]], patterns: Mapping[str, str]
) -> dict[str, Number]:
    """The step of each name whose pattern recurs with other numbers."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name, pattern in patterns.items():
        groups[pattern].append(name)
    steps = {}
    for names in groups.values():
        column = _step_column(names, [numbers[name] for name in names])
        if column is not None:
            steps.update({name: numbers[name][column] for name in names})
    return steps


def _step_column(names: Sequence[str], rows: Sequence[Sequence[Number]]) -> int | None:
    """Which of the numbers in names of one pattern is the step, if any of them differs."""
    varying: dict[int, list[float]] = {}
    for index, column in enumerate(zip(*rows, strict=True)):
        values = [number.value for number in column if number.value is not None]
        if len(values) == len(rows) and len(set(values)) > 1:
            varying[index] = values
    if not varying:
        return None
    free = {index: varying[index] for index in varying if not rows[0][index].is_glued}
    if free and _is_full_grid(list(varying.values())):
        varying = free  # in d1-500, d2-500, d1-900 and d2-900, the glued digit names a network
    # Several numbers will do if they rise together. The smallest is a count rather than a date.
    distinct_rows = len(set(zip(*varying.values(), strict=True)))
    for index in sorted(varying, key=lambda index: max(varying[index])):
        steps = varying[index]
        tells_all_apart = len(set(steps)) == distinct_rows
        if tells_all_apart and all(_rises_with(steps, other) for other in varying.values()):
            return index
    raise AmbiguousOrder(
        f"{names[0]} and {names[-1]} are among names whose numbers give different orders"
    )


def _is_full_grid(columns: Sequence[Sequence[float]]) -> bool:
    """Whether every combination of the columns' values occurs."""
    combinations = math.prod(len(set(column)) for column in columns)
    return len(set(zip(*columns, strict=True))) == combinations


def _rises_with(steps: Sequence[float], others: Sequence[float]) -> bool:
    in_step_order = [other for _, other in sorted(zip(steps, others, strict=True))]
    return in_step_order == sorted(others)
