"""Pairing the entries of a saved optimiser with a game's parameters.

A state dict numbers its parameters group by group, and seldom names them. What is left to go by is
the shape of each entry's state, and that a group lists a module's parameters in their own order.
Every pairing that agrees with these is sought, so that the caller can tell if there is only one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from landscape.game.game import Game
from landscape.game.players import Player, Slot, join_names, plain_name
from landscape.loading.names import Label, named_after, words
from landscape.loading.optimizer_values import Options, plain_options

# A player's parts are tried in every order up to this many, which gives 256 subsets. A longer
# list is nearly always of bare parameters, and is tried in its own order only.
_MOST_PARTS_TO_REORDER = 8
# The search gives up after this many steps, about a second. Only many groups of parameters that
# fit alike lead there, and their pairing is ambiguous anyway.
_MOST_STEPS = 100_000


class TooManyPairings(Exception):
    """The entries fit the parameters in too many ways to list."""


@dataclass(frozen=True, eq=False)
class Parameter:
    """One of the game's parameters."""

    slot: Slot
    part: str  # the part's key or index, or "" if the player has only one part
    local_name: str  # within the part
    shape: torch.Size

    @property
    def layer(self) -> str:
        return self.slot.label.rpartition(".")[0]


@dataclass(frozen=True, eq=False)
class Entry:
    """What a saved optimiser holds for one parameter."""

    options: Options
    state: Mapping[str, Any]
    name: str | None = None

    def fits_shape(self, shape: torch.Size) -> bool:
        for key, value in self.state.items():
            is_per_element = isinstance(value, Tensor) and value.ndim > 0 and key != "step"
            if is_per_element and value.shape != shape:
                return False
        return True


Groups = Sequence[Sequence[Entry]]
Pairing = dict[Parameter, Entry]
Candidates = Mapping[Entry, set[Parameter]]


def game_parameters(game: Game) -> list[Parameter]:
    """Every parameter, frozen ones too, in the order of `parameters()` within each part."""
    parameters = []
    for slot, tensor in game.tensors().items():
        if slot.is_parameter:
            part = _part_of(game.players[slot.player], slot)
            local_name = slot.name.removeprefix(part).removeprefix(".")
            parameters.append(Parameter(slot, part, local_name, tensor.shape))
    return parameters


def _part_of(player: Player, slot: Slot) -> str:
    holders = [name for name in player.part_names if f"{slot.name}.".startswith(f"{name}.")]
    return max(holders, key=len, default="")


def saved_groups(saved: Mapping[str, Any]) -> Groups:
    """The entries of each parameter group. There are none if it only looked like an optimiser."""
    groups = []
    try:
        for group in saved["param_groups"]:
            options = plain_options(group)
            # FSDP and torch.distributed.checkpoint put names in place of the numbers.
            names = group.get("param_names", group["params"])
            entries = []
            for key, name in zip(group["params"], names, strict=True):
                state = dict(saved["state"].get(key, {}))
                plain = plain_name(name) if isinstance(name, str) else None
                entries.append(Entry(options, state, plain))
            groups.append(entries)
    except (KeyError, TypeError, AttributeError, ValueError):
        return []
    return [entries for entries in groups if entries]


def find_pairings(groups: Groups, parameters: Sequence[Parameter]) -> list[Pairing]:
    """The ways to give every entry its parameter: up to two for each set of parts.

    Raises:
        TooManyPairings: If the search gives up.
    """
    by_shape = _candidates_by_shape(groups, parameters)
    by_name = {entry: _named_by(entry, fitting) for entry, fitting in by_shape.items()}
    if not any(by_name.values()):
        pairings = _pairings_in_order(groups, by_shape, parameters)
        if len(groups) > 1:
            pairings += _alphabetical_variants(pairings, groups, by_shape)
        return pairings or _forced_pairings(by_shape, parameters)
    # An entry whose name fits nothing is for a network outside the game.
    candidates = {entry: named for entry, named in by_name.items() if named}
    forced = _forced_pairing(candidates)
    if forced is not None:
        return [forced]
    own_groups = [[entry for entry in group if entry in candidates] for group in groups]
    in_order = _pairings_in_order(own_groups, candidates, parameters)
    return in_order or _forced_pairings(candidates, parameters)


