"""From opened sources to a `Checkpoint` of the game."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from landscape.errors import CheckpointError, listing
from landscape.game.checkpoint import Checkpoint, Weights
from landscape.game.game import Game
from landscape.loading.assign import assign
from landscape.loading.contents import Contents, contents_of
from landscape.loading.convert import convert, fits_exactly, require_finite
from landscape.loading.match import Match
from landscape.loading.optimizers import find_optimizers, stored_optimizers
from landscape.loading.search import Search, search_for
from landscape.loading.sources import Place, Sources


class Assembled(NamedTuple):
    """A checkpoint, and the files that its weights came from."""

    checkpoint: Checkpoint
    files: list[Contents]


def assemble(game: Game, sources: Sources, averaged: bool | str) -> Assembled:
    """Find every player's weights and optimiser in the sources."""
    files = sources.files
    if not files:
        raise CheckpointError("Nothing to load: the source is empty.")
    if len(files) == 1 and not sources.named and files[0].native is not None:
        return Assembled(_from_native(game, files[0], averaged), files)
    places = {player: sources.places(player) for player in game.players}
    chosen = _choose_matches(game, places, bool(averaged))
    weight_files: dict[str, list[Contents]] = {player: [] for player in game.players}
    for search, match in chosen.items():
        weight_files[search.player.name].append(match.file)
    used = list(dict.fromkeys(match.file for match in chosen.values()))
    source = listing(dict.fromkeys(file.source for file in used))
    saved_steps = [file.step for file in [*used, *files] if file.step is not None]
    checkpoint = Checkpoint(
        weights=_weights_of(game, chosen, source),
        optimizers=find_optimizers(game, files, weight_files),
        step=saved_steps[0] if saved_steps else None,
        source=source,
    )
    return Assembled(checkpoint, used)


def refit(game: Game, checkpoint: Checkpoint, copy: bool = False) -> Checkpoint:
    """The checkpoint itself if it is ready for the game, or else one with converted weights."""
    live = game.tensors()
    if not fits_exactly(live, checkpoint.weights):
        chosen = _choose_matches(game, _places_in(game, checkpoint), averaged=False)
        return replace(checkpoint, weights=_weights_of(game, chosen, checkpoint.source))
    weights: dict[str, dict[str, Tensor]] = {player: {} for player in game.players}
    is_unchanged = len(checkpoint.weights) == len(weights)
    for slot, live_tensor in live.items():
        given = checkpoint.weights[slot.player][slot.name]
        tensor = convert(game, given, live_tensor, copy)
        require_finite(slot, tensor, checkpoint.source)
        weights[slot.player][slot.name] = tensor
        if tensor is not given:
            is_unchanged = False
    return checkpoint if is_unchanged else replace(checkpoint, weights=weights)


def _places_in(game: Game, checkpoint: Checkpoint) -> dict[str, list[Place]]:
    """Each player's own weights if the checkpoint names this game's players, or else all of it."""
    if not set(game.players) <= set(checkpoint.weights):
        everything = Place([contents_of(checkpoint.weights, checkpoint.source)])
        return {player: [everything] for player in game.players}
    places = {}
    for player in game.players:
        own = contents_of(checkpoint.weights[player], checkpoint.source)
        places[player] = [Place([own], is_named=True)]
    return places


def _from_native(game: Game, file: Contents, averaged: bool | str) -> Checkpoint:
    """From a file that `Checkpoint.save` wrote."""
    assert file.native is not None
    weights: Weights = file.native["weights"]
    if averaged:
        kind = "ema" if averaged is True else averaged
        averages = file.native.get("averages", {})
        if kind not in averages:
            present = listing(averages) or "none"
            raise CheckpointError(f"{file.source} has no {kind!r} average. It has: {present}.")
        weights = {player: {**own, **averages[kind][player]} for player, own in weights.items()}
    optimizers = stored_optimizers(file.native["optimizers"], copy=file.borrowed)
    stored = Checkpoint(weights, optimizers, file.step, file.source)
    return refit(game, stored, copy=file.borrowed)


def _choose_matches(
    game: Game, places: Mapping[str, Sequence[Place]], averaged: bool
) -> dict[Search, Match]:
    searches = []
    for name, player in game.players.items():
        searches += search_for(player, places[name], averaged)
    return assign(searches, averaged)


def _weights_of(game: Game, chosen: Mapping[Search, Match], source: str) -> Weights:
    saved: dict[tuple[str, int], tuple[Tensor, Contents]] = {}  # by player and live tensor's `id`
    for search, match in chosen.items():
        for name, tensor in match.weights.items():
            saved[search.player.name, id(search.wanted[name])] = tensor, match.file
    weights: dict[str, dict[str, Tensor]] = {player: {} for player in game.players}
    for slot, live in game.tensors().items():
        if (slot.player, id(live)) in saved:
            tensor, file = saved[slot.player, id(live)]
            tensor = convert(game, tensor, live, copy=file.borrowed)
        else:  # an optional buffer that the file lacks
            tensor = convert(game, live, live, copy=True)
        require_finite(slot, tensor, source)
        weights[slot.player][slot.name] = tensor
    return weights
