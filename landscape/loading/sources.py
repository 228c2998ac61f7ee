"""What `load` was given, as files to search and places that the user named for players."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeGuard

from torch import nn

from landscape.errors import CheckpointError, listing, require_choice
from landscape.files import PathLike
from landscape.game.game import Game
from landscape.game.players import plain_name
from landscape.loading.contents import Contents, contents_of
from landscape.loading.match import loadable_parts
from landscape.loading.names import words
from landscape.loading.read import read
from landscape.loading.series import Series, files_in, files_under, find_series
from landscape.loading.sharded import shards_of

Step = int | Literal["first", "last"]


@dataclass(frozen=True)
class Place:
    """Where to look for a player or for one of its parts.

    Attributes:
        files: The files to search.
        key: The dotted name that the weights lie under, if the user gave one.
        is_named: Whether the user chose this place for this player.
    """

    files: Sequence[Contents]
    key: str | None = None
    is_named: bool = False


@dataclass
class Sources:
    """The opened items of one call of `load`.

    Attributes:
        game: The game whose players may be named.
        step: Which checkpoint to take from a folder.
        common: The files that may hold any player.
        named: For a player that the user placed, its one place, or a place for each part.
        folder_steps: The checkpoint that was taken from each folder.
    """

    game: Game
    step: Step
    common: list[Contents] = field(default_factory=list)
    named: dict[str, list[Place]] = field(default_factory=dict)
    folder_steps: dict[Path, int] = field(default_factory=dict)
    _opened: dict[Path, Contents] = field(default_factory=dict)

    @property
    def files(self) -> list[Contents]:
        """Every file, once."""
        files = list(self.common)
        for places in self.named.values():
            for place in places:
                files += place.files
        return list(dict.fromkeys(files))

    def places(self, player: str) -> list[Place]:
        return self.named.get(player) or [Place(self.common or self.files)]

    def add(self, item: object) -> None:
        """Open a path, a state dict, or a mapping that says where players are."""
        if isinstance(item, Mapping) and self._names_players(item):
            for player, value in item.items():
                require_choice("player", player, self.game.players)
                self.named[player] = [self._open(one) for one in self._per_part(player, value)]
        elif is_path(item) or isinstance(item, Mapping | Contents | nn.Module):
            place = self._open(item)
            self.common += [_within(file, place.key) for file in place.files]
        else:
            raise CheckpointError(
                f"Cannot load a {type(item).__name__}; pass a path, a state dict or a Checkpoint."
            )

    def take_step(self, folder: Path, step: int) -> None:
        """Note the checkpoint taken from a folder, and refuse it if another folder's differs."""
        self.folder_steps[folder] = step
        if len(set(self.folder_steps.values())) > 1:
            taken = listing(f"{number} in {path}" for path, number in self.folder_steps.items())
            raise CheckpointError(
                f"The folders give checkpoints of different steps: {taken}. "
                "Choose one that all of them have with `step`, or name the files."
            )

    def _names_players(self, item: Mapping[Any, object]) -> bool:
        if not item:
            return False
        return set(item) <= set(self.game.players) or all(map(_is_location, item.values()))

    def _per_part(self, player: str, value: object) -> list[object]:
        """The location of each of a player's parts if the user gave them, or else `value` alone."""
        if isinstance(value, list) and value and all(map(_is_location, value)):
            return value
        if isinstance(value, Mapping) and value and all(map(_is_location, value.values())):
            names = list(loadable_parts(self.game.players[player]))
            if set(value) != set(names):
                raise CheckpointError(
                    f"The parts of {player!r} are {listing(names, most=12) or 'not named'}, "
                    f"and places are given for {listing(value, most=12)}."
                )
            return [value[name] for name in names]
        return [value]

    def _open(self, value: object) -> Place:
        if isinstance(value, Contents):
            return Place([value], is_named=True)
        if _is_pair(value):
            path, key = Path(value[0]).expanduser(), value[1]
            return Place(self._read(path), key, is_named=True)
        if is_path(value):
            path, optional_key = _split_key(Path(value).expanduser())
            return Place(self._read(path), optional_key, is_named=True)
        return Place([contents_of(value, "the given weights")], is_named=True)

    def _read(self, path: Path) -> list[Contents]:
        if path.is_dir():
            return self._read_folder(path)
        first_shard = shards_of(path)[0]
        if first_shard not in self._opened:
            self._opened[first_shard] = read(path, mmap=True)
        return [self._opened[first_shard]]

    def _read_folder(self, folder: Path) -> list[Contents]:
        series = find_series(folder)
        if not series.checkpoints:
            paths = files_in(folder) or files_under(folder)
            if not paths:
                raise CheckpointError(f"There are no checkpoints in {folder}.")
            return read_from_series(series, paths)
        step = steps_in_turn(series, self.step)[0]
        self.take_step(folder, step)
        return read_from_series(series, series.checkpoints[step])


def steps_in_turn(series: Series, step: Step) -> list[int]:
    """The checkpoints that `step` may mean, the best first."""
    if step == "first":
        return list(series.checkpoints)
    if step == "last":
        return list(reversed(series.checkpoints))
    series.require_step(step)
    return [int(step)]


def read_from_series(series: Series, paths: Iterable[Path]) -> list[Contents]:
    """Read some of a folder's files, each with the words that set it apart from the others.

    A word that every name has, such as the `ema` in ema_run_10.pt, says nothing of one file. The
    name of a subfolder without a number, such as generator_ema/, always does.
    """
    first_shards = list(dict.fromkeys(shards_of(path)[0] for path in paths))
    names = {}
    for path in [*series.numbered, *first_shards]:
        names[path] = set(words(str(path.relative_to(series.folder))))
    shared = set.intersection(*names.values())
    files = []
    for path in first_shards:
        own_words = names[path] - shared
        subfolder = path.relative_to(series.folder).parent.name
        if not any(character.isdigit() for character in subfolder):
            own_words.update(words(subfolder))
        files.append(replace(read(path, mmap=True), folder_words=frozenset(own_words)))
    return files


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def _is_pair(value: object) -> TypeGuard[tuple[PathLike, str]]:
    """Whether it is (file, key)."""
    if not isinstance(value, tuple) or len(value) != 2:
        return False
    return is_path(value[0]) and isinstance(value[1], str)


def _is_location(value: object) -> bool:
    return is_path(value) or _is_pair(value)


def _split_key(path: Path) -> tuple[Path, str | None]:
    """A path, and the key after its colon. A file's name may really have a colon in it."""
    head, colon, key = str(path).rpartition(":")
    if colon and not path.exists() and Path(head).exists():
        return Path(head), key
    return path, None


def _within(file: Contents, key: str | None) -> Contents:
    """The file with only the tensors under `key`."""
    if key is None:
        return file
    prefix = plain_name(key) + "."
    tensors = {}
    for name, tensor in file.tensors.items():
        if (name + ".").startswith(prefix):
            tensors[name] = tensor
    return replace(file, tensors=tensors, native=None)