def _candidates_by_shape(groups: Groups, parameters: Sequence[Parameter]) -> Candidates:
    by_shape: dict[torch.Size, set[Parameter]] = defaultdict(set)
    for parameter in parameters:
        by_shape[parameter.shape].add(parameter)
    candidates: dict[Entry, set[Parameter]] = {}
    for group in groups:
        for entry in group:
            fitting = [alike for shape, alike in by_shape.items() if entry.fits_shape(shape)]
            candidates[entry] = set().union(*fitting)
    return candidates


def _named_by(entry: Entry, parameters: set[Parameter]) -> set[Parameter]:
    """The parameters that share the longest ending with the entry's name.

    The name is relative to whichever module the script asked for its parameters, so it may start
    higher or lower in the tree than the game's.
    """
    if entry.name is None:
        return set()
    lengths = {parameter: _shared_ending(entry.name, parameter) for parameter in parameters}
    longest = max(lengths.values(), default=0)
    if longest == 0:
        return set()
    best = {parameter for parameter in parameters if lengths[parameter] == longest}
    # What comes before the ending may name a part or a player, as in `netG_A.0.weight`.
    start = words(".".join(entry.name.split(".")[:-longest]))
    names = {parameter: owner_names(parameter) for parameter in best}
    owner = named_after(Label(start, start), names)
    return best if owner is None else {owner}


def _shared_ending(name: str, parameter: Parameter) -> int:
    """The number of dotted segments in the shorter name, if the longer one ends with it."""
    for own in (parameter.slot.label, parameter.slot.name, parameter.local_name):
        if own and f".{name}".endswith(f".{own}"):
            return own.count(".") + 1
    if parameter.local_name.endswith(f".{name}"):
        return name.count(".") + 1
    return 0


def owner_names(parameter: Parameter) -> tuple[str, str]:
    """The names of its part and its player. An index into a list is no name."""
    part = "" if parameter.part.isdigit() else parameter.part
    return part, parameter.slot.player


def _forced_pairing(candidates: Candidates) -> Pairing | None:
    """The pairing in which order plays no part, since each entry fits just one parameter."""
    pairing: Pairing = {}
    for entry, fitting in candidates.items():
        if len(fitting) != 1 or not fitting.isdisjoint(pairing):
            return None
        (parameter,) = fitting
        pairing[parameter] = entry
    return pairing


def _forced_pairings(candidates: Candidates, parameters: Sequence[Parameter]) -> list[Pairing]:
    """The same within each player."""
    players: dict[str, set[Parameter]] = defaultdict(set)
    for parameter in parameters:
        players[parameter.slot.player].add(parameter)
    pairings = []
    for own in players.values():
        pairing = _forced_pairing({entry: fitting & own for entry, fitting in candidates.items()})
        if pairing is not None:
            pairings.append(pairing)
    return pairings


def _alphabetical_variants(
    pairings: Sequence[Pairing], groups: Groups, candidates: Candidates
) -> list[Pairing]:
    """The pairings that also fit if the script sorted each group's layers by name.

    A layer's own parameters keep their order. Otherwise the scale and the shift of any
    normalisation layer would make every split into groups ambiguous.
    """
    variants = []
    for pairing in pairings:
        parameter_of = {entry: parameter for parameter, entry in pairing.items()}
        variant: Pairing = {}
        for group in groups:
            members = [parameter_of[entry] for entry in group]
            members.sort(key=lambda parameter: parameter.layer)
            variant.update(zip(members, group, strict=True))
        fits = all(parameter in candidates[entry] for parameter, entry in variant.items())
        if fits and not _is_equivalent(pairing, variant):
            variants.append(variant)
    return variants


