"""`landscape path`, `spectrum`, `portrait`, `history` and `bands`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from landscape.cli import options as o
from landscape.cli.output import analysing, note, show


@analysing
def path(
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
    layers: o.Layers = None,
    averaged: o.Averaged = False,
    average: o.Average = None,
    tolerance: Annotated[
        float, Option(help="The error allowed, as a share of the cosine's range.")
    ] = 0.03,
    points: Annotated[
        int | None, Option(min=2, help="Evaluate this many evenly spaced α exactly instead.")
    ] = None,
    trust: o.Trust = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """The field's norm and angle along the line between two checkpoints."""
    from landscape.experiments.commands import write_path
    from landscape.experiments.subject import Subject

    subject = Subject(
        "path", folder, model, out, data, o.parse_arguments(arguments), samples, trust, device
    ).at(start, end, batch_size, seed, average or averaged)
    alphas = None
    if points:
        grid = (round(1.2 * index / (points - 1) - 0.1, 12) for index in range(points))
        alphas = sorted({0.0, 1.0, *grid})
    result = write_path(subject, alphas=alphas, layers=layers, tolerance=tolerance)
    show(result.summary(), result, as_json)
    note(f"Wrote path.npz and path.png in {subject.output.path}")


@analysing
def spectrum(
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
    layers: o.Layers = None,
    averaged: o.Averaged = False,
    average: o.Average = None,
    k: Annotated[
        int | None, Option("-k", "--k", help="How many eigenvalues. [default: 20]")
    ] = None,
    which: Annotated[
        str, Option(help="LM: modulus, LI: imaginary part, LR or SR: real part.")
    ] = "LM",
    player: Annotated[
        list[str] | None, Option(help="Only this player's Hessian, or 'game'. Repeatable.")
    ] = None,
    end_only: Annotated[bool, Option("--end-only", help="Skip the spectra at the start.")] = False,
    kinks: Annotated[bool, Option(help="Add the spectra with kinks counted, at the end.")] = True,
    step_sizes: o.StepSizes = False,
    optimizer: o.Optimizer = None,
    lr: o.Rates = None,
    tol: Annotated[
        float | None, Option(help="The error that counts as converged. [default: 0.005]")
    ] = None,
    max_products: Annotated[int | None, Option(help="Give up after this many products.")] = None,
    solver: Annotated[str, Option(help="krylov, or arpack as a cross-check.")] = "krylov",
    cache: Annotated[float | None, Option(help="GiB of forward passes to keep.")] = None,
    check: o.Check = True,
    trust: o.Trust = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Top eigenvalues of the game's Jacobian and of each player's Hessian."""
    from landscape.experiments.commands import describe_spectra, write_spectra
    from landscape.experiments.subject import Subject

    subject = Subject(
        "spectrum", folder, model, out, data, o.parse_arguments(arguments), samples, trust, device
    ).at(start, end, batch_size, seed, average or averaged)
    spectra = write_spectra(
        subject,
        k,
        player,
        end_only,
        kinks,
        step_sizes=step_sizes,
        optimizer=optimizer,
        lr=o.parse_rates(lr, list(subject.game.players)),
        layers=layers,
        which=which,
        tol=tol,
        max_products=max_products,
        solver=solver,
        cache=cache,
        check=check,
    )
    show(describe_spectra(spectra), spectra, as_json)
    note(f"Wrote the spectra and their figures in {subject.output.path}")


@analysing
def portrait(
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
    displacements: Annotated[
        bool, Option("--displacements", help="Use the plane of the players' moves from the start.")
    ] = False,
    radius: Annotated[float | None, Option(help="How far the grid reaches to each side.")] = None,
    check: o.Check = True,
    trust: o.Trust = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """A stream plot of the measured field, in the plane of the leading rotating mode."""
    from landscape.experiments.commands import write_portrait
    from landscape.experiments.subject import Subject

    subject = Subject(
        "portrait", folder, model, out, data, o.parse_arguments(arguments), samples, trust, device
    ).at(start, end, batch_size, seed)
    result = write_portrait(subject, displacements, radius=radius, check=check)
    show(result.summary(), result, as_json)
    note(f"Wrote portrait.npz and portrait.png in {subject.output.path}")


@analysing
def history(
    folder: Annotated[
        Path, Argument(metavar="RUN", help="A run, or with --model a folder of checkpoints.")
    ],
    model: o.Model = None,
    out: o.Out = None,
    data: o.Data = None,
    arguments: o.Arguments = None,
    samples: o.Samples = None,
    k: o.Modes = 4,
    most: Annotated[int, Option(help="Measure no more checkpoints than this.")] = 12,
    kinks: o.Kinks = True,
    step_sizes: o.StepSizes = False,
    check: o.Check = True,
    trust: o.Trust = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """The norm, the leading eigenvalues and the rotation against the step."""
    from landscape.experiments.commands import write_history
    from landscape.experiments.subject import Subject

    subject = Subject(
        "history", folder, model, out, data, o.parse_arguments(arguments), samples, trust, device
    )
    result, stem = write_history(
        subject, k=k, most=most, kinks=kinks, step_sizes=step_sizes, check=check
    )
    show(result.summary(), result, as_json)
    note(f"Wrote {stem}.npz and {stem}.png in {subject.output.path}")


@analysing
def bands(
    folders: Annotated[
        list[Path], Argument(metavar="RUN...", help="One run, or one for each seed.")
    ],
    ends: Annotated[
        int | None,
        Option(
            min=1,
            help="Last checkpoints of each. [default: 10 in one run's last fifth, else 1]",
        ),
    ] = None,
    model: o.Model = None,
    out: o.Out = None,
    data: o.Data = None,
    arguments: o.Arguments = None,
    samples: o.Samples = None,
    trust: o.Trust = False,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """The median and quartiles of paths to a run's last checkpoints, or over seeds."""
    from landscape.experiments.commands import write_bands
    from landscape.experiments.subject import Subject

    given = o.parse_arguments(arguments)
    subjects = [
        Subject("path", one, model, out, data, given, samples, trust, device) for one in folders
    ]
    result = write_bands(subjects, ends)
    show(result.summary(), result, as_json)
    note(f"Wrote bands.npz and bands.png in {subjects[0].output.path}")
