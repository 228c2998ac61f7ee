"""Samples and scores along the path."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from landscape.analysis.cache import Cache
from landscape.analysis.path.line import blend
from landscape.autodiff.samples import generate_at
from landscape.autodiff.sandbox import point_of
from landscape.figures.samples import are_images, can_draw
from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.gans.scores import Scorer, Scoring
from landscape.progress import progress_bar
from landscape.records import Record, Settings
from landscape.wording import score_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ALPHAS = np.arange(-1, 12) / 10
KEPT_IMAGES = 4
KEPT_POINTS = 2000
GOOD_CLASSIFIER = 0.9  # under a classifier that is less often right, IS means little


class Walk(Record):
    """What the generator makes along the path, from the same latents at each α.

    Attributes:
        alpha: The points of the path.
        samples: A few for each α: images as bytes, or points. It is None for other kinds of data.
        real: Some of the data, likewise. An exported run has it only for a built-in mixture.
        scores: By name, with one value for each α.
        settings: How the scores were made.
    """

    kind = "walk"

    alpha: np.ndarray
    samples: np.ndarray | None
    real: np.ndarray | None
    scores: Mapping[str, np.ndarray]
    settings: Settings

    @property
    def headline(self) -> str | None:
        """The score to show if there is room for one."""
        is_weak = self.settings.get("accuracy", 1) < GOOD_CLASSIFIER
        return next((name for name in self.scores if name.endswith("_fid") or not is_weak), None)

    def at_end(self, name: str) -> float:
        """The score `name` at α = 1."""
        return float(np.interp(1, self.alpha, self.scores[name]))

    def summary(self) -> str:
        text = f"Samples at {len(self.alpha)} values of α"
        scores = [f"{score_label(name)} {self.at_end(name):.3g}" for name in self.scores]
        return f"{text}. At the end: {', '.join(scores)}" if scores else text

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the samples against α, on `ax` or on new axes."""
        from landscape.figures.walk import plot_samples

        return plot_samples(self, ax)


def walk(
    game: Game,
    start: Checkpoint,
    end: Checkpoint,
    scoring: Scoring,
    store: PathLike | None,
    progress: bool,
) -> Walk | None:
    """None if the game makes no samples."""
    first, last = point_of(game, start.weights), point_of(game, end.weights)
    cache = Cache(store, game, [first, last], {"walk": scoring})
    result = cache.get(Walk)
    if result is not None:
        return result
    scorer = Scorer(game, scoring, progress)
    if scorer.real is None:
        return None
    samples, rows = [], []
    with progress_bar("samples", progress) as report:
        for alpha in ALPHAS.tolist():
            fake = generate_at(game, blend(first, last, alpha), scorer.count)
            assert fake is not None
            samples.append(_a_few(fake, scorer.real))
            rows.append(scorer(fake))
            report(len(rows), len(ALPHAS))
    real = _a_few(scorer.real, scorer.real)
    scores = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    result = Walk(
        ALPHAS, None if real is None else np.array(samples), real, scores, scorer.description
    )
    cache.put(result)
    return result


def _a_few(samples: Tensor, real: Tensor) -> np.ndarray | None:
    array = samples.float().numpy()
    if are_images(array):
        low, high = float(real.min()), float(real.max())
        scaled = (array[:KEPT_IMAGES] - low) / ((high - low) or 1)
        return (255 * scaled.clip(0, 1)).round().astype(np.uint8)
    return array[:KEPT_POINTS] if can_draw(array) else None
