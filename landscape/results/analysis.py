"""Records of all that the paper's figures show of one run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landscape.results.path import PathAngle
from landscape.results.record import Record
from landscape.results.spectrum import Spectrum
from landscape.results.spread import Bands

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCORE_NAMES = {"is": "IS", "fid": "FID", "kid": "KID"}


def score_label(name: str) -> str:
    """`classifier_is` as "classifier IS". The source stays in the label, since scores of two are not comparable."""
    return " ".join(_SCORE_NAMES.get(word, word) for word in name.replace("inception", "Inception").split("_"))


class Archetype(NamedTuple):
    """The field matrix·w in the plane, and the path between two `ends`."""

    matrix: np.ndarray
    ends: np.ndarray
    path: PathAngle


@dataclass(frozen=True, eq=False, repr=False)
class Walk(Record):
    """What the generator makes along the path, from the same latents at each α.

    Attributes:
        samples: A few for each α: images as bytes, or points. None for other kinds of data.
        real: Some of the data, likewise. None in an exported run, unless it is a built-in mixture.
        scores: By name, with one value for each α.
    """

    kind = "walk"

    alpha: np.ndarray
    samples: np.ndarray | None
    real: np.ndarray | None
    scores: Mapping[str, np.ndarray]
    settings: Mapping[str, Any]

    @property
    def headline(self) -> str | None:
        """The score to show if there is room for one. IS means little under a classifier that is often wrong."""
        weak = self.settings.get("accuracy", 1) < 0.9
        return next((name for name in self.scores if name.endswith("_fid") or not weak), None)

    def at_end(self, name: str) -> float:
        return float(np.interp(1, self.alpha, self.scores[name]))

    def summary(self) -> str:
        scores = ", ".join(f"{score_label(name)} {self.at_end(name):.3g}" for name in self.scores)
        return f"Samples at {len(self.alpha)} values of α" + (f". At the end: {scores}" if scores else "")

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The samples against α."""
        from landscape.figures.walk import plot_samples

        return plot_samples(self, ax)


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Record):
    """One run, from its first checkpoint to its last.

    Attributes:
        bands: Paths to the last few checkpoints, in order of their step.
        jacobian: The game's spectrum at the `"start"` and the `"end"`.
        hessians: Each player's spectrum at the end.
        walk: None unless the game is a GAN.
        settings: The options of `analyse`, and what tells this run from others.
    """

    kind = "analysis"

    bands: Bands
    jacobian: Mapping[str, Spectrum]
    hessians: Mapping[str, Spectrum]
    walk: Walk | None
    settings: Mapping[str, Any]

    def summary(self) -> str:
        parts = [self.bands.paths[-1], self.bands, self.jacobian["end"], *self.hessians.values(), self.walk]
        return "\n".join(part.summary() for part in parts if part)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The path-angle, with its bands."""
        return self.bands.plot(ax)
