"""`landscape health` and `landscape diagnose`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from landscape.cli import options as o
from landscape.cli.output import analysing, note, show

if TYPE_CHECKING:
    from landscape.analysis.health.record import Health

HeldOut = Annotated[
    Path | None,
    Option(help="An .npy or .npz file of samples that training never saw, scaled as in training."),
]


@analysing
def health(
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
    held_out: HeldOut = None,
    optimizer: o.Optimizer = None,
    lr: o.Rates = None,
    trust: o.Trust = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Say in seconds whether a run works, what has failed if not, and what to change."""
    from landscape.experiments.commands import write_health
    from landscape.experiments.subject import Subject

    subject = Subject(
        "health", folder, model, out, data, o.parse_arguments(arguments), samples, trust, device
    ).at(start, end, batch_size, seed)
    rates = o.parse_rates(lr, list(subject.game.players))
    result = write_health(subject, held_out, optimizer=optimizer, lr=rates)
    show(result.summary(), result, as_json)
    note(f"The report, with samples, is {subject.output.path / 'health.html'}")


@analysing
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
    held_out: HeldOut = None,
    optimizer: o.Optimizer = None,
    lr: o.Rates = None,
    k: o.Modes = 10,
    kinks: o.Kinks = True,
    check: o.Check = True,
    trust: o.Trust = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """The health, and then whether training has come to rest, rotates, or sits on a saddle."""
    from landscape.experiments.commands import write_diagnosis
    from landscape.experiments.subject import Subject

    def show_health(found: "Health") -> None:
        if not as_json:
            show(found.summary() + "\n", found, as_json=False)

    subject = Subject(
        "spectrum", folder, model, out, data, o.parse_arguments(arguments), samples, trust, device
    ).at(start, end, batch_size, seed)
    rates = o.parse_rates(lr, list(subject.game.players))
    result = write_diagnosis(
        subject, show_health, held_out, optimizer=optimizer, lr=rates, k=k, kinks=kinks, check=check
    )
    show(result.landscape_summary(), result, as_json)
    note(f"The report to share is {subject.output.path / 'diagnosis.html'}")
