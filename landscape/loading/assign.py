"""Deciding which of the matching weights are each player's.

Shapes decide wherever they can. Names decide only between weights that fit alike, and where they
do not settle it either, the choice is left to the user.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from landscape.errors import CheckpointError, listing
from landscape.loading.contents import Contents
from landscape.loading.describe import summarise
from landscape.loading.match import Match, loadable_parts, unused_weights
from landscape.loading.names import (
    is_moment,
    is_same_word,
    likeness,
    named_after,
    telling_words,
    words,
)
from landscape.loading.search import Search, has_named_parts


def assign(searches: Sequence[Search], averaged: bool) -> dict[Search, Match]:
    """Choose one match for each search, or say why that cannot be done."""
    _reject_larger_networks(searches)
    claims = _Claims(searches)
    chosen = {search: _choose(search, claims, averaged) for search in searches}
    if averaged and not any(match.is_averaged for match in chosen.values()):
        found = summarise(searches[0].place.files)
        raise CheckpointError(f"There are no averaged weights. {found}")
    _refuse_double_use(chosen)
    return chosen


def _reject_larger_networks(searches: Sequence[Search]) -> None:
    """A match has a problem if it leaves weights under its prefix that are nobody's."""
    claimed: dict[Contents, set[str]] = defaultdict(set)
    for search in searches:
        for match in search.complete:
            claimed[match.file].update(match.keys)
    for search in searches:
        if search.may_have_neighbours:
            continue
        for match in search.complete:
            unused = unused_weights(match, claimed[match.file])
            if unused:
                match.problems.append(f"it also has {listing(unused)}, which the module lacks")


class _Claims:
    """Which searches have a complete match for each tensor of each file."""

    def __init__(self, searches: Sequence[Search]) -> None:
        self._by_key: dict[tuple[Contents, str], list[tuple[Search, Match]]] = defaultdict(list)
        for search in searches:
            for match in search.complete:
                for key in match.keys:
                    self._by_key[match.file, key].append((search, match))

    def _rivals(self, match: Match) -> list[tuple[Search, Match]]:
        """The matches that would put this one's first tensor into another live tensor."""
        key, live = next(iter(match.keys.items()))
        claims = self._by_key[match.file, key]
        return [(search, other) for search, other in claims if other.keys[key] != live]

    def is_inside_another(self, match: Match) -> bool:
        """Whether it is only a layer or a block of a larger network of the game."""
        return any(match.keys.keys() < other.keys.keys() for _, other in self._rivals(match))

    def twins(self, match: Match) -> list[Search]:
        """The other searches that exactly these tensors fit, and that the user has not placed."""
        twins = []
        for search, other in self._rivals(match):
            if other.keys.keys() == match.keys.keys() and not search.place.is_named:
                twins.append(search)
        return twins


def _choose(search: Search, claims: _Claims, averaged: bool) -> Match:
    matches = search.complete
    if not matches:
        raise CheckpointError(_nothing_fits(search))
    if not (search.place.is_named and len(matches) == 1):
        matches = _own_matches(search, claims)
    matches = _of_wanted_kind(search, matches, averaged)
    if not _all_equal(matches):
        matches = _exactly_named(search, matches) or matches
    if not _all_equal(matches):
        raise CheckpointError(_several_fit(search, matches))
    return matches[0]


def _all_equal(matches: Sequence[Match]) -> bool:
    return all(matches[0].has_same_values(other) for other in matches[1:])


def _own_matches(search: Search, claims: _Claims) -> list[Match]:
    """The complete matches, without those that belong to another player or part.

    Weights that fit several of these alike go to the one that they are named after, and to none
    if they are named after none.
    """
    own = []
    unnamed = []
    for match in search.complete:
        if claims.is_inside_another(match):
            continue
        twins = claims.twins(match)
        names = {twin: (twin.part_name, twin.player.name) for twin in [search, *twins]}
        owner = named_after(match.label, names) if twins else search
        if owner is search:
            own.append(match)
        elif owner is None:
            unnamed.append(match)
    if own:
        return own
    if search.place.is_named:
        return unnamed or search.complete
    if len(unnamed) > 1:
        raise CheckpointError(_several_fit(search, unnamed))
    if unnamed:
        twin = claims.twins(unnamed[0])[0]
        raise CheckpointError(_one_fits_both(unnamed[0], search, twin))
    raise CheckpointError(_nothing_fits(search))


