"""`landscape diagnose`, `history` and `bands`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from landscape.cli import options as o
from landscape.errors import LandscapeError


@o.shardable
def diagnose(
    folder: o.Folder = None,
    model: o.Model = None,
    start: o.Start = None,
    end: o.End = None,
    out: o.Out = None,
    data: o.Data = None,
    arguments: o.Arguments = None,
    samples: o.Samples = None,
    batch_size: o.BatchSize = None,
    seed: o.Seed = None,
    optimizer: Annotated[str | None, Option(help="The update rule. [default: the checkpoint's]")] = None,
    lr: Annotated[list[str] | None, Option(metavar="[PLAYER=]RATE", help="[default: the checkpoint's]")] = None,
    k: o.Modes = 10,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Say in plain words whether the end is stationary, rotating, stable or Nash, and how large steps may be."""
    given = dict(locals())
    from landscape.analysis.diagnose import diagnose
    from landscape.cli.subject import open_subject
    from landscape.experiments.report import report
    from landscape.figures.diagnosis import diagnosis_figure

    try:
        rates = {name: float(rate) for name, _, rate in (text.rpartition("=") for text in lr or ())}
    except ValueError:
        raise LandscapeError(
            f"--lr takes a number, or PLAYER=RATE for each player; got {' '.join(lr or ())}."
        ) from None
    subject = open_subject(given, default_samples=1000, needs_start=False)
    rate = {name: rates[""] for name in subject.game.players if "" in rates} | {n: r for n, r in rates.items() if n}
    result = diagnose(subject.game, subject.end, subject.start, optimizer, rate or None, k=k, store=subject.store)
    o.deliver(result, subject.out / "diagnosis", as_json, diagnosis_figure)
    if o.is_first_process():
        title = f"Diagnosis of {(folder or model or Path()).resolve().name}"
        report(result, subject.out / "diagnosis.html", title, subject.game, subject.end)
    o.note(f"The report to share is {subject.out / 'diagnosis.html'}")


@o.shardable
def history(
    folder: Annotated[Path, Argument(metavar="RUN", help="A run, or with --model a folder of your checkpoints.")],
    model: o.Model = None,
    out: o.Out = None,
    data: o.Data = None,
    arguments: o.Arguments = None,
    samples: o.Samples = None,
    k: o.Modes = 4,
    most: Annotated[int, Option(help="Measure no more checkpoints than this.")] = 12,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """The norm, the leading eigenvalues and the rotation against the step."""
    given = dict(locals())
    from landscape.analysis.history import history
    from landscape.cli.subject import open_subject

    subject = open_subject(given, default_samples=200, needs_start=False)
    o.deliver(history(subject.game, folder, k, most=most), subject.out / "history", as_json)


@o.shardable
def bands(
    folders: Annotated[list[Path], Argument(metavar="RUN...", help="One run, or one for each seed.")],
    ends: Annotated[
        int | None, Option(min=1, help="Last checkpoints of each. [default: 10 of one run, else 1]")
    ] = None,
    model: o.Model = None,
    out: o.Out = None,
    data: o.Data = None,
    arguments: o.Arguments = None,
    samples: o.Samples = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """The median and quartiles of paths to a run's last checkpoints, or over seeds."""
    given = dict(locals())
    from landscape.analysis.path import path_angle
    from landscape.analysis.spread import bands
    from landscape.cli.subject import open_subject
    from landscape.loading.load import load
    from landscape.loading.series import list_checkpoints

    paths = []
    for folder in reversed(folders):
        subject = open_subject(given | {"folder": folder}, default_samples=5000, needs_start=True)
        for step in list(list_checkpoints(folder))[1:][-(ends or (10 if len(folders) == 1 else 1)) :]:
            end = load(subject.game, folder, step=step)
            paths.append(path_angle(subject.game, subject.start, end, store=subject.store))
    o.deliver(bands(paths), subject.out / "bands", as_json)
