"""Keeping finished work in a folder, under a digest of everything that decides it."""

import dataclasses
import hashlib
import logging
import shutil
import types
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from landscape.autodiff.probe import evaluator_for, probe
from landscape.autodiff.sandbox import Point
from landscape.autodiff.tape.replayed import trace
from landscape.errors import LandscapeError
from landscape.files import PathLike
from landscape.game.game import Game
from landscape.records import VERSION, Record
from landscape.sharding import anywhere, is_first_process

log = logging.getLogger(__name__)

Result = TypeVar("Result", bound=Record)


class Cache:
    """The records of one job: its result, and the parts that an interrupted one had finished.

    Without a folder it keeps nothing.
    """

    def __init__(
        self,
        folder: PathLike | None,
        game: Game,
        points: Sequence[Point],
        job: Mapping[str, object],
    ) -> None:
        self.stem: Path | None = None
        if folder is not None:
            settings = game.settings() | {"device": game.device.type}
            release = (version("gan-landscape"), VERSION)
            key = digest(release, settings, job, points, game.batches, _code(game, points[-1]))
            self.stem = Path(folder).expanduser() / key

    def _file(self, part: str | None) -> Path:
        assert self.stem is not None
        return self.stem / f"{part}.npz" if part else self.stem.with_suffix(".npz")

    def get(self, kind: type[Result], part: str | None = None) -> Result | None:
        if self.stem is None:
            return None
        found = stored_result(kind, self._file(part))
        return None if anywhere(found is None) else found

    def put(self, record: Record, part: str | None = None) -> None:
        if self.stem is not None and is_first_process():
            record.save(self._file(part))
            if part is None:
                shutil.rmtree(self.stem, ignore_errors=True)


def stored_result(kind: type[Result], file: Path) -> Result | None:
    """The result in `file`, or None if there is none that can be read."""
    if not file.exists():
        return None
    try:
        return kind.load(file)
    except LandscapeError as error:
        log.warning("%s It is left out.", error)
        return None


def _code(game: Game, point: Point) -> list[object]:
    """What the game's code is, holds and does.

    The bytecode and the plain values within its reach cover every branch. The tensors that it uses
    are taken whole. A trace of its calls covers the layers that come from libraries.
    """
    with evaluator_for(game, point).opened(point) as evaluator:
        traced = trace(evaluator, probe(game, point).batch)
        state = evaluator.sandbox.state
        return [
            state.code,
            state.plain_values,
            state.arrays,
            evaluator.sandbox.constants_used(),
            traced.program(applied=None).tape.calls,
        ]


def digest(*values: object) -> str:
    """A short name for these values, which are any nesting of tensors, records and plain data."""
    hasher = hashlib.sha256()
    _feed(hasher, values)
    return hasher.hexdigest()[:24]


def _feed(hasher: "hashlib._Hash", value: object) -> None:
    if isinstance(value, Tensor):
        flat = value.detach().to_dense().cpu().contiguous().view(-1)
        hasher.update(f"{value.dtype} {tuple(value.shape)}".encode())
        hasher.update(flat.clone().view(torch.uint8).numpy().data)
    elif isinstance(value, np.ndarray) and value.dtype != object:
        hasher.update(f"{value.dtype} {value.shape}".encode() + value.tobytes())
    elif isinstance(value, tuple | list):
        hasher.update(b"[%d" % len(value))
        for item in value:
            _feed(hasher, item)
    elif isinstance(value, Mapping):
        _feed(hasher, list(value.items()))
    elif isinstance(value, set | frozenset):
        _feed(hasher, sorted(map(repr, value)))
    elif isinstance(value, types.CodeType):
        _feed(hasher, (value.co_code, value.co_names, value.co_consts))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [field.name for field in dataclasses.fields(value) if field.compare]
        _feed(hasher, [getattr(value, name) for name in fields])
    elif callable(value):
        name = torch.overrides.resolve_name(value) or getattr(value, "__qualname__", "")
        hasher.update(name.encode())
    else:
        hasher.update(repr(value).encode(errors="replace") + b",")
