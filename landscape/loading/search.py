"""Searching for each player as a whole, or else part by part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from torch import Tensor, nn

from landscape.errors import CheckpointError
from landscape.game.players import Player, join_names, named_tensors, plain_name
from landscape.loading.match import Match, find_matches, loadable_parts
from landscape.loading.names import words
from landscape.loading.sources import Place


@dataclass(eq=False)
class Search:
    """The matches for a whole player, or for one of its parts.

    Attributes:
        player: Whose weights are sought.
        part: The part's key or index, or "" for the whole player.
        wanted: The live tensors by name.
        place: Where they were sought.
        matches: Every match, with or without problems, the fullest first.
    """

    player: Player
    part: str
    wanted: Mapping[str, Tensor]
    place: Place
    matches: list[Match]

    @property
    def complete(self) -> list[Match]:
        return [match for match in self.matches if not match.problems]

    @property
    def title(self) -> str:
        if self.part:
            return f"part {self.part} of {self.player.name!r}"
        return repr(self.player.name)

    @property
    def part_name(self) -> str:
        """The part's key, if it has one. An index into a list says nothing of a file's names."""
        return self.part if has_named_parts(self.player) else ""

    @property
    def is_bare(self) -> bool:
        """Whether it is for one parameter, which any tensor of the right shape fits."""
        return "" in self.wanted

    @property
    def may_have_neighbours(self) -> bool:
        """Whether other networks may lie under the same prefix, as beside the keys of a dict."""
        if self.part:
            return self.is_bare or isinstance(loadable_parts(self.player)[self.part], nn.ModuleDict)
        return self.is_bare or has_named_parts(self.player)


def has_named_parts(player: Player) -> bool:
    return isinstance(player.given, Mapping | nn.ModuleDict)


def search_for(player: Player, places: Sequence[Place], averaged: bool) -> list[Search]:
    """One search for the whole player, or one for each part if the parts were saved apart.

    `places` has one entry for the player, or one for each of its parts.
    """
    if len(places) > 1:
        return _search_by_part(player, places)
    (place,) = places
    whole = _search(player, "", _all_tensors(player), place)
    parts = loadable_parts(player)
    if "" in parts or _has_kind(whole, averaged):
        return [whole]
    by_part = _search_by_part(player, [replace(place, is_named=False)] * len(parts))
    if whole.complete and not any(_has_kind(search, averaged) for search in by_part):
        return [whole]
    return by_part


def _has_kind(search: Search, averaged: bool) -> bool:
    """Whether it found averaged weights if those are wanted, or trained ones if they are not."""
    return any(match.is_averaged == averaged for match in search.complete)


def _all_tensors(player: Player) -> dict[str, Tensor]:
    """Unlike `Player.tensors`, this gives a tied tensor under each of its names."""
    tensors = {}
    for part_name, part in zip(player.part_names, player.parts, strict=True):
        for name, tensor in named_tensors(part).items():
            tensors[join_names(part_name, name)] = tensor
    return tensors


def _search_by_part(player: Player, places: Sequence[Place]) -> list[Search]:
    parts = loadable_parts(player)
    if len(places) != len(parts):
        raise CheckpointError(
            f"{player.name!r} has {len(parts)} parts, and {len(places)} places are named for it."
        )
    searches = []
    for (name, part), place in zip(parts.items(), places, strict=True):
        wanted = named_tensors(part)
        if wanted:
            searches.append(_search(player, name, wanted, place))
    return searches


def _search(player: Player, part: str, wanted: Mapping[str, Tensor], place: Place) -> Search:
    matches = find_matches(wanted, place.files, own_words=words(player.name) + words(part))
    if place.key is not None:
        matches = _under_key(matches, plain_name(place.key))
    return Search(player, part, wanted, place, matches)


def _under_key(matches: Sequence[Match], key: str) -> list[Match]:
    """The complete matches right at `key`, or else all matches below it."""
    at_key = [match for match in matches if match.prefix.rstrip(".") == key]
    complete = [match for match in at_key if not match.problems]
    if complete:
        return complete
    start = f"{key}." if key else ""
    return [match for match in matches if f"{match.prefix}.".startswith(start)]
