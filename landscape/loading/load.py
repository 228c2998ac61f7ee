"""`load`: anything that holds a game's weights, as a Checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.loading.assemble import assemble, refit
from landscape.loading.folder import load_folder
from landscape.loading.sources import Sources, Step, is_path

__all__ = ["Loadable", "Step", "load"]

Loadable = Checkpoint | PathLike | Mapping[str, Any] | Sequence[Any] | Tensor | np.ndarray | None


def load(
    game: Game, source: Loadable, *, averaged: bool | str = False, step: Step = "last"
) -> Checkpoint:
    """Find each player's weights in `source` by their names and shapes.

    The modules are not changed, and no code from a file runs.

    Args:
        game: The game whose players are sought.
        source: A file, a folder, a list of files, a state dict of any nesting, or a `Checkpoint`.
            To say where a player is, pass `{player: file}`, `{player: "file:key"}` or
            `{player: (file, key)}`, alone or in the list; for a player of several parts, a list
            or a dict of these. A flat vector gives the trained parameters, and `None` is the
            modules' present state.
        averaged: Use averaged (EMA) weights for each player that has them. A run of the trainer
            has the kinds `"ema"` and `"uniform"`.
        step: Which checkpoint of a folder to take: its number, `"first"` or `"last"`.

    Returns:
        The weights on the CPU in the game's precision, with the optimiser states that were saved
        beside them. They do not change if a file is later overwritten. A `Checkpoint` that
        already fits the game is returned as it is.

    Raises:
        CheckpointError: If a file cannot be read, a player or a layer is missing or misshapen,
            a weight is not finite, or it is ambiguous which weights are meant.
    """
    if source is None:
        return refit(game, game.snapshot())
    if isinstance(source, Checkpoint):
        return refit(game, source)
    if isinstance(source, Tensor | np.ndarray):
        return refit(game, game.checkpoint(source))

    items: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    folders = [Path(item).expanduser() for item in items if _is_folder(item)]
    if len(folders) == 1:
        others = [item for item in items if not _is_folder(item)]
        return load_folder(game, folders[0], others, averaged, step)

    sources = Sources(game, step)
    for item in items:
        sources.add(item)
    checkpoint = assemble(game, sources, averaged).checkpoint
    if sources.folder_steps:
        (number,) = set(sources.folder_steps.values())
        return replace(checkpoint, step=number)
    return checkpoint


def _is_folder(item: object) -> bool:
    return is_path(item) and Path(item).expanduser().is_dir()
