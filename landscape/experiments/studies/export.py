"""`export`: a small copy of a run, to publish."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from landscape.analysis.cache import stored_result
from landscape.experiments.run import LOG, Run, require_unused
from landscape.experiments.settings import IMAGE_CHANNELS, Settings, resolve
from landscape.experiments.studies.analyse import Analysis
from landscape.experiments.studies.stored import STORED, identity, imports_have_changed, matches
from landscape.files import PathLike, write_bytes
from landscape.game.checkpoint import Checkpoint
from landscape.gans.data.mixtures import MIXTURES
from landscape.loading.read import read


def export(run: PathLike, out: PathLike) -> Run:
    """Copy a run's settings, log, last samples, first and last weights, and stored analysis.

    The optimisers' settings are kept and their state is not, so the copy cannot be resumed. A
    recording is left out, like all else that holds training data. Paths are cut down to file names.

    Args:
        run: A run folder.
        out: A new folder for the copy.

    Returns:
        The copy.
    """
    source, folder = Run(run), Path(out).expanduser()
    require_unused(folder)
    facts = identity(source)
    settings = source.settings.portable()
    copy = Run.create(folder, settings, source.facts)
    for step in (source.steps[0], source.steps[-1]):
        saved = read(source.checkpoint(step)).native or {}
        optimizers = _without_state(saved.get("optimizers", {}))
        Checkpoint(saved["weights"], optimizers, step).save(copy.checkpoint(step))

    is_drawn = settings.dataset in MIXTURES and not settings.data
    files = [source.path / LOG]
    if is_drawn or settings.dataset in IMAGE_CHANNELS:  # a picture of points shows the real ones
        files += sorted(source.path.glob("samples/*.png"))[-1:]
    for file in files:
        if file.exists():
            write_bytes(folder / file.relative_to(source.path), file.read_bytes())

    commands = [] if source.is_monitored else [_training_command(settings, folder.name)]
    analysis = stored_result(Analysis, source.path / STORED)
    if (
        analysis
        and matches(analysis.settings, facts)
        and not imports_have_changed(source, analysis.settings)
    ):
        if analysis.walk and not is_drawn:
            analysis = replace(analysis, walk=replace(analysis.walk, real=None))
        analysis.save(folder / STORED)
        flags = [f"{_flag(name)}={analysis.settings[name]}" for name in analysis.settings["chosen"]]
        commands.append(["landscape", "figures", f"runs/{folder.name}", *flags])
    lines = [shlex.join(words) + "\n" for words in commands]
    write_bytes(folder / "commands.txt", "".join(lines).encode())
    return copy


def _without_state(optimizers: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    return {player: {**entry, "state": {}} for player, entry in optimizers.items()}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _training_command(settings: Settings, name: str) -> list[str]:
    """With the settings that decide the defaults, and those that differ from them."""
    deciding = settings.model_dump(
        include={"dataset", "model", "loss", "optimizer"}, exclude_none=True
    )
    defaults = resolve(deciding)
    words = ["landscape", "train"]
    if settings.dataset:
        words.append(settings.dataset)
    for key, value in settings.model_dump(exclude={"dataset", "arguments"}).items():
        if key in deciding or value != getattr(defaults, key):
            values = value if isinstance(value, tuple) else [value]
            words += [_flag(key), *map(str, values)]
    words += [f"--arg={key}={value}" for key, value in settings.arguments.items()]
    return [*words, "--out", f"runs/{name}"]
