"""`landscape train` and `landscape compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from landscape.cli import options as o
from landscape.cli.output import analysing, note, show

RULES = (
    "sim-gda, alt-gda, extragradient, past-extragradient, optimistic, "
    "sim-adam, alt-adam, extra-adam, past-extra-adam or optimistic-adam."
)


@analysing
def train(
    context: typer.Context,
    dataset: Annotated[
        str | None, Argument(help="mog, ring, grid, mnist or cifar10; none with --model.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The run folder. [default: a name under runs/]")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the run in --out; more --steps extend it.")
    ] = False,
    config: Annotated[
        Path | None, Option(help="A TOML file of these settings. Flags override it.")
    ] = None,
    data: o.Data = None,
    model: o.Model = None,
    arguments: o.Arguments = None,
    loss: Annotated[
        str | None, Option(help="nsgan, minimax, wgan, wgan-gp, hinge, lsgan or rpgan.")
    ] = None,
    optimizer: Annotated[str | None, Option(help=RULES)] = None,
    steps: Annotated[int | None, Option(help="Generator updates.")] = None,
    seed: Annotated[int | None, Option(help="Fixes the initial weights and every draw.")] = None,
    network: Annotated[str | None, Option(help="mlp, dcgan or resnet.")] = None,
    width: Annotated[
        int | None, Option(help="Hidden units, or channels of the narrowest layer.")
    ] = None,
    depth: Annotated[int | None, Option(help="Hidden layers of an MLP.")] = None,
    norm: Annotated[
        str | None, Option(help="In a DCGAN's critic: spectral, batch, instance, layer or none.")
    ] = None,
    latent: Annotated[int | None, Option(help="The latent's dimension.")] = None,
    points: Annotated[int | None, Option(help="The size of a mixture's dataset.")] = None,
    batch_size: Annotated[int | None, Option(help="Samples per gradient.")] = None,
    lr: Annotated[float | None, Option(help="Both players' rate.")] = None,
    lr_g: Annotated[float | None, Option(help="The generator's rate.")] = None,
    lr_d: Annotated[float | None, Option(help="The discriminator's rate.")] = None,
    betas: Annotated[tuple[float, float] | None, Option(help="Adam's two decay rates.")] = None,
    critic_steps: Annotated[
        int | None, Option(help="Discriminator updates per generator update.")
    ] = None,
    clip: Annotated[
        float | None, Option(help="Keep the discriminator's weights within ± this.")
    ] = None,
    penalty: Annotated[float | None, Option(help="The gradient penalty's weight.")] = None,
    penalty_at: Annotated[str | None, Option(help="Where it is taken: between or real.")] = None,
    r1: Annotated[float | None, Option(help="γ of the R1 penalty, on real samples.")] = None,
    r2: Annotated[float | None, Option(help="γ of the R2 penalty, on generated samples.")] = None,
    ema: Annotated[float | None, Option(help="The decay of the exponential average.")] = None,
    checkpoint_every: Annotated[int | None, Option(help="[default: a tenth of the steps]")] = None,
    tail: Annotated[
        int | None, Option(help="Checkpoints 1% apart at the end. [default: 10]")
    ] = None,
    log_every: Annotated[int | None, Option(help="[default: 1% of the steps, at most 100]")] = None,
    score: Annotated[str | None, Option(help="auto, classifier, dino, inception or none.")] = None,
    score_samples: Annotated[int | None, Option(help="Samples per score. [default: 5000]")] = None,
    inception_weights: Annotated[
        Path | None, Option(help="A local copy of torch-fidelity's weights.")
    ] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Train a GAN into a run folder. The defaults depend on the dataset and the loss."""
    from landscape.experiments.training.train import train

    # The options have the settings' names, and `train` checks every one.
    settings: dict[str, Any] = context.params | {"arguments": o.parse_arguments(arguments) or None}
    del settings["as_json"]
    try:
        run = train(**settings)
    except KeyboardInterrupt as stop:
        note(str(stop) or "Stopped. Continue from the last checkpoint with --resume.")
        raise typer.Exit(130) from None
    last = run.log()[-1]
    values = [f"  {name}: {value:.4g}" for name, value in last.items() if name != "step"]
    content = {"run": str(run.path), "settings": run.settings.model_dump(), "facts": run.facts}
    text = "\n".join([f"{run.path}: {run.steps[-1]:,} steps", *values])
    show(text, content | {"last": last}, as_json)


def compare(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="Runs that differ only in seed are averaged.")
    ],
    out: Annotated[Path, Option(help="The folder for the curves and the report.")] = Path(
        "runs/comparison"
    ),
    health: Annotated[bool, Option(help="Check each run's health, which builds its game.")] = True,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """A table, curves and a report across runs, with each one's health."""
    from landscape.experiments.compare import compare
    from landscape.experiments.studies.publish import write_comparison

    result = compare(runs, health=health, device=device)
    write_comparison(result, out)
    show(result.summary(), result, as_json)
    note(f"Wrote comparison.html, with its figures and numbers, in {out}")
