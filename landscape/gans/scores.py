"""How good a generator's samples are."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from landscape.autodiff.evaluator import Point
from landscape.autodiff.sandbox import borrow
from landscape.errors import LandscapeError
from landscape.experiments.settings import Settings
from landscape.game.batches import map_tensors
from landscape.game.game import Game
from landscape.gans.data.mixtures import MIXTURES
from landscape.gans.features import Features, classifier_features, inception_features
from landscape.gans.gan import GAN
from landscape.runtime import private_randomness

RELIABLE_COUNT = 2048  # Inception's feature count: with fewer images FID's covariance is singular


def generate(game: GAN, at: Point, count: int) -> Tensor:
    """Samples from the same latents every time, made in batches of the game's size. The modules are not changed."""
    with borrow(game, game.dtype) as loan, torch.no_grad():
        loan.place(at)
        samples = []
        for number in range(math.ceil(count / len(game.batches[0].real))):
            batch = game.batches[number % len(game.batches)]
            if number >= len(game.batches) or len(batch.real) < len(game.batches[0].real):
                batch = game.make_batch(*game.source.draw(len(game.batches[0].real)))
            samples.append(game.generate(map_tensors(torch.clone, batch)))
        return torch.cat(samples)[:count].cpu()


class Scorer:
    """Scores by name. Those of images start with `classifier_` or `inception_`: the two are not comparable."""

    def __init__(self, game: Game, settings: Settings, progress: bool) -> None:
        self.description: dict[str, Any] = {"kind": "none"}
        self.count = 64
        self._score: Callable[[Tensor], dict[str, float]] = lambda fake: {}
        if not isinstance(game, GAN):
            return
        with private_randomness(0, game.device):
            real, *labels = game.source.draw(settings.score_samples)[1]
        self.real = real.float().cpu()
        images = self.real.ndim == 4 and self.real.shape[1] in (1, 3)
        kind = settings.score
        if kind == "auto":
            kind = "distance" if self.real.ndim == 2 else "classifier" if images and labels else "none"  # type: ignore[assignment]
        elif kind != "none" and not images:
            raise LandscapeError(f"The {kind} scores need grey or RGB images; samples have shape {real.shape[1:]}.")
        if kind == "none":
            self.count = 64 if images else settings.score_samples
            return
        self.count = settings.score_samples
        self.description = {"kind": kind, "real_samples": len(real), "generated_samples": self.count}
        if not images:
            mixture = None if settings.data else MIXTURES.get(settings.dataset or "")
            self._score = lambda fake: (
                {"distance": sliced_distance(fake, self.real)}
                | ({"modes": mixture.modes_covered(fake)} if mixture else {})
            )
            return
        if (fewest := min(len(real), self.count)) < RELIABLE_COUNT:
            warnings.warn(
                f"FID and KID will rest on {fewest:,} images. Below {RELIABLE_COUNT:,}, FID is far too high, "
                "and comparable only between runs with the same count.",
                stacklevel=2,
            )
        if kind == "inception":
            self._features: Features = inception_features(settings.inception_weights, self.real, game.device)
        else:
            self._features, self.description["accuracy"] = classifier_features(game, progress)
        self._reference = self._features(self.real)[0]
        self._score = self._image_scores

    def __call__(self, fake: Tensor) -> dict[str, float]:
        return self._score(fake.float())

    def _image_scores(self, fake: Tensor) -> dict[str, float]:
        from torch_fidelity import metric_fid, metric_isc, metric_kid  # slow to import

        features, logits = self._features(fake)
        statistics = [metric_fid.fid_features_to_statistics(f) for f in (features, self._reference)]
        subset = min(1000, len(features), len(self._reference))
        kid = metric_kid.kid_features_to_metric(
            features, self._reference, kid_subset_size=subset, kid_subsets=20, verbose=False
        )
        scores = {
            "is": metric_isc.isc_features_to_metric(logits)[metric_isc.KEY_METRIC_ISC_MEAN],
            "fid": metric_fid.fid_statistics_to_metric(*statistics, verbose=False)[metric_fid.KEY_METRIC_FID],
            "kid": kid[metric_kid.KEY_METRIC_KID_MEAN],
        }
        return {f"{self.description['kind']}_{name}": value for name, value in scores.items()}


def sliced_distance(first: Tensor, second: Tensor) -> float:
    """Wasserstein-1 distance between two sets of points, averaged over directions; exact in one dimension."""
    from scipy.stats import wasserstein_distance  # slow to import

    directions = torch.randn(first.shape[1], 32, generator=torch.Generator().manual_seed(0))
    directions = (directions / directions.norm(dim=0))[:, : 1 if first.shape[1] == 1 else None]
    pairs = zip((first @ directions).T, (second @ directions).T, strict=True)
    return float(sum(wasserstein_distance(a.numpy(), b.numpy()) for a, b in pairs) / directions.shape[1])
