"""The demonstration: a small GAN's landscape, and a broken run that is found and mended."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

from landscape.analysis.health.record import Health
from landscape.analysis.path.record import PathAngle
from landscape.experiments.commands import Spectra, write_health, write_path, write_spectra
from landscape.experiments.run import Run
from landscape.experiments.subject import Subject
from landscape.experiments.training.train import train
from landscape.runtime import Device

SETTINGS: dict[str, Any] = {"loss": "nsgan", "points": 1000, "latent": 16, "width": 50, "tail": 0}
WORKING: dict[str, Any] = {"lr": 0.05, "steps": 3000, "checkpoint_every": 1000}
BROKEN: dict[str, Any] = {"lr_g": 0.05, "lr_d": 0.0001, "steps": 1500, "checkpoint_every": 500}
TOLERANCE = 0.06  # of the path. So few points make a field that is too rough for the default.


class Landscape(NamedTuple):
    run: Run
    path: PathAngle
    spectra: Spectra


class Attempt(NamedTuple):
    run: Run
    health: Health

    @property
    def distance(self) -> float:
        """Between the samples and the data, at the last step."""
        return self.run.log()[-1]["distance"]


def unused_folder() -> Path:
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    return next(Path("runs", name) for name in names if not Path("runs", name).exists())


def _train(folder: Path, device: Device, settings: dict[str, Any]) -> Run:
    """An earlier demo in the folder is finished and used again. Any other run is refused."""
    return train("mog", folder, resume=True, device=device, **SETTINGS, **settings)


def show_landscape(folder: Path, device: Device) -> Landscape:
    run = _train(folder, device, WORKING)
    subject = Subject("spectrum", run.path, device=device)
    return Landscape(run, write_path(subject, tolerance=TOLERANCE), write_spectra(subject))


def _attempt(folder: Path, device: Device, settings: dict[str, Any]) -> Attempt:
    run = _train(folder, device, settings)
    return Attempt(run, write_health(Subject("health", run.path, device=device)))


def break_a_run(folder: Path, device: Device) -> Attempt:
    return _attempt(folder / "broken", device, BROKEN)


def mend(broken: Attempt, device: Device) -> Attempt:
    """Train again, with the rates that the broken run's health advises."""
    factors = next((problem.lr for problem in broken.health.details.values()), {})
    rates = {
        "lr_g": BROKEN["lr_g"] * factors.get("generator", 1),
        "lr_d": BROKEN["lr_d"] * factors.get("discriminator", 1),
    }
    return _attempt(broken.run.path.with_name("mended"), device, BROKEN | rates)
