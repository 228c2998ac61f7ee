"""Finding a module's weights among a file's tensors, by their names and shapes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from landscape.errors import listing
from landscape.loading.names import is_averaged, words
from landscape.loading.read import Contents


@dataclass(eq=False)
class Match:
    """How the tensors under one prefix of a file fit the wanted ones."""

    file: Contents
    prefix: str
    weights: dict[str, Tensor]
    keys: set[str]  # the file's keys that were used
    fitting: int  # how many tensors have the right shape
    problems: list[str]
    label: list[str]  # the words that set this place apart
    averaged: bool

    @property
    def location(self) -> str:
        return self.file.locate(self.prefix)

    def same_values(self, other: "Match") -> bool:
        return all(torch.equal(tensor, other.weights[name].to(tensor)) for name, tensor in self.weights.items())


def file_labels(files: Sequence[Contents]) -> list[list[str]]:
    """The words of each file's name, without those that all of the files share."""
    labels = [words(Path(file.source).name) for file in files]
    shared = set.intersection(*map(set, labels))
    return [[word for word in label if word not in shared] for label in labels]


def find_matches(wanted: Mapping[str, Tensor], files: Sequence[Contents]) -> list[Match]:
    """Every place where some of the `wanted` names occur, fullest first. Tied tensors have several names."""
    matches = []
    for file, name_words in zip(files, file_labels(files), strict=True):
        prefixes: Counter[str] = Counter()
        for key in file.tensors:
            cuts = [0, *(index + 1 for index, letter in enumerate(key) if letter == ".")]
            prefixes.update([key] if "" in wanted else (key[:cut] for cut in cuts if key[cut:] in wanted))
        for prefix in prefixes:
            label = name_words + words(prefix)
            averaged = is_averaged(label) or prefix + "n_averaged" in file.tensors
            matches.append(Match(file, prefix, *_compare(wanted, file.tensors, prefix), label, averaged))
    return sorted(matches, key=lambda match: -match.fitting)


def _compare(
    wanted: Mapping[str, Tensor], tensors: Mapping[str, Tensor], prefix: str
) -> tuple[dict[str, Tensor], set[str], int, list[str]]:
    values: dict[int, Tensor] = {}
    keys, misshapen, untied = set(), [], []
    for name, live in wanted.items():
        if (saved := tensors.get(prefix + name)) is None:
            continue
        keys.add(prefix + name)
        if saved.shape != live.shape:
            misshapen.append(f"{name or 'it'} has shape {tuple(saved.shape)} in the file and {tuple(live.shape)} here")
        elif (first := values.setdefault(id(live), saved)) is not saved and not torch.equal(first, saved):
            untied.append(name)
    absent = [name for name, live in wanted.items() if id(live) not in values and prefix + name not in keys]
    missing = [name for name in absent if not _optional(name, wanted)]
    problems = [listing(misshapen, 2)] if misshapen else []
    problems += [f"it lacks {listing(missing)}"] if missing else []
    problems += [f"{listing(untied)} is tied here and has values of its own in the file"] if untied else []
    return {name: values.get(id(live), live.detach()) for name, live in wanted.items()}, keys, len(values), problems


def _optional(name: str, wanted: Mapping[str, Tensor]) -> bool:
    """BatchNorm's counter, and spectral norm's vectors, which are recomputed: neither affects the field."""
    return name.endswith("num_batches_tracked") or (name.endswith(("_u", "_v")) and name[:-2] + "_orig" in wanted)


def unused_weights(match: Match, claimed: set[str]) -> list[str]:
    """Tensors under the match's prefix that no module takes: the saved network was a larger one."""
    tensors = match.file.tensors
    return [
        key.removeprefix(match.prefix)
        for key in tensors
        if key.startswith(match.prefix)
        and key not in claimed
        and key + "_orig" not in tensors  # early spectral norm saved the normalised weight too
        and tensors[key].is_floating_point()
        and not key.endswith(("running_mean", "running_var"))  # early InstanceNorm kept these without using them
        and (tensors[key].ndim > 0 or "." in key.removeprefix(match.prefix))  # a lone number may be a logged loss
    ]