def _is_equivalent(first: Pairing, second: Pairing) -> bool:
    """Whether they give each parameter the same options and state."""
    if first.keys() != second.keys():
        return False
    for parameter, entry in first.items():
        other = second[parameter]
        if entry is not other and (entry.state or other.state or entry.options != other.options):
            return False
    return True


class _Progress(NamedTuple):
    """A point in the search."""

    parts: frozenset[str]  # the parts whose parameters have all been paired
    positions: tuple[int, ...]  # how many entries of each group are used up


def _pairings_in_order(
    groups: Groups, candidates: Candidates, parameters: Sequence[Parameter]
) -> list[Pairing]:
    """The pairings that use whole parts in any order, and keep the order within each part."""
    search = _OrderedSearch(groups, candidates)
    runs = list(_runs(parameters))
    end = tuple(len(group) for group in groups)
    complete: list[Pairing] = []
    frontier: dict[_Progress, list[Pairing]] = {_Progress(frozenset(), (0,) * len(groups)): [{}]}
    while frontier:
        advanced: dict[_Progress, list[Pairing]] = defaultdict(list)
        for progress, pairings in frontier.items():
            if progress.positions == end:
                complete += pairings
                continue
            for part, run in runs:
                if part in progress.parts:
                    continue
                for positions, longer in search.extend(progress.positions, pairings, run).items():
                    _keep_two(advanced[_Progress(progress.parts | {part}, positions)], longer)
        frontier = advanced
    return complete


def _runs(parameters: Sequence[Parameter]) -> Iterator[tuple[str, list[Parameter]]]:
    """Each part's parameters with its frozen ones and without: optimisers are built both ways."""
    parts_of: dict[str, set[str]] = defaultdict(set)
    for parameter in parameters:
        parts_of[parameter.slot.player].add(parameter.part)
    runs: dict[str, list[Parameter]] = defaultdict(list)
    for parameter in parameters:
        player = parameter.slot.player
        may_reorder = len(parts_of[player]) <= _MOST_PARTS_TO_REORDER
        runs[join_names(player, parameter.part) if may_reorder else player].append(parameter)
    for part, run in runs.items():
        yield part, run
        trained = [parameter for parameter in run if parameter.slot.trained]
        if 0 < len(trained) < len(run):
            yield part, trained


def _keep_two(kept: list[Pairing], more: Sequence[Pairing]) -> None:
    """Two different pairings are enough to show that there is more than one."""
    for pairing in more:
        if len(kept) < 2 and not any(_is_equivalent(pairing, other) for other in kept):
            kept.append(pairing)


class _OrderedSearch:
    """Deals a part's parameters out to the groups, each to the next unused entry of one."""

    def __init__(self, groups: Groups, candidates: Candidates) -> None:
        self.groups = groups
        self.candidates = candidates
        self.steps = 0

    def extend(
        self, start: tuple[int, ...], pairings: list[Pairing], run: Sequence[Parameter]
    ) -> dict[tuple[int, ...], list[Pairing]]:
        """The longer pairings that take in `run`, by how far they use up each group."""
        reached = {start: pairings}
        for parameter in run:
            advanced: dict[tuple[int, ...], list[Pairing]] = defaultdict(list)
            for positions, partial in reached.items():
                for later, entry in self._next_entries(positions, parameter):
                    _keep_two(advanced[later], [{**own, parameter: entry} for own in partial])
            reached = advanced
        return reached

    def _next_entries(
        self, positions: tuple[int, ...], parameter: Parameter
    ) -> Iterator[tuple[tuple[int, ...], Entry]]:
        """Each group's next entry if it fits, with the positions once it is used."""
        for index, (group, position) in enumerate(zip(self.groups, positions, strict=True)):
            if position < len(group) and parameter in self.candidates[group[position]]:
                self.steps += 1
                if self.steps > _MOST_STEPS:
                    raise TooManyPairings
                later = list(positions)
                later[index] += 1
                yield tuple(later), group[position]
