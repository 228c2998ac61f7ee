"""Each player's optimiser options and state, parameter by parameter.

Both `live_optimizers` and `find_optimizers` give, for each player that an optimiser holds:

    "options": the options of the group that holds the player's first trained parameter
    "state":   {parameter name: that parameter's state}
    "groups":  {parameter name: its group's options}, only where these differ from "options",
               and None for a trained parameter that no optimiser holds
    "shared":  whether one of its optimisers also holds another player's parameters

Where that cannot be told, the player has only {"problem": a sentence that says why}.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch.optim import Optimizer

from landscape.game.game import Game
from landscape.game.players import Slot
from landscape.loading.contents import Contents
from landscape.loading.names import Label, file_labels, named_after
from landscape.loading.optimizer_values import Options, State, plain_options, plain_state
from landscape.loading.pairing import (
    Groups,
    Pairing,
    Parameter,
    TooManyPairings,
    find_pairings,
    game_parameters,
    owner_names,
    saved_groups,
)

PlayerOptimizers = dict[str, dict[str, Any]]


class _Held(NamedTuple):
    """What one optimiser has for one trained parameter."""

    optimizer: str  # the optimiser's name in messages
    options: Options
    state: State | None
    is_shared: bool


def live_optimizers(game: Game, optimizers: Sequence[Optimizer]) -> PlayerOptimizers:
    """Copy the options and states of running optimisers.

    Args:
        game: The game whose own parameters the optimisers hold.
        optimizers: Any number of them, for any of the players.

    Returns:
        The form that this module describes. The options name the optimiser's class under
        `"optimizer"`.
    """
    slot_of = {id(tensor): slot for slot, tensor in game.tensors().items() if slot.trained}
    held: dict[Slot, list[_Held]] = defaultdict(list)
    for index, optimizer in enumerate(dict.fromkeys(optimizers)):
        class_name = type(optimizer).__name__
        own: dict[Slot, tuple[Options, State]] = {}
        for group in optimizer.param_groups:
            options = plain_options(group) | {"optimizer": class_name}
            for parameter in group["params"]:
                if id(parameter) in slot_of:
                    state = plain_state(optimizer.state.get(parameter, {}), copy=True)
                    own[slot_of[id(parameter)]] = options, state
        is_shared = len({slot.player for slot in own}) > 1
        for slot, (options, state) in own.items():
            held[slot].append(_Held(f"{class_name} number {index + 1}", options, state, is_shared))
    return _by_player(game, held)


def _by_player(game: Game, held: Mapping[Slot, Sequence[_Held]]) -> PlayerOptimizers:
    players = {}
    for player in game.players:
        holders = {slot: held.get(slot, []) for slot in game.select(player)}
        if any(holders.values()):
            players[player] = _of_one_player(holders)
    return players


def _of_one_player(holders: Mapping[Slot, Sequence[_Held]]) -> dict[str, Any]:
    held: dict[Slot, _Held] = {}
    for slot, own in holders.items():
        if len(own) > 1:
            names = f"{own[0].optimizer} and {own[1].optimizer}"
            return {"problem": f"More than one optimiser holds {slot.label}: {names}."}
        if own:
            held[slot] = own[0]
    options = next(iter(held.values())).options
    states = {slot.name: one.state for slot, one in held.items() if one.state is not None}
    groups: dict[str, Options | None] = {}
    for slot in holders:
        if slot not in held:
            groups[slot.name] = None
        elif held[slot].options != options:
            groups[slot.name] = held[slot].options
    shared = any(one.is_shared for one in held.values())
    return {"options": options, "state": states, "groups": groups, "shared": shared}


@dataclass(eq=False)
class _Saved:
    """A saved optimiser, with the ways in which it fits the game."""

    file: Contents
    location: str
    pairings: list[Pairing]
    suspects: set[str]  # the players whose it may be


def find_optimizers(
    game: Game,
    files: Sequence[Contents],
    weight_files: Mapping[str, Collection[Contents]] | None = None,
) -> PlayerOptimizers:
    """Give the optimiser states in `files` to the players whose parameters they fit.

    Args:
        game: The game.
        files: The files to search.
        weight_files: The files that each player's weights came from. If several optimisers hold
            a parameter, one that was saved with its weights wins.

    Returns:
        The form that this module describes.
    """
    optimizers = _saved_optimizers(game, files)
    certain = [saved for saved in optimizers if len(saved.pairings) == 1]
    taken = {parameter for saved in certain for parameter in saved.pairings[0]}
    for saved in optimizers:
        # SGD has no state whose shapes could tell, but another optimiser's may leave one choice.
        free = [pairing for pairing in saved.pairings if taken.isdisjoint(pairing)]
        if len(saved.pairings) > 1 and len(free) == 1:
            saved.pairings = free
            certain.append(saved)

    held = _holdings(certain, weight_files or {})
    players = _by_player(game, held)
    for saved in optimizers:
        if saved in certain:
            continue
        for player in saved.suspects:
            if not all(slot in held for slot in game.select(player)):
                players[player] = {"problem": _problem(saved, player)}
    return players


def _saved_optimizers(game: Game, files: Sequence[Contents]) -> list[_Saved]:
    if not any(file.optimizers for file in files):
        return []
    parameters = game_parameters(game)
    optimizers = []
    labels = file_labels([file.source for file in files])
    for file, file_label in zip(files, labels, strict=True):
        for key, state_dict in file.optimizers.items():
            groups = saved_groups(state_dict)
            if not groups:
                continue
            label = file_label.with_key(key)
            owner = named_after(label, {player: [player] for player in game.players})
            pairings = _likely_pairings(groups, parameters, label, owner)
            suspects = set().union(*map(_players_of, pairings))
            if not suspects:
                suspects = set(game.players) if owner is None else {owner}
            optimizers.append(_Saved(file, file.locate(key), pairings, suspects))
    return optimizers


def _likely_pairings(
    groups: Groups, parameters: Sequence[Parameter], label: Label, owner: str | None
) -> list[Pairing]:
    """The pairings that fit, narrowed down by the optimiser's own name, such as `opt_D_A`."""
    try:
        pairings = find_pairings(groups, parameters)
    except TooManyPairings:
        return []
    pairings = [pairing for pairing in pairings if _is_credible(pairing, parameters, owner)]
    if len(pairings) < 2:
        return pairings
    names = {_names_of(pairing): _names_of(pairing) for pairing in pairings}
    best = named_after(label, names)
    if best is None:
        return pairings
    return [pairing for pairing in pairings if _names_of(pairing) == best]


