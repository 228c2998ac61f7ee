"""`landscape demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from landscape.cli import options as o
from landscape.cli.output import note, show


def demo(
    out: Annotated[
        Path | None, Option(help="A new folder for it all. [default: runs/demo]")
    ] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Train a small GAN and draw its landscape, then find and mend a broken one."""
    from landscape.experiments import demo
    from landscape.experiments.commands import describe_spectra

    def say(text: str) -> None:
        if not as_json:
            show(text + "\n", None, as_json=False)

    folder = out or demo.unused_folder()
    note(f"1. Training a GAN on two Gaussians with extragradient, in {folder}\n")
    run, path, spectra = demo.show_landscape(folder, device)
    say(path.summary())
    say(describe_spectra({when: found for when, found in spectra.items() if when != "start"}))

    note("2. The same GAN with a slip in one rate\n")
    broken = demo.break_a_run(folder, device)
    say(broken.health.summary())

    note("3. Training it again with that change\n")
    mended = demo.mend(broken, device)
    say(
        f"{mended.health.verdict} The distance between the samples and the data went from "
        f"{broken.distance:.2g} to {mended.distance:.2g}."
    )
    if as_json:
        content = {"run": str(run.path), "path": path, "spectra": spectra}
        show("", content | {"broken": broken.health, "mended": mended.health}, as_json)
    note(f"Wrote path.png, jacobian.png and hessians.png in {run.path / 'results'}")
    note(f"The broken run's report is {broken.run.path / 'results' / 'health.html'}")
