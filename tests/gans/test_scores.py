"""Scores of samples, against answers that are known."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import digits

import landscape as ls
from landscape.experiments.build import build_game
from landscape.experiments.settings import resolve
from landscape.gans.scores import Scorer, Scoring, sliced_distance

pytestmark = pytest.mark.filterwarnings("ignore:FID and KID")


@pytest.fixture
def images():
    np.savez("digits.npz", *digits(120))
    return {
        "data": "digits.npz",
        "width": 2,
        "batch_size": 8,
        "tail": 0,
        "checkpoint_every": 1000,
        "score_samples": 40,
    }


def test_the_distance_of_a_shift_is_its_length():
    points = torch.randn(100, 1)
    assert sliced_distance(points, points + 0.5) == pytest.approx(0.5)


def test_inception_scores_with_random_weights(images, monkeypatch):
    from torch_fidelity import feature_extractor_inceptionv3 as inception

    with monkeypatch.context() as patch:
        patch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: {})
        patch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        torch.save(
            inception.FeatureExtractorInceptionV3("random", ["2048"]).state_dict(), "inception.pth"
        )
    least_side = 75
    monkeypatch.setattr(inception.FeatureExtractorInceptionV3, "INPUT_IMAGE_SIZE", least_side)
    settings = resolve(
        {"dataset": "mnist", **images, "score": "inception", "inception_weights": "inception.pth"}
    )
    scorer = Scorer(build_game(settings), settings.scoring(), progress=False)
    fake = 0.5 * scorer.real
    ours, theirs = (scorer._extract(batch).features.double() for batch in (fake, scorer.real))
    assert scorer(fake)["inception_fid"] == pytest.approx(frechet_distance(ours, theirs), rel=1e-3)
    assert scorer(fake)["inception_fid"] > 100 * abs(scorer(scorer.real)["inception_fid"])


def frechet_distance(first, second):
    """The trace of (Σ₁Σ₂)^½ is the nuclear norm of the product of the centred samples."""
    means = [points.mean(0) for points in (first, second)]
    a, b = ((points - points.mean(0)) / (len(points) - 1) ** 0.5 for points in (first, second))
    spreads = a.square().sum() + b.square().sum() - 2 * torch.linalg.matrix_norm(a @ b.T, "nuc")
    return float((means[0] - means[1]).square().sum() + spreads)


def test_dino_sees_a_missing_class_in_the_recall_and_junk_in_the_precision():
    stripes = (torch.arange(32) // 4 % 2).float().expand(12, 3, 32, 32)
    discs = (torch.hypot(*torch.meshgrid(2 * [torch.arange(32.0) - 16], indexing="ij")) < 9).float()
    noise = 0.1 * torch.rand(12, 3, 32, 32)
    stripes, discs = 0.9 * stripes + noise, 0.9 * discs + noise
    networks = ls.networks.DCGANGenerator(3, 2, 2), ls.networks.DCGANDiscriminator(3, 2)
    game = ls.gan(*networks, torch.cat([stripes, discs]), latent=2)
    scorer = Scorer(game, Scoring("dino", samples=24), progress=False)

    one_class = scorer(stripes)
    half_junk = scorer(torch.cat([stripes[:6], discs[:6], torch.rand(12, 3, 32, 32)]))
    assert (one_class["dino_precision"], one_class["dino_recall"]) == (1, 0.5)
    assert half_junk["dino_precision"] == 0.5
    assert half_junk["dino_recall"] > 0.8
    assert min(one_class["dino_fid"], half_junk["dino_fid"]) > 100


def test_missing_inception_weights_stop_before_a_run_exists(images, monkeypatch):
    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(
        "torch_fidelity.feature_extractor_inceptionv3.load_state_dict_from_url", offline
    )
    with pytest.raises(ls.LandscapeError, match=r"Could not download.*--inception-weights"):
        ls.train("cifar10", "run", score="inception", **images)
    assert not Path("run").exists()
