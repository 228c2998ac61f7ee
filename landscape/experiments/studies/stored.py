"""The analysis that a run keeps, and whether it is still that run's."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from landscape.analysis.path.bands import end_steps
from landscape.experiments.run import RECORDING, Run
from landscape.files import file_digest
from landscape.game.game import Game
from landscape.loading.read import read
from landscape.records import Settings

STORED = Path("results/analysis.npz")
DIGEST_LENGTH = 16


def identity(run: Run) -> dict[str, Any]:
    """Digests of the run's settings with its first and last weights, and of its model file.

    They need no data, so that a published run can be drawn without it.
    """
    hasher = hashlib.sha256(f"{run.group} {run.settings.seed}".encode())
    first, last = end_steps(run.path, 1)
    for step in (first, *last):
        for name, tensor in read(run.checkpoint(step)).tensors.items():
            if name.startswith("weights"):
                hasher.update(name.encode() + tensor.double().contiguous().numpy().tobytes())
    facts = {"weights": hasher.hexdigest()[:24]}
    for model in (run.model, run.path / RECORDING):
        if model is not None and model.is_file():
            facts["model"] = file_digest(model)[:DIGEST_LENGTH]
    return facts


def imported_files(game: Game) -> dict[str, str]:
    """Digests of the user's files that the model file imports, by their paths from its folder."""
    if not game.model_files:
        return {}
    model, *others = game.model_files
    return {
        os.path.relpath(file, model.parent): file_digest(file)[:DIGEST_LENGTH] for file in others
    }


def imports_have_changed(run: Run, stored: Settings) -> bool:
    model = run.model
    if model is None or not model.is_file():
        return False
    if "imports" not in stored:  # format version 1 did not note them
        return True
    for name, digest in stored["imports"].items():
        file = model.parent / name
        if not file.is_file() or file_digest(file)[:DIGEST_LENGTH] != digest:
            return True
    return False


def matches(stored: Settings, facts: Mapping[str, Any]) -> bool:
    return all(stored.get(name) == value for name, value in facts.items())
