"""Samples and scores along the path."""

import numpy as np
import torch
from torch import Tensor

from landscape.analysis.line import blend
from landscape.analysis.store import Store
from landscape.autodiff.evaluator import point_of
from landscape.experiments.settings import Settings
from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.gans.gan import GAN
from landscape.gans.scores import Scorer, generate
from landscape.progress import progress_bar
from landscape.results.analysis import Walk

ALPHAS = np.arange(-1, 12) / 10
KEPT_IMAGES, KEPT_POINTS = 4, 2000


def walk(
    game: GAN, start: Checkpoint, end: Checkpoint, scoring: Settings, store: PathLike | None, progress: bool
) -> Walk:
    """The scores are those that training with the settings `scoring` logs."""
    ends = [point_of(game, start), point_of(game, end)]
    job = scoring.model_dump(include={"dataset", "score", "score_samples", "inception_weights"})
    kept = Store(store, game, ends, {"walk": job})
    if (result := kept.get()) is not None:
        return result
    scorer, samples, rows = Scorer(game, scoring, progress), [], []
    with progress_bar("samples", progress) as report:
        for alpha in ALPHAS.tolist():
            fake = generate(game, blend(ends[0], ends[1], alpha), scorer.count)
            samples.append(_few(fake, scorer.real))
            rows.append(scorer(fake))
            report(len(rows), len(ALPHAS))
    real = _few(scorer.real, scorer.real)
    scores = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    result = Walk(ALPHAS, None if real is None else np.array(samples), real, scores, scorer.description)
    kept.put(result)
    return result


def _few(samples: Tensor, real: Tensor) -> np.ndarray | None:
    if samples.ndim == 4 and samples.shape[1] in (1, 3):
        scaled = (samples[:KEPT_IMAGES].float() - real.min()) / (float(real.max() - real.min()) or 1)
        return scaled.clamp(0, 1).mul(255).round().to(torch.uint8).numpy()
    return samples[:KEPT_POINTS].float().numpy() if samples.ndim == 2 and samples.shape[1] <= 2 else None