def _is_credible(pairing: Pairing, parameters: Sequence[Parameter], owner: str | None) -> bool:
    """Whether there is more to a pairing than a coincidence of counts, or of a few shapes."""
    entries = pairing.values()
    if owner in _players_of(pairing) or any(entry.name for entry in entries):
        return True
    if owner is not None and not any(entry.state for entry in entries):
        return False
    parts = {(parameter.slot.player, parameter.part) for parameter in pairing}
    for parameter in parameters:
        is_in_those_parts = (parameter.slot.player, parameter.part) in parts
        if is_in_those_parts and parameter.slot.trained and parameter not in pairing:
            return False
    return True


def _players_of(pairing: Pairing) -> set[str]:
    return {parameter.slot.player for parameter in pairing}


def _names_of(pairing: Pairing) -> tuple[str, str]:
    """The one part and the one player that it covers; "" where it covers several."""
    owners = {owner_names(parameter) for parameter in pairing}
    if len(owners) == 1:
        return owners.pop()
    players = _players_of(pairing)
    return "", players.pop() if len(players) == 1 else ""


def _holdings(
    optimizers: Sequence[_Saved], weight_files: Mapping[str, Collection[Contents]]
) -> dict[Slot, list[_Held]]:
    beside_weights: dict[Slot, list[_Held]] = defaultdict(list)
    elsewhere: dict[Slot, list[_Held]] = defaultdict(list)
    for saved in optimizers:
        (pairing,) = saved.pairings
        trained = {key.slot: entry for key, entry in pairing.items() if key.slot.trained}
        is_shared = len({slot.player for slot in trained}) > 1
        for slot, entry in trained.items():
            state = plain_state(entry.state, copy=saved.file.borrowed)
            held = _Held(saved.location, entry.options, state or None, is_shared)
            if saved.file in weight_files.get(slot.player, ()):
                beside_weights[slot].append(held)
            else:
                elsewhere[slot].append(held)
    return {**elsewhere, **beside_weights}


def _problem(saved: _Saved, player: str) -> str:
    if saved.pairings:
        trouble = f"fits the parameters of {player!r} in more than one way"
    else:
        trouble = f"cannot be matched with the parameters of {player!r}"
    return (
        f"The optimiser state in {saved.location} {trouble}; an optimiser that is built from "
        "named_parameters() saves the names that would settle it."
    )


def stored_optimizers(stored: Mapping[str, Mapping[str, Any]], copy: bool) -> PlayerOptimizers:
    """The optimisers of a file that `Checkpoint.save` wrote, in this release or the first."""
    players = {}
    for player, own in stored.items():
        players[player] = dict(own)
        if "problem" in own:
            continue
        states = own.get("state", {})
        players[player]["options"] = plain_options(own.get("options", {}))
        players[player]["state"] = {name: plain_state(states[name], copy) for name in states}
        # The first release did not record these two.
        players[player].setdefault("groups", {})
        players[player].setdefault("shared", False)
    return players