def _of_wanted_kind(search: Search, matches: list[Match], averaged: bool) -> list[Match]:
    """Averaged weights if they are wanted and there are any, and otherwise trained ones."""
    preferred = [match for match in matches if match.is_averaged == averaged]
    if preferred:
        return preferred
    if averaged or _user_pointed_at(search, matches[0]):
        return matches
    raise CheckpointError(
        f"The only weights for {search.title} are averaged ones ({matches[0].location}), which "
        "training never visits. To use them, pass averaged=True (--averaged) or name that key."
    )


def _user_pointed_at(search: Search, match: Match) -> bool:
    """Whether the user named the key of these weights, or a file that holds nothing else."""
    if search.place.key is not None:
        return True
    was_found_in_folder = bool(match.file.folder_words)
    return search.place.is_named and not match.prefix and not was_found_in_folder


def _exactly_named(search: Search, matches: Sequence[Match]) -> list[Match]:
    """The matches that bear just the name sought: `G`, beside a frozen `teacher` or `G_frozen`."""
    name = search.part_name or search.player.name
    at_own_key = [match for match in matches if _last_segment(match) == name]
    if search.is_bare and at_own_key:
        return at_own_key
    extras = _extra_words(search, matches)
    for own_extras in extras.values():
        if own_extras and all(word.isdigit() or is_moment(word) for word in own_extras):
            return []  # `best_G` or `G_2` is the same network at another time
    named = [match for match in matches if likeness(match.label.full, name).is_spelt]
    exact = [match for match in named if not extras[match]]
    if not exact and search.part_name:
        return at_own_key
    return exact


def _last_segment(match: Match) -> str:
    return match.prefix.rstrip(".").rpartition(".")[2]


def _extra_words(search: Search, matches: Sequence[Match]) -> dict[Match, list[str]]:
    """The words of each match's label that are neither in the name sought nor in every label."""
    labels = {match: set(telling_words(match.label.full)) for match in matches}
    shared = set.intersection(*labels.values())
    own_words = telling_words(words(search.player.name) + words(search.part_name))
    extras: dict[Match, list[str]] = {match: [] for match in matches}
    for match, label in labels.items():
        for word in label - shared:
            if not any(is_same_word(word, own_word) for own_word in own_words):
                extras[match].append(word)
    return extras


def _refuse_double_use(chosen: Mapping[Search, Match]) -> None:
    """One saved tensor fills two live ones only if the user placed both there."""
    users: dict[tuple[Contents, str], Search] = {}
    for search, match in chosen.items():
        for key, live in match.keys.items():
            first = users.setdefault((match.file, key), search)
            is_same_tensor = chosen[first].keys[key] == live
            if not is_same_tensor and not (first.place.is_named and search.place.is_named):
                raise CheckpointError(_one_fits_both(match, first, search))


def _one_fits_both(match: Match, first: Search, second: Search) -> str:
    return (
        f"Only {match.location} fits both {first.title} and {second.title}, "
        f"so one of them is missing. {summarise(first.place.files)}"
    )


def _several_fit(search: Search, matches: Sequence[Match]) -> str:
    player = search.player.name
    locations = [match.location for match in matches]
    problem = f"Several sets of weights fit {search.title}: {listing(locations, most=8)}."
    if not search.part:
        return (
            f"{problem} Name one, as in {{{player!r}: {locations[0]!r}}} "
            f"or {player}={locations[0]}."
        )
    parts = list(loadable_parts(search.player))
    places = [locations[0] if part == search.part else "FILE:KEY" for part in parts]
    advice = (
        f"Name a place for each of its parts ({listing(parts, most=12)}) in that order, as in "
        f"{{{player!r}: {places!r}}} or with one {player}=FILE:KEY for each."
    )
    if not has_named_parts(search.player):
        advice += " Or give the game that player as a dict whose keys are the names in the file."
    return f"{problem} {advice}"


def _nothing_fits(search: Search) -> str:
    files = search.place.files
    where = listing(file.locate(search.place.key or "") for file in files)
    sentences = [f"No weights in {where} fit {search.title}."]
    whole_files = [match for match in search.matches if match.file.sharding_advice is None]
    near = [match for match in whole_files if match.problems]
    if near:
        sentences.append(f"The nearest is {near[0].location}, but {'; '.join(near[0].problems)}.")
    advice = [file.sharding_advice for file in files if file.sharding_advice is not None]
    sentences.append(advice[0] if advice else summarise(files))
    return " ".join(sentences)
