"""`compare`: several runs' logs, with mean and spread over seeds, and each run's health."""

import logging
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from landscape.analysis.health.check import health as check_health
from landscape.errors import LandscapeError
from landscape.experiments.comparison import Comparison
from landscape.experiments.run import Run
from landscape.experiments.subject import DEFAULT_SAMPLES
from landscape.files import PathLike, short_names
from landscape.runtime import Device

log = logging.getLogger(__name__)


class _Curve(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    spread: np.ndarray


def compare(
    *runs: PathLike | Iterable[PathLike], health: bool = True, device: Device = None
) -> Comparison:
    """Group the runs that differ only in their seed, and average each group's log.

    Args:
        *runs: Run folders, or lists of them.
        health: Check each run's last checkpoint too. That builds its game, as `Run.game` does.
        device: As for `Game`.

    Returns:
        The curves, with a `table()` of their last values and a `verdict()`.
    """
    opened: dict[object, Run] = {}
    for item in runs:
        for path in [item] if isinstance(item, str | os.PathLike) else item:
            run = Run(path)
            opened[run.path.resolve()] = run
    if not opened:
        raise LandscapeError("Name at least one run to compare.")

    alike: dict[object, dict[str, Run]] = {}
    names = short_names([run.path for run in opened.values()])
    for name, run in zip(names, opened.values(), strict=True):
        alike.setdefault((run.group, run.settings.model), {})[name] = run
    groups = {joint_name(list(members)): list(members.values()) for members in alike.values()}

    rivals: dict[str, list[str]] = {}
    for label, (run, *_) in groups.items():
        scoring = f"{run.settings.dataset} {run.data} {run.facts.get('scores')}"
        rivals.setdefault(scoring, []).append(label)
    curves = {label: _curves(members) for label, members in groups.items()}

    def part(name: str) -> dict[str, dict[str, np.ndarray]]:
        return {
            label: {logged: getattr(curve, name) for logged, curve in own.items()}
            for label, own in curves.items()
        }

    checked = groups if health else {}
    return Comparison(
        runs={label: tuple(str(run.path) for run in members) for label, members in groups.items()},
        steps=part("steps"),
        mean=part("mean"),
        spread=part("spread"),
        rivals=tuple(tuple(labels) for labels in rivals.values()),
        health={label: tuple(_health(run, device) for run in checked[label]) for label in checked},
    )


def joint_name(names: Sequence[str]) -> str:
    """`run-{a,b}` for `run-a` and `run-b`."""
    if len(names) == 1:
        return names[0]
    stem = os.path.commonprefix(list(names))  # noqa: RUF071 (letters are what is wanted)
    endings = ",".join(name.removeprefix(stem) for name in names)
    return f"{stem}{{{endings}}}"


def _curves(runs: Sequence[Run]) -> dict[str, _Curve]:
    logs = [{row["step"]: row for row in run.log()} for run in runs]
    names = dict.fromkeys(name for row in logs[0].values() for name in row if name != "step")
    curves = {}
    for name in names:
        steps = [step for step in sorted(logs[0]) if all(name in log.get(step, ()) for log in logs)]
        if not steps:
            continue
        values = np.array([[log[step][name] for step in steps] for log in logs])
        spread = values.std(0, ddof=1) if len(runs) > 1 else np.full(len(steps), np.nan)
        curves[name] = _Curve(np.array(steps), values.mean(0), spread)
    return curves


def _health(run: Run, device: Device) -> str:
    try:
        game = run.game(device=device).resized(DEFAULT_SAMPLES["health"], only_if_unset=True)
        found = check_health(game, run)
    except LandscapeError as error:
        # The page is for sharing, and the reason would name the user's folders.
        log.warning("The health of %s is not checked. %s", run.path, error)
        return "not checked, since its game cannot be built"
    onsets = [problem.since for problem in found.details.values() if problem.since is not None]
    return f"{found.label} (from step {min(onsets):,})" if onsets else found.label
