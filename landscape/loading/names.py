"""What the words in a key or a file name say about the weights under it."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple, TypeVar

Words = tuple[str, ...]
Key = TypeVar("Key", bound=Hashable)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# `gs` is StyleGAN's name for its averaged generator.
_AVERAGED = re.compile(r"(net)?[gd]?ema[gd]?|avg|averages?|averaged|swa|shadow|polyak|gs")
# The two roles in a GAN, however they are shortened.
_ROLES = {
    "generator": re.compile(r"(net)?(g|gen|gene|generator)(net)?"),
    "discriminator": re.compile(r"(net)?(d|dis|disc|discr|discrim|discriminator|critic)(net)?"),
}
# Words that say that there are weights, and nothing of whose they are.
_FILLERS = {"net", "nets", "network", "model", "state", "dict", "weights", "params"}
# Words that date a copy of a network, rather than name another network.
_MOMENT = re.compile(
    r"best|top|last|latest|final|current|new|old|prev|previous|init|initial|backup"
)


def words(text: str) -> Words:
    """The words and numbers of a name, in lower case: `netG_ema2` gives net, g, ema, 2."""
    return tuple(word.lower() for word in _WORD.findall(text))


def is_averaged(label: Iterable[str]) -> bool:
    """Whether one of the words marks an average of weights."""
    return any(_AVERAGED.fullmatch(word) for word in label)


def is_moment(word: str) -> bool:
    """Whether the word picks out a moment of training, as `best` and `last` do."""
    return _MOMENT.fullmatch(word) is not None


def telling_words(label: Iterable[str]) -> Words:
    """The words that can identify a network, with `netG`, `gen` and `generator` spelt alike."""
    return tuple(_role(word) for word in label if word not in _FILLERS)


def _role(word: str) -> str:
    for role, spellings in _ROLES.items():
        if spellings.fullmatch(word):
            return role
    return word


def is_same_word(first: str, second: str) -> bool:
    """Whether two words are equal or one shortens the other, as `enc` does `encoder`."""
    if not (first.isalpha() and second.isalpha()):
        return first == second
    shorter, longer = sorted((first, second), key=len)
    if len(shorter) < 3 and len(longer) < 4:
        return first == second  # in names such as `G_A` and `G_AB`, each letter counts
    return longer.startswith(shorter)


class Likeness(NamedTuple):
    """How well a label spells a name. Tuples compare field by field, and greater is better."""

    is_spelt: bool = False  # every word of the name is in the label
    is_in_a_row: bool = False  # and in the name's order: this tells `A2B` from `B2A`
    words: int = 0  # a longer name says more: `post_quant_conv` against `quant_conv`
    whole_words: int = 0  # those that are not shortened


def likeness(label: Words, name: str) -> Likeness:
    """How well the words of `label` spell `name`."""
    label = telling_words(label)
    wanted = telling_words(words(name))
    if not wanted:
        return Likeness()
    for word in wanted:
        if not any(is_same_word(word, other) for other in label):
            return Likeness()
    is_in_a_row = False
    for start in range(len(label) - len(wanted) + 1):
        if all(map(is_same_word, wanted, label[start:])):
            is_in_a_row = True
    whole_words = sum(word in label for word in wanted)
    return Likeness(True, is_in_a_row, len(wanted), whole_words)


class Label(NamedTuple):
    """The words of a place's file name and key."""

    distinct: Words  # without the start and the end that all of the files' names share
    full: Words

    def with_key(self, key: str) -> "Label":
        return Label(self.distinct + words(key), self.full + words(key))


def named_after(label: Label, names: Mapping[Key, Sequence[str]]) -> Key | None:
    """The one candidate that `label` names best, if there is one.

    Each candidate has the same number of names, and an earlier name outweighs a later one.
    """
    for label_words in (label.distinct, label.full):
        scores = {}
        for candidate, own_names in names.items():
            scores[candidate] = [likeness(label_words, name) for name in own_names]
        best = max(scores.values(), default=[])
        winners = [candidate for candidate in scores if scores[candidate] == best]
        if len(winners) == 1 and any(score.is_spelt for score in best):
            return winners[0]
    return None


def file_labels(sources: Sequence[str]) -> list[Label]:
    """The words of each file's name, after those of its folder unless all share that folder."""
    paths = [PurePath(source) for source in sources]
    in_one_folder = len({path.parent for path in paths}) == 1
    names = []
    for path in paths:
        folder = "" if in_one_folder else path.parent.name
        names.append(words(folder) + words(_without_suffix(path)))
    shared_start = _shared_start(names)
    rests = [name[shared_start:] for name in names]
    shared_end = _shared_start([rest[::-1] for rest in rests])
    labels = []
    for name, rest in zip(names, rests, strict=True):
        labels.append(Label(distinct=rest[: len(rest) - shared_end], full=name))
    return labels


def _without_suffix(path: PurePath) -> str:
    """A name such as `model.G` keeps its ending, which may be all that sets it apart."""
    return re.sub(r"(\.(pt|pth|ckpt|safetensors|bin|pkl|tar))+$", "", path.name)


def _shared_start(names: Sequence[Words]) -> int:
    """How many words at the start of all the names are the same."""
    count = 0
    for column in zip(*names, strict=False):
        if len(set(column)) > 1:
            break
        count += 1
    return count
