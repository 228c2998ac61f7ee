"""`compare`: logs of several runs, with mean and spread over seeds."""

import os
from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np

from landscape.errors import LandscapeError
from landscape.experiments.run import Run
from landscape.files import PathLike, last_parts
from landscape.results.comparison import Comparison


def compare(*runs: PathLike | Iterable[PathLike]) -> Comparison:
    """Group the runs that differ only in their seed, and average each group's log."""
    paths = [path for item in runs for path in ([item] if isinstance(item, str | os.PathLike) else item)]
    opened = {run.path.resolve(): run for run in map(Run, paths)}
    if not opened:
        raise LandscapeError("Name at least one run to compare.")
    groups: dict[str, list[Run]] = {}
    for run in opened.values():
        groups.setdefault(f"{run.group} {run.settings.model}", []).append(run)
    named = {_label(members, list(groups.values())): members for members in groups.values()}
    curves = {label: _curves(members) for label, members in named.items()}
    steps, mean, spread = (
        {label: {n: c[i] for n, c in own.items()} for label, own in curves.items()} for i in range(3)
    )
    rivals: dict[str, list[str]] = {}
    for label, (run, *_) in named.items():
        rivals.setdefault(f"{run.settings.dataset} {run.data} {run.facts.get('scores')}", []).append(label)
    folders = {label: tuple(str(run.path) for run in members) for label, members in named.items()}
    return Comparison(folders, steps, mean, spread, tuple(map(tuple, rivals.values())))


def joint_name(names: list[str]) -> str:
    """`run-{a,b}` for `run-a` and `run-b`."""
    stem = os.path.commonprefix(names)  # noqa: RUF071 (letters are what is wanted)
    return names[0] if len(names) == 1 else f"{stem}{{{','.join(name[len(stem) :] for name in names)}}}"


def _label(members: list[Run], groups: list[list[Run]]) -> str:
    """The group's folder names, in a form that no other group has."""

    def spell(runs: list[Run], depth: int) -> str:
        return joint_name([last_parts(run.path, depth) for run in runs])

    return spell(members, next(n for n in count(1) if len({spell(group, n) for group in groups}) == len(groups)))


def _curves(runs: list[Run]) -> dict[str, Any]:
    logs = [{row["step"]: row for row in run.log()} for run in runs]
    curves = {}
    for name in dict.fromkeys(name for row in logs[0].values() for name in row if name != "step"):
        steps = [step for step in sorted(logs[0]) if all(name in log.get(step, ()) for log in logs)]
        values = np.array([[log[step][name] for step in steps] for log in logs])
        if steps:
            spread = values.std(0, ddof=1) if len(runs) > 1 else np.full(len(steps), np.nan)
            curves[name] = np.array(steps), values.mean(0), spread
    return curves
