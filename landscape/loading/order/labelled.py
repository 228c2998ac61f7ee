"""The steps of names that label them, such as `epoch_3`, `step=1,000` or `5epochs`."""

import re
from collections.abc import Collection, Iterable, Mapping

from landscape.loading.order.notation import NUMBER, AmbiguousOrder, Position, value_of

# A label is a whole word, so `deep64` and `niter5` have none. `netGEpoch5` has one.
_WORD_START = r"(?:(?<![A-Za-z])|(?=[A-Z][a-z]))"
_LABEL = rf"{_WORD_START}(?i:epochs?|ep|steps?|iterations?|iters?|itr|it)(?![a-z])"
_PLURAL = r"(?i:epochs|steps|iterations|iters)(?![a-z])"
_GAP = r"[\W_]{0,3}?"
_SIGNED_NUMBER = rf"(?:(?<=[_=])-)?{NUMBER}"  # in `epoch-1` the dash only separates
_FREE_NUMBER = rf"(?<![A-Za-z0-9]){NUMBER}"

_LABEL_FIRST = rf"(?P<label>{_LABEL}){_GAP}(?P<number>{_SIGNED_NUMBER})"
# A number that is plainly an amount of what follows it: `5epoch` or `5_epochs`.
_AMOUNT = rf"{_FREE_NUMBER}(?={_LABEL}|{_GAP}{_PLURAL})"
_AMOUNT_FIRST = rf"(?P<amount>{_AMOUNT}){_GAP}(?P<unit>{_LABEL})"
_ANY_NUMBER_FIRST = rf"(?P<amount>{NUMBER}){_GAP}(?P<unit>{_LABEL})"

# `5_epochs_64` has a number on each side of its label, and these two take one each.
_PREFER_AFTER = re.compile(rf"{_LABEL_FIRST}|{_AMOUNT_FIRST}(?!{_GAP}\d)")
_PREFER_BEFORE = re.compile(rf"{_LABEL_FIRST}|{_AMOUNT_FIRST}")
_LAST_RESORT = re.compile(_ANY_NUMBER_FIRST)  # `G_5_epoch`, if no name has more than that

_SETTING = re.compile(rf"{_AMOUNT}|{_WORD_START}{_PLURAL}{_GAP}{NUMBER}")
_BATCH = re.compile(rf"{_WORD_START}(?i:batch){_GAP}(\d+)")
# `1_000` and `1.000` may be one number. In `3_120.5` and `3_120af7c`, a score or a hash follows.
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)(?:[_ '](?!\d+\.\d)|\.)(?=\d{3}(?![0-9a-zA-Z]))")


def without_settings(names: Collection[str]) -> dict[str, str]:
    """Each name without the amounts, such as `100epochs`, that all labelled names share."""
    labelled = [name for name in names if re.search(_LABEL, name)]
    if not labelled:
        return {name: name for name in names}
    shared = set.intersection(*(set(_SETTING.findall(name)) for name in labelled))

    def drop_if_shared(setting: re.Match[str]) -> str:
        return "" if setting[0] in shared else setting[0]

    return {name: _SETTING.sub(drop_if_shared, name) for name in names}


def labelled_positions(texts: Mapping[str, str]) -> dict[str, Position]:
    """The position of each name whose text labels a step or an epoch."""
    after = _positions(texts, _PREFER_AFTER)
    before = _positions(texts, _PREFER_BEFORE)
    if not after and not before:
        return _positions(texts, _LAST_RESORT)
    if not _varies(after):
        return before
    if _varies(before):
        _require_same_order(after, before, "the number before its label, or the one after it")
    joined = {name: _THOUSANDS_SEPARATOR.sub("", text) for name, text in texts.items()}
    _require_same_order(after, _positions(joined, _PREFER_AFTER), "one number, or two")
    return after


def _varies(positions: Mapping[str, Position]) -> bool:
    return len(set(positions.values())) > 1


def _positions(texts: Mapping[str, str], pattern: re.Pattern[str]) -> dict[str, Position]:
    """Epochs, then steps, of those two that every labelled name has."""
    counts = {}
    for name, text in texts.items():
        own = _counts(text, pattern)
        if own:
            counts[name] = own
    if not counts:
        return {}
    units = [unit for unit in ("epoch", "step") if _all_count_alike(counts.values(), unit)]
    if not units:
        raise AmbiguousOrder(f"{_unlike_pair(counts)} do not count in the same unit")
    positions = {}
    for name, own in counts.items():
        positions[name] = tuple(value for unit in units for value in own[unit])
    return _without_constant_ends(positions)


def _counts(text: str, pattern: re.Pattern[str]) -> dict[str, list[float]]:
    """The numbers that `text` labels as epochs, and those that it labels as steps."""
    counts: dict[str, list[float]] = {}
    for match in pattern.finditer(text):
        groups = match.groupdict()
        label = groups.get("label") or groups["unit"]
        number = groups.get("number") or groups["amount"]
        unit = "epoch" if label.lower().startswith("ep") else "step"
        counts.setdefault(unit, []).append(value_of(number))
    batch = _BATCH.search(text)
    if batch is not None and list(counts) == ["epoch"]:  # alone, it is more often a batch size
        counts["step"] = [float(batch[1])]
    return counts


def _all_count_alike(counts: Iterable[Mapping[str, list[float]]], unit: str) -> bool:
    lengths = {len(own.get(unit, [])) for own in counts}
    return len(lengths) == 1 and 0 not in lengths


def _unlike_pair(counts: Mapping[str, Mapping[str, list[float]]]) -> str:
    examples = {}
    for name, own in counts.items():
        examples[len(own.get("epoch", [])), len(own.get("step", []))] = name
    return " and ".join(sorted(examples.values())[:2])


def _without_constant_ends(positions: dict[str, Position]) -> dict[str, Position]:
    """So that `epoch_5_batch_64` and `epoch_9_batch_64` are checkpoints 5 and 9."""
    while _varies(positions) and len({position[-1] for position in positions.values()}) == 1:
        positions = {name: position[:-1] for name, position in positions.items()}
    return positions


def _require_same_order(
    first: Mapping[str, Position], second: Mapping[str, Position], choice: str
) -> None:
    first_ranks = _ranks(first)
    second_ranks = _ranks(second)
    for name in first:
        if first_ranks[name] != second_ranks.get(name):
            raise AmbiguousOrder(f"the step in names like {name} could be {choice}")


def _ranks(positions: Mapping[str, Position]) -> dict[str, int]:
    ordered = sorted(set(positions.values()))
    rank_at = {position: rank for rank, position in enumerate(ordered)}
    return {name: rank_at[position] for name, position in positions.items()}
