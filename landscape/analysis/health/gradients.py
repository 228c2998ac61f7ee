"""How large each player's gradient is, and how much of it is signal."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from landscape.autodiff.probe import evaluator_for
from landscape.autodiff.sandbox import Point
from landscape.autodiff.sums import BatchSum, table_of_batches
from landscape.game.batches import Batch
from landscape.game.game import Game
from landscape.linalg.eigenpairs import length

NUDGE = 0.01  # of a tensor's size. It leaves a saturated layer saturated, and leaves any minimum.


class GradientSize(NamedTuple):
    """One player's gradient, as training gets it.

    Attributes:
        loss: NaN for a game that has only gradients.
        norm: Of the gradient on the whole sample.
        per_batch: Of one batch's gradient, as a root mean square.
        noise: How far one batch's gradient lies from the mean, likewise. It is NaN with one batch.
        signal: The norm that unlimited data would give.
    """

    loss: float
    norm: float
    per_batch: float
    noise: float
    signal: float


class Gradients(NamedTuple):
    field: Tensor
    players: dict[str, GradientSize]


def measure_gradients(game: Game, point: Point) -> Gradients:
    layout = game.layout()
    total = BatchSum(layout)
    weights = game.batch_weights

    with evaluator_for(game, point).opened(point) as evaluator:

        def losses_and_squares(batch: Batch, number: int) -> Tensor:
            batch = evaluator.begin(batch, number)
            with evaluator.running():
                received = game.gradients_as_trained(batch, evaluator.parameters(layout))
            total.add(received.gradients, weights[number])
            squares = dict.fromkeys(layout.players, 0.0)
            for slot, gradient in received.gradients.items():
                squares[slot.player] += length(gradient.to_dense()) ** 2
            losses = [float(received.losses.get(player, math.nan)) for player in layout.players]
            return torch.tensor([losses, list(squares.values())], dtype=torch.float64)

        table = table_of_batches(game, (2, len(layout.players)), losses_and_squares)

    field = total.vector()
    with np.errstate(invalid="ignore"):  # a run that blew up has infinities of both signs
        losses, mean_squares = np.tensordot(weights, table, axes=1).tolist()
    players = {}
    for player, loss, mean_square in zip(layout.players, losses, mean_squares, strict=True):
        norm = length(field[layout.blocks[player]])
        players[player] = _split_off_noise(loss, norm, mean_square, float(weights @ weights))
    return Gradients(field, players)


def _split_off_noise(loss: float, norm: float, mean_square: float, kept: float) -> GradientSize:
    """`kept` is the share of one batch's variance that stays in the mean: 1/n for n equal ones."""
    if kept > 1 - 1e-9:
        return GradientSize(loss, norm, norm, math.nan, norm)
    variance = max(mean_square - norm * norm, 0.0) / (1 - kept)
    signal = math.sqrt(max(norm * norm - kept * variance, 0.0))
    return GradientSize(loss, norm, math.sqrt(mean_square), math.sqrt(variance), signal)


def typical_size(tensor: Tensor) -> float:
    """The root mean square of its entries."""
    return length(tensor) / math.sqrt(max(tensor.numel(), 1))


def nudged(game: Game, point: Point) -> Point:
    """A random point nearby. In a GAN, a layer of zeros is switched off, and stays so."""
    generator = torch.Generator().manual_seed(game.seed)
    moved = dict(point)
    for slot, tensor in point.items():
        if slot.trained:
            noise = torch.randn(tensor.shape, generator=generator).to(tensor)
            size = typical_size(tensor)
            if game.roles is None or tensor.numel() == 1:
                size = max(size, 1.0)  # a small game's equilibrium often lies at zero
            moved[slot] = tensor + NUDGE * size * noise
    return moved
