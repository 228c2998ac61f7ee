"""How good a generator's samples are."""

import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor

from landscape.autodiff.samples import real_samples
from landscape.errors import LandscapeError
from landscape.game.game import Game
from landscape.gans.data.mixtures import Mixture
from landscape.gans.features import (
    Extractor,
    classifier_features,
    dino_features,
    inception_features,
)
from landscape.runtime import private_randomness

SCORE_KINDS = ("auto", "classifier", "dino", "inception", "none")
RELIABLE_COUNT = 2048  # Inception's feature count: with fewer images FID's covariance is singular
PICTURE_COUNT = 64
KID_SUBSETS = 20
KID_SUBSET_SIZE = 1000  # as in Bińkowski et al. (2018)
SLICES = 32


class Scoring(NamedTuple):
    """How to score, as a run's settings say."""

    kind: str = "auto"
    samples: int = 5000
    inception_weights: str | None = None
    mixture: Mixture | None = None  # whose modes to count


class Scorer:
    """Scores by name. Those of images begin with their network's name, and only compare within it.

    Attributes:
        real: Some of the data, or None if the game has no generator.
        count: How many samples a score needs.
        description: How the scores are made.
    """

    def __init__(self, game: Game, scoring: Scoring, progress: bool) -> None:
        self.scoring = scoring
        self.kind = "none"
        self.count = scoring.samples
        self.description: dict[str, Any] = {"kind": "none"}
        self.real, has_labels = _data_of(game, scoring.samples)
        if self.real is None:
            return
        is_image = self.real.ndim == 4 and self.real.shape[1] in (1, 3)
        self.kind = scoring.kind
        if self.kind == "auto":
            self.kind = "classifier" if is_image and has_labels else "none"
            self.kind = "distance" if self.real.ndim == 2 else self.kind
        elif self.kind != "none" and not is_image:
            raise LandscapeError(
                f"The {self.kind} scores need grey or RGB images; samples have shape "
                f"{tuple(self.real.shape[1:])}."
            )
        if self.kind == "none":
            self.count = PICTURE_COUNT if is_image else self.count
            return
        self.description = {
            "kind": self.kind,
            "real_samples": len(self.real),
            "generated_samples": self.count,
        }
        if is_image:
            self._extract = self._extractor(game, self.real, progress)
            self._real_features = self._extract(self.real).features

    def _extractor(self, game: Game, real: Tensor, progress: bool) -> Extractor:
        fewest = min(len(real), self.count)
        if fewest < RELIABLE_COUNT:
            warnings.warn(
                f"FID and KID will rest on {fewest:,} images. Below {RELIABLE_COUNT:,}, FID is far "
                "too high, and comparable only between runs with the same count.",
                stacklevel=3,
            )
        if self.kind == "inception":
            return inception_features(self.scoring.inception_weights, real, game.device)
        if self.kind == "dino":
            return dino_features(real, game.device)
        if game.source is None:
            raise LandscapeError("The classifier scores need labelled data. Use --score dino.")
        extract, self.description["accuracy"] = classifier_features(
            game.source, game.device, progress
        )
        return extract

    def __call__(self, fake: Tensor) -> dict[str, float]:
        if self.kind == "none" or self.real is None:
            return {}
        if self.kind != "distance":
            scores = self._image_scores(fake.float())
            return {f"{self.kind}_{name}": value for name, value in scores.items()}
        scores = {"distance": sliced_distance(fake.float(), self.real)}
        if self.scoring.mixture is not None:
            scores["modes"] = self.scoring.mixture.modes_covered(fake.float())
        return scores

    def _image_scores(self, fake: Tensor) -> dict[str, float]:
        from torch_fidelity import metric_fid, metric_isc, metric_kid, metric_prc  # slow to import

        (features, logits), real = self._extract(fake), self._real_features
        statistics = [metric_fid.fid_features_to_statistics(f) for f in (features, real)]
        fid = metric_fid.fid_statistics_to_metric(*statistics, verbose=False)
        if logits is None:
            found = metric_prc.prc_features_to_metric(features, real, verbose=False)
            return {
                "fid": fid[metric_fid.KEY_METRIC_FID],
                "precision": found[metric_prc.KEY_METRIC_PRECISION],
                "recall": found[metric_prc.KEY_METRIC_RECALL],
            }
        subset = min(KID_SUBSET_SIZE, len(features), len(real))
        kid = metric_kid.kid_features_to_metric(
            features, real, kid_subset_size=subset, kid_subsets=KID_SUBSETS, verbose=False
        )
        return {
            "is": metric_isc.isc_features_to_metric(logits)[metric_isc.KEY_METRIC_ISC_MEAN],
            "fid": fid[metric_fid.KEY_METRIC_FID],
            "kid": kid[metric_kid.KEY_METRIC_KID_MEAN],
        }


def _data_of(game: Game, count: int) -> tuple[Tensor | None, bool]:
    """Some real samples, and whether the data has labels."""
    if game.source is None:
        real = real_samples(game, count)
        return None if real is None else real.float(), False
    with private_randomness(0, game.device):
        _, (real, labels) = game.source.draw(count)
    return real.float().cpu(), labels is not None


def sliced_distance(first: Tensor, second: Tensor) -> float:
    """The Wasserstein-1 distance of two sets of points, averaged over directions."""
    from scipy.stats import wasserstein_distance  # slow to import

    dimensions = first.shape[1]
    directions = torch.randn(dimensions, SLICES, generator=torch.Generator().manual_seed(0))
    directions = directions / directions.norm(dim=0)
    if dimensions == 1:
        directions = directions[:, :1]
    shadows = zip((first @ directions).T.numpy(), (second @ directions).T.numpy(), strict=True)
    return float(sum(wasserstein_distance(a, b) for a, b in shadows) / directions.shape[1])
