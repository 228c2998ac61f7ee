"""`landscape demo`."""

from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from landscape.cli import options as o
from landscape.cli.analyse import describe_spectra, write_path, write_spectra

SETTINGS: dict[str, Any] = {"loss": "nsgan", "points": 1000, "latent": 16, "width": 50, "lr": 0.05, "steps": 3000}


def demo(
    out: Annotated[Path | None, Option(help="A new folder for the run and its figures. [default: runs/demo]")] = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Train a small GAN on a mixture of two Gaussians, analyse it and draw the figures."""
    from landscape.cli.subject import Subject
    from landscape.experiments.training.train import train
    from landscape.loading.load import load

    folders = (Path("runs") / ("demo" if number == 1 else f"demo-{number}") for number in count(1))
    folder = out or next(folder for folder in folders if not folder.exists())
    o.note(f"Training a non-saturating GAN with extragradient in {folder}")
    # With the same settings, an earlier demo in `out` is finished and analysed again; any other run is refused.
    run = train("mog", folder, resume=True, device=device, checkpoint_every=1000, tail=0, **SETTINGS)
    game = run.game(device=device)
    subject = Subject(game, load(game, run, step="first"), load(game, run), run.path / "results")
    path, spectra = write_path(subject), write_spectra(subject)
    text = f"{path.summary()}\n\n{describe_spectra({'end': spectra['end']})}"
    o.show(text, {"run": str(run.path), "path": path, "spectra": spectra}, as_json)
    o.note(f"\nWrote path.png, jacobian.png and hessians.png in {subject.out}")
