"""How well the discriminator tells samples apart, now and after a little training of its own."""

from typing import NamedTuple

import numpy as np
import torch

from landscape.analysis.health.gradients import typical_size
from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.probe import evaluator_for
from landscape.autodiff.sandbox import Point
from landscape.game.game import Game

OWN_STEPS = 20
OWN_RATE = 0.02  # of a tensor's size for each step, which is Adam at 4e-4 on DCGAN's first weights
EPS = 1e-8
SMALLEST_TENSOR = 0.25  # of the player's typical weight. Biases start at zero.


class SampleScores(NamedTuple):
    """One score for each sample. Higher means more real, and `logistic` ones are log-odds."""

    real: np.ndarray
    fake: np.ndarray
    logistic: bool

    @property
    def gap(self) -> float:
        return float(self.real.mean() - self.fake.mean())

    @property
    def auc(self) -> float:
        return auc(self.real, self.fake)


def auc(higher: np.ndarray, lower: np.ndarray) -> float:
    """How often a score of the first kind beats one of the second. Ties count half."""
    ordered = np.sort(lower)
    beaten = np.searchsorted(ordered, higher, "left") + np.searchsorted(ordered, higher, "right")
    return float(beaten.mean() / (2 * len(lower)))


def measure_scores(game: Game, point: Point) -> SampleScores | None:
    with evaluator_for(game, point).opened(point) as evaluator:
        return _scores_of(evaluator, game)


def _scores_of(evaluator: Evaluator, game: Game) -> SampleScores | None:
    observed = [evaluator.observe(game.score, batch, n) for n, batch in enumerate(game.batches)]
    found = [scores for scores in observed if scores is not None]
    if not found:
        return None
    real = torch.cat([scores.real.mean(1) for scores in found])
    fake = torch.cat([scores.fake.mean(1) for scores in found])
    return SampleScores(real.double().cpu().numpy(), fake.double().cpu().numpy(), found[0].logistic)


def scores_after_own_steps(game: Game, point: Point) -> SampleScores | None:
    """Train a copy of the discriminator against the fixed generator, and score other batches."""
    assert game.roles is not None
    layout = game.layout(game.roles.discriminator)
    training, others = game.batches[::2], game.batches[1::2]
    test = game.on_batches(others) if others else game.redrawn(0)

    weights = {slot: point[slot].to(game.device, game.dtype, copy=True) for slot in layout}
    floor = SMALLEST_TENSOR * typical_size(layout.flatten(weights))
    rates = {slot: OWN_RATE * max(typical_size(tensor), floor) for slot, tensor in weights.items()}
    squares = {slot: torch.zeros_like(tensor) for slot, tensor in weights.items()}
    clip = game.clips.get(game.roles.discriminator)
    with evaluator_for(game, point).opened(point) as evaluator:
        for step in range(OWN_STEPS):  # Adam without momentum
            number = step % len(training)
            received = evaluator.gradients(training[number], number, layout)
            for slot, gradient in received.gradients.items():
                gradient = gradient.to_dense()
                squares[slot].lerp_(gradient.square(), 1 / (step + 1))
                weights[slot].addcdiv_(gradient, squares[slot].sqrt() + EPS, value=-rates[slot])
                if clip is not None:
                    weights[slot].clamp_(-clip, clip)
            evaluator.place(point | weights, evaluator.singular_vectors)
        return _scores_of(evaluator, test)
