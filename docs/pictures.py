"""Draws the manual's pictures that come from the shipped runs or from a closed form."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import landscape as ls

IMAGES = Path(__file__).with_name("images")
RUNS = sorted((Path(__file__).parent.parent / "checkpoints").iterdir())
FROM_THE_FIGURES = {
    "archetypes": "archetypes",
    "path-angle": "grid",
    "jacobian": "jacobians",
    "curvature": "curvature",
    "portraits": "spirals",
}


def front_page(analysis):
    figure = Figure((10, 3.3), layout="constrained")
    path, spectra, portrait = figure.subplots(1, 3, width_ratios=(1.15, 1.15, 1))
    analysis.bands.plot(path).set_title("The line from start to end")
    ls.figures.plot_eigenvalues(analysis.spectra_at_end(None), spectra)
    spectra.set_title("Autograd misses the stiffest modes")
    analysis.portrait.plot(portrait).set(title="The measured field spirals", xlabel="", ylabel="")
    return figure


def kinks():
    figure = Figure((6.5, 3.2), layout="constrained")
    ax = figure.subplots()
    b = np.linspace(-2, 2, 401)
    losses = np.maximum(np.random.default_rng(0).normal(size=(2000, 1)) + b, 0)
    lines = ax.plot(b, losses[:25].T, color="grey", linewidth=0.6, alpha=0.7)
    lines[0].set_label("one sample: straight, so autograd's curvature is 0")
    ax.plot(b, losses.mean(0), color="#0072B2", linewidth=3, label="the mean, which curves")
    ax.set(xlabel="the weight b", ylabel="the loss relu(x + b)", xlim=(-2, 2), ylim=(-0.1, 2.8))
    ax.legend(loc="upper left", framealpha=1)
    return figure


def main():
    analyses = {run.name: ls.analyse(run) for run in RUNS}
    with tempfile.TemporaryDirectory() as out:
        ls.write_figures(analyses, out)
        for stem, name in FROM_THE_FIGURES.items():
            shutil.copy(Path(out, f"{stem}.png"), IMAGES / f"{name}.png")
    front_page(analyses["mnist-wgan-gp"]).savefig(
        IMAGES / "front.png", dpi=140, bbox_inches="tight"
    )
    kinks().savefig(IMAGES / "kinks.png", dpi=130)


if __name__ == "__main__":
    main()
