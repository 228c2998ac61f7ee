"""Deciding which of the matching weights are each player's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from landscape.errors import CheckpointError, listing
from landscape.game.game import Game
from landscape.game.players import Player, named_tensors, plain_name
from landscape.loading.describe import summarise
from landscape.loading.match import Match, find_matches, unused_weights
from landscape.loading.names import named_after
from landscape.loading.read import Contents


class NothingFits(CheckpointError):
    """Not one player's weights are in these files."""


@dataclass
class Place:
    """Where to look for a player, and whether the user named it for that player."""

    files: Sequence[Contents]
    key: str | None = None
    named: bool = False


@dataclass
class _Search:
    """The matches for a whole player, or for one of its parts."""

    player: str
    prefix: str
    place: Place
    matches: list[Match]

    @property
    def whole(self) -> list[Match]:
        return [match for match in self.matches if not match.problems]

    @property
    def title(self) -> str:
        return f"part {self.prefix.rstrip('.')} of {self.player!r}" if self.prefix else repr(self.player)


def assign(game: Game, places: Mapping[str, Sequence[Place]], averaged: bool) -> dict[str, dict[str, Tensor]]:
    """Each player's weights. `places` has one entry for a player, or one for each of its parts."""
    searches = [search for name, player in game.players.items() for search in _searches(player, places[name])]
    if not any(search.whole for search in searches):
        raise NothingFits(_failure(searches[0]))
    _reject_larger_networks(searches)
    chosen = [_choose(search, list(game.players), averaged) for search in searches]
    if averaged and not any(match.averaged for match in chosen):
        raise CheckpointError(f"There are no averaged weights. {summarise(searches[0].place.files)}")
    weights: dict[str, dict[str, Tensor]] = {name: {} for name in game.players}
    taken: dict[tuple[int, str], _Search] = {}
    for search, match in zip(searches, chosen, strict=True):
        first = taken.setdefault((id(match.file), match.prefix), search)
        if first is not search and not (first.place.named and search.place.named):
            raise CheckpointError(
                f"Only {match.location} fits both {first.title} and {search.title}, so one of them is missing. "
                + summarise(search.place.files)
            )
        weights[search.player] |= {(search.prefix + name).rstrip("."): t for name, t in match.weights.items()}
    return weights


def _searches(player: Player, places: Sequence[Place]) -> list[_Search]:
    parts = {player.prefix(index): named_tensors(part) for index, part in enumerate(player.parts)}
    if len(places) == 1:
        together = {(prefix + name).rstrip("."): t for prefix, own in parts.items() for name, t in own.items()}
        search = _search(player.name, "", together, places[0])
        if search.whole or "" in parts:
            return [search]
        places = [Place(places[0].files, places[0].key)] * len(parts)
    if len(places) != len(parts):
        raise CheckpointError(f"{player.name!r} has {len(parts)} parts, and {len(places)} places are named for it.")
    named = zip(parts.items(), places, strict=True)
    return [_search(player.name, prefix, own, place) for (prefix, own), place in named if own]


def _search(player: str, prefix: str, wanted: Mapping[str, Tensor], place: Place) -> _Search:
    matches = find_matches(wanted, place.files)
    if place.key is not None:
        key = (plain_name(place.key) + ".").lstrip(".")
        exact = [match for match in matches if match.prefix in (key, key.rstrip(".")) and not match.problems]
        matches = exact or [match for match in matches if (match.prefix + ".").startswith(key)]
    return _Search(player, prefix, place, matches)


def _reject_larger_networks(searches: Sequence[_Search]) -> None:
    """A match is partial if it leaves weights under its prefix that are nobody's."""
    claimed: dict[int, set[str]] = {}
    whole = [match for search in searches for match in search.whole]
    for match in whole:
        claimed.setdefault(id(match.file), set()).update(match.keys)
    for match in whole:
        if unused := unused_weights(match, claimed[id(match.file)]):
            match.problems.append(f"it also has {listing(unused)}, which the module lacks")


def _choose(search: _Search, players: list[str], averaged: bool) -> Match:
    matches = search.whole
    if not search.place.named:
        matches = [match for match in matches if named_after(match.label, players) in (None, search.player)] or [
            match for match in matches if len(matches) == 1 or not match.label
        ]
    if not matches:
        raise CheckpointError(_failure(search))
    preferred = [match for match in matches if match.averaged == averaged]
    if not preferred and not averaged and search.place.key is None and (not search.place.named or matches[0].prefix):
        raise CheckpointError(
            f"The only weights for {search.title} are averaged ones ({matches[0].location}), which training never "
            "visits. To use them, pass averaged=True (--averaged) or name that key."
        )
    matches = preferred or matches
    if "" in matches[0].weights:  # a bare parameter has no names to go by but its player's
        matches = [match for match in matches if match.prefix.rpartition(".")[2] == search.player] or matches
    if not all(matches[0].same_values(other) for other in matches[1:]):
        raise CheckpointError(
            f"Several sets of weights fit {search.title}: {listing((match.location for match in matches), 8)}. "
            f"Name one, as in {{{search.player!r}: {matches[0].location!r}}} or {search.player}={matches[0].location}."
        )
    return matches[0]


def _failure(search: _Search) -> str:
    place = search.place
    where = listing(file.locate(place.key or "") for file in place.files)
    nearest = next((match for match in search.matches if match.problems), None)
    detail = f" The nearest is {nearest.location}, but {'; '.join(nearest.problems)}." if nearest else ""
    return f"No weights in {where} fit {search.title}.{detail} {summarise(place.files)}"
