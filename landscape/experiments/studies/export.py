"""`export`: a small copy of a run, to publish."""

import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from landscape.errors import LandscapeError
from landscape.experiments.run import Run
from landscape.experiments.settings import IMAGE_CHANNELS, Settings, portable, resolve
from landscape.experiments.studies.analyse import STORED, identity, is_of
from landscape.experiments.training.train import require_unused
from landscape.files import PathLike, atomic_write
from landscape.game.checkpoint import Checkpoint
from landscape.gans.data.mixtures import MIXTURES
from landscape.loading.read import read
from landscape.results.analysis import Analysis


def export(run: PathLike, out: PathLike) -> Run:
    """Copy a run's settings, log, last samples, first and last weights and stored analysis into the new folder `out`.

    Optimiser state is left out, so the copy cannot be resumed, and so is whatever shows real data.
    Paths are cut down to file names.
    """
    source, folder = Run(run), Path(out).expanduser()
    require_unused(folder)
    facts, settings = identity(source), portable(source.settings)
    copy = Run.create(folder, settings, source.facts)
    for step in (source.steps[0], source.steps[-1]):
        saved = read(source.checkpoint(step)).native or {}
        Checkpoint(saved["weights"], step=step).save(copy.checkpoint(step))
    generated = settings.dataset in MIXTURES and not settings.data
    shown = generated or settings.dataset in IMAGE_CHANNELS  # a picture of points has the real ones in it
    for path in (source.path / "log.csv", *sorted(source.path.glob("samples/*.png"))[-1:] * shown):
        if path.exists():
            with atomic_write(folder / path.relative_to(source.path)) as stream:
                stream.write(path.read_bytes())
    commands = [] if source.facts.get("monitor") else [_training_command(settings, folder.name)]
    with suppress(LandscapeError):
        if is_of(analysis := Analysis.load(source.path / STORED), facts):
            if analysis.walk and not generated:
                analysis = replace(analysis, walk=replace(analysis.walk, real=None))
            analysis.save(folder / STORED)
            flags = [f"--{name.replace('_', '-')}={analysis.settings[name]}" for name in analysis.settings["chosen"]]
            commands.append(["landscape", "figures", f"runs/{folder.name}", *flags])
    with atomic_write(folder / "commands.txt") as stream:
        stream.write("".join(shlex.join(words) + "\n" for words in commands).encode())
    return copy


def _training_command(settings: Settings, name: str) -> list[str]:
    """With the settings that decide the defaults, and those that differ from them."""
    leading = settings.model_dump(include={"dataset", "model", "loss", "optimizer"}, exclude_none=True)
    defaults, words = resolve(leading), ["landscape", "train", *filter(None, [settings.dataset])]
    for key, value in settings.model_dump(exclude={"dataset", "arguments"}).items():
        if key in leading or value != getattr(defaults, key):
            words += [f"--{key.replace('_', '-')}", *map(str, value if isinstance(value, tuple) else [value])]
    return [*words, *(f"--arg={key}={value}" for key, value in settings.arguments.items()), "--out", f"runs/{name}"]
