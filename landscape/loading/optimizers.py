"""Giving saved optimiser states to the players they belong to.

A state dict numbers its parameters and does not name them, so they are recognised by their shapes, in order.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from torch import Tensor
from torch.optim import Optimizer

from landscape.game.batches import map_tensors
from landscape.game.game import Game
from landscape.loading.match import file_labels
from landscape.loading.names import named_after, words
from landscape.loading.read import Contents


class _Entry(NamedTuple):
    options: dict[str, Any]
    state: Mapping[str, Any]

    def fits(self, parameter: Tensor) -> bool:
        return all(t.shape == parameter.shape for t in self.state.values() if isinstance(t, Tensor) and t.ndim)


class _Run(NamedTuple):
    """The parameters of one part of a player, as an optimiser would list them."""

    player: str
    part: int
    parameters: list[tuple[str, Tensor]]


def find_optimizers(game: Game, files: Sequence[Contents]) -> dict[str, dict[str, Any]]:
    """The state of each player for which exactly one reading of exactly one optimiser fits."""
    runs = list(_runs(game))
    found: dict[tuple[str, int], list[list[tuple[str, _Entry]]]] = {}
    for file, label in zip(files, file_labels(files), strict=True):
        for key, saved in file.optimizers.items():
            entries = _entries(saved)
            readings = list(islice(_tilings(entries, runs), 8)) if entries else []
            if len(readings) > 1:
                owner = named_after(label + words(key), list(game.players))
                readings = [reading for reading in readings if {run.player for run in reading} == {owner}]
            remaining = iter(entries)
            for run in readings[0] if len(readings) == 1 else ():
                named = [(name, next(remaining)) for name, _ in run.parameters]
                found.setdefault((run.player, run.part), []).append(named)
    states: dict[str, dict[str, Any]] = {}
    for (player, _), (named, *rivals) in found.items():
        if not rivals:
            own = states.setdefault(player, {"options": named[0][1].options, "state": {}})
            own["state"] |= {name: dict(entry.state) for name, entry in named if entry.state}
    return states


def _entries(saved: Mapping[str, Any]) -> list[_Entry]:
    try:
        return [
            _Entry({key: value for key, value in group.items() if key != "params"}, dict(saved["state"].get(i, {})))
            for group in saved["param_groups"]
            for i in group["params"]
        ]
    except (KeyError, TypeError, AttributeError, ValueError):  # it only looked like an optimiser's state
        return []


def _runs(game: Game) -> Iterator[_Run]:
    """Each part with its frozen parameters, and without them: optimisers are built both ways."""
    for name, player in game.players.items():
        live = player.tensors()
        for index in range(len(player.parts)):
            own = [s for s in player.slots if s.is_parameter and (s.name + ".").startswith(player.prefix(index))]
            for slots in dict.fromkeys([tuple(own), tuple(slot for slot in own if slot.trained)]):
                if slots:
                    yield _Run(name, index, [(slot.name, live[slot.name]) for slot in slots])


def _tilings(entries: Sequence[_Entry], runs: Sequence[_Run]) -> Iterator[list[_Run]]:
    """The orders of parts whose parameters account for all of `entries`."""
    if not entries:
        yield []
    for run in runs if len(runs) <= 8 else runs[:1]:  # long lists of bare parameters are tried in order only
        count = len(run.parameters)
        if count <= len(entries) and all(e.fits(p) for e, (_, p) in zip(entries, run.parameters, strict=False)):
            rest = [other for other in runs if other[:2] != run[:2]]
            yield from ([run, *tail] for tail in _tilings(entries[count:], rest))


def live_optimizers(game: Game, optimizers: Sequence[Optimizer]) -> dict[str, dict[str, Any]]:
    """Copies of running optimisers' states. Their parameters are the game's own, so no guessing is needed."""
    owners = {
        id(p): (optimizer, group)
        for optimizer in optimizers
        for group in optimizer.param_groups
        for p in group["params"]
    }
    states: dict[str, dict[str, Any]] = {}
    for slot, tensor in game.tensors().items():
        if id(tensor) in owners:
            optimizer, group = owners[id(tensor)]
            options = {key: value for key, value in group.items() if key != "params"}
            own = states.setdefault(slot.player, {"options": options, "state": {}})
            own["state"][slot.name] = map_tensors(
                lambda t: t.to("cpu", copy=True), dict(optimizer.state.get(tensor, {}))
            )
    return states
