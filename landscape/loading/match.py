"""Finding a module's weights among a file's tensors, by their names and shapes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from landscape.errors import listing
from landscape.game.players import Part, Player
from landscape.loading.contents import Contents
from landscape.loading.names import Label, file_labels, is_averaged, words


def loadable_parts(player: Player) -> dict[str, Part]:
    """The pieces of a player that may have been saved apart, by name."""
    whole = player.given
    if isinstance(whole, nn.ModuleDict | nn.ModuleList):
        own_tensors = [*whole.parameters(recurse=False), *whole.buffers(recurse=False)]
        if not own_tensors:
            return dict(whole.named_children())
    return dict(zip(player.part_names, player.parts, strict=True))


@dataclass(eq=False)
class Match:
    """How the tensors under one prefix of a file fit the wanted ones.

    Attributes:
        file: Where they are.
        prefix: What the file's keys have before the wanted names.
        label: The words of the file's name and of the prefix.
        is_averaged: Whether they are an average of trained weights.
        weights: The file's tensor for each wanted name that it has with the right shape.
        keys: The file's keys that were looked at, with the `id` of the live tensor of each.
        problems: Why they do not fit, if they do not.
    """

    file: Contents
    prefix: str
    label: Label
    is_averaged: bool
    weights: dict[str, Tensor] = field(default_factory=dict)
    keys: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def location(self) -> str:
        return self.file.locate(self.prefix)

    def has_same_values(self, other: "Match") -> bool:
        for name in self.weights.keys() & other.weights.keys():
            tensor = self.weights[name]
            if not torch.equal(tensor, other.weights[name].to(tensor)):
                return False
        return True


def find_matches(
    wanted: Mapping[str, Tensor], files: Sequence[Contents], own_words: Collection[str] = ()
) -> list[Match]:
    """Every place where some of the wanted names occur, the fullest first.

    Args:
        wanted: Live tensors by name. A tied tensor has several names, and a bare one has "".
        files: The files to search.
        own_words: The words of the network's own name. They never mark an average, so that a
            network may be called `shadow_net`.
    """
    labels = file_labels([file.source for file in files])
    shared_words = set.intersection(*(set(label.full) for label in labels))
    matches = []
    for file, label in zip(files, labels, strict=True):
        file_words = (set(label.full) - shared_words) | file.folder_words
        for prefix in _prefixes(wanted, file):
            marks = file_words.union(words(prefix)).difference(own_words)
            averaged = is_averaged(marks) or file.holds_average_at(prefix)
            match = Match(file, prefix, label.with_key(prefix), averaged)
            _compare(wanted, match)
            matches.append(match)
    return sorted(matches, key=lambda match: len(match.weights), reverse=True)


def _prefixes(wanted: Mapping[str, Tensor], file: Contents) -> list[str]:
    """Whatever precedes a wanted name in the file's keys."""
    if "" in wanted:
        return list(file.tensors)
    prefixes = []
    for key in file.tensors:
        prefix = ""
        for segment in key.split("."):
            if key[len(prefix) :] in wanted:
                prefixes.append(prefix)
            prefix += segment + "."
    return list(dict.fromkeys(prefixes))


def _compare(wanted: Mapping[str, Tensor], match: Match) -> None:
    """Fill in the match's weights, keys and problems."""
    saved_for: dict[int, Tensor] = {}  # by the `id` of the live tensor
    misshapen = []
    untied = []
    for name, live in wanted.items():
        saved = match.file.tensors.get(match.prefix + name)
        if saved is None:
            continue
        match.keys[match.prefix + name] = id(live)
        if saved.shape != live.shape:
            misshapen.append(
                f"{name or 'it'} has shape {tuple(saved.shape)} in the file "
                f"and {tuple(live.shape)} here"
            )
            continue
        earlier = saved_for.setdefault(id(live), saved)
        if earlier is not saved and not torch.equal(earlier, saved):
            untied.append(name)

    missing = []
    for name, live in wanted.items():
        if id(live) in saved_for:
            match.weights[name] = saved_for[id(live)]
        elif match.prefix + name not in match.keys and not _is_optional(name, wanted):
            missing.append(name)

    if misshapen:
        match.problems.append(listing(misshapen, most=2))
    if missing:
        match.problems.append(f"it lacks {listing(missing)}")
    if untied:
        match.problems.append(
            f"{listing(untied)} is tied here and has values of its own in the file"
        )


def _is_optional(name: str, wanted: Mapping[str, Tensor]) -> bool:
    """BatchNorm's counter does not affect the field, and spectral norm's vectors are recomputed."""
    if name.endswith("num_batches_tracked"):
        return True
    weight, _, ending = name.rpartition("_")
    return ending in ("u", "v") and f"{weight}_orig" in wanted


def unused_weights(match: Match, claimed: Collection[str]) -> list[str]:
    """Weights under the match's prefix that no module takes: the saved network was a larger one."""
    tensors = match.file.tensors
    unused = []
    for key, tensor in tensors.items():
        if not key.startswith(match.prefix) or key in claimed or not tensor.is_floating_point():
            continue
        name = key.removeprefix(match.prefix)
        if f"{key}_orig" in tensors:
            continue  # early spectral norm saved the normalised weight too
        if name.endswith(("running_mean", "running_var")):
            continue  # early InstanceNorm kept these without using them
        if tensor.ndim == 0 and "." not in name:
            continue  # a lone number may be a logged loss
        unused.append(name)
    return unused
