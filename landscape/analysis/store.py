"""Keeping finished work in a folder, under a digest of everything that decides it."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from landscape.autodiff.evaluator import Point
from landscape.autodiff.probe import survey
from landscape.errors import LandscapeError
from landscape.files import PathLike
from landscape.game.game import Game
from landscape.results.record import Record, load_result
from landscape.sharding import anywhere, rank


class Store:
    """The records of one job: its result, and the parts that an interrupted one had finished.

    Without a folder it keeps nothing.
    """

    def __init__(self, folder: PathLike | None, game: Game, points: list[Point], settings: Mapping[str, Any]) -> None:
        self.stem = None if folder is None else Path(folder).expanduser() / _digest(game, points, settings)

    def _file(self, part: str | None) -> Path:
        assert self.stem is not None
        return self.stem / f"{part}.npz" if part else self.stem.with_suffix(".npz")

    def get(self, part: str | None = None) -> Any:
        if self.stem is None:
            return None
        try:
            found = load_result(self._file(part))
        except LandscapeError:  # absent or damaged: it is computed again
            found = None
        return None if anywhere(found is None) else found

    def put(self, record: Record, part: str | None = None) -> None:
        if self.stem is not None and rank() == 0:
            record.save(self._file(part))
            if part is None:
                shutil.rmtree(self.stem, ignore_errors=True)


def _digest(game: Game, points: list[Point], settings: Mapping[str, Any]) -> str:
    described = game.settings() | {"device": game.device.type, "version": version("gan-landscape")} | dict(settings)
    digest = hashlib.sha256(json.dumps(described, sort_keys=True, default=str).encode())
    for value in [
        *(t for point in points for t in point.values()),
        *tree_leaves(game.batches),
        *_behaviour(game, points),
    ]:
        if isinstance(value, Tensor):
            value = value.detach().to_dense().cpu().numpy()
        digest.update(
            f"{value.shape}".encode() + value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
        )
    return digest.hexdigest()[:24]


def _behaviour(game: Game, points: list[Point]) -> Iterable[str]:
    """The losses and gradients of a few samples. They change when the code of a network or a loss does."""
    found = survey(game, points[-1])
    with found.evaluator(game, fast=False).held() as evaluator:
        for point in points:
            evaluator.place(point)
            gradients = evaluator.gradients(found.batch, 0, game.select())
            size = torch.linalg.vector_norm(evaluator.flatten(gradients.pieces, game.select()), dtype=torch.float64)
            yield from (f"{float(value):.5e}" for value in (*gradients.losses.values(), size))
