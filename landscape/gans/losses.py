"""GAN losses, written once for training and analysis. Scores are logits, one row per sample."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import relu, softplus

from landscape.errors import LandscapeError, require_choice

GENERATOR, DISCRIMINATOR = PLAYERS = ("generator", "discriminator")
Critic = Callable[[Tensor], Tensor]


class Loss(NamedTuple):
    """Both players' terms as functions of the scores (real, fake), before averaging."""

    generator: Callable[..., Tensor]
    discriminator: Callable[[Tensor, Tensor], Tensor]
    logistic: bool = False  # the scores are log-odds, so a final sigmoid belongs to the loss
    relativistic: bool = False  # the generator's term needs the real scores too


def _cross_entropy(real: Tensor, fake: Tensor) -> Tensor:
    return softplus(-real) + softplus(fake)


_WASSERSTEIN = Loss(lambda real, fake: -fake, lambda real, fake: fake - real)
LOSSES = {
    "nsgan": Loss(lambda real, fake: softplus(-fake), _cross_entropy, logistic=True),
    "minimax": Loss(lambda real, fake: -softplus(fake), _cross_entropy, logistic=True),
    "wgan": _WASSERSTEIN,
    "wgan-gp": _WASSERSTEIN,
    "hinge": Loss(lambda real, fake: -fake, lambda real, fake: relu(1 - real) + relu(1 + fake)),
    "lsgan": Loss(lambda real, fake: (fake - 1) ** 2 / 2, lambda real, fake: ((real - 1) ** 2 + fake**2) / 2),
    "rpgan": Loss(
        lambda real, fake: softplus(real - fake),
        lambda real, fake: softplus(fake - real),
        logistic=True,
        relativistic=True,
    ),
}


@dataclass(frozen=True)
class Objective:
    """A loss with the discriminator's penalties: penalty·E(‖∇D‖ − 1)² + (r1·E‖∇D(real)‖² + r2·E‖∇D(fake)‖²)/2."""

    loss: str = "nsgan"
    penalty: float | None = None
    penalty_at: Literal["between", "real"] = "between"
    r1: float = 0.0
    r2: float = 0.0

    def __post_init__(self) -> None:
        require_choice("loss", self.loss, LOSSES)
        require_choice("penalty_at", self.penalty_at, ("between", "real"))
        if self.penalty is None:
            object.__setattr__(self, "penalty", 10.0 if self.loss == "wgan-gp" else 0.0)
        for name in ("penalty", "r1", "r2"):
            if not 0 <= getattr(self, name) < math.inf:
                raise LandscapeError(f"`{name}` must be finite and not negative; it is {getattr(self, name)}.")

    def __call__(
        self, critic: Critic, real: Tensor, fake: Tensor, mix: Tensor, wanted: Collection[str] = PLAYERS
    ) -> dict[str, Tensor]:
        """The `wanted` players' losses, from one pass over the fakes. `mix` has one weight per sample."""
        loss, judging = LOSSES[self.loss], DISCRIMINATOR in wanted
        penalty_on_real = bool(self.penalty) and self.penalty_at == "real"
        real = _tracked(real) if judging and (self.r1 or penalty_on_real) else real
        fake = _tracked(fake) if judging and self.r2 else fake
        if not judging:
            return {GENERATOR: loss.generator(critic(real) if loss.relativistic else None, critic(fake)).mean()}
        real_scores, fake_scores = critic(real), critic(fake)
        total = loss.discriminator(real_scores, fake_scores).mean()
        if self.r1:
            total = total + self.r1 / 2 * _squared_slope(real_scores, real).mean()
        if self.r2:
            total = total + self.r2 / 2 * _squared_slope(fake_scores, fake).mean()
        if self.penalty:
            points = real if penalty_on_real else _tracked(torch.lerp(fake, real, mix.view(-1, *[1] * (real.ndim - 1))))
            squared = _squared_slope(real_scores if penalty_on_real else critic(points), points)
            steep = squared > 0  # the root has no derivative where a critic is flat
            slope = torch.where(steep, squared, 1).sqrt() * steep
            total = total + self.penalty * (slope - 1).square().mean()
        return {GENERATOR: loss.generator(real_scores, fake_scores).mean(), DISCRIMINATOR: total}


def _tracked(points: Tensor) -> Tensor:
    return points if points.requires_grad else points.clone().requires_grad_()


def _squared_slope(scores: Tensor, points: Tensor) -> Tensor:
    (slope,) = torch.autograd.grad(scores.sum(), points, create_graph=True)
    return slope.square().reshape(len(points), -1).sum(1)
