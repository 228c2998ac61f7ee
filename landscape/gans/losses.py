"""GAN losses, for both training and analysis. Scores are logits, one row for each sample."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import relu, softplus

from landscape.errors import LandscapeError, require_choice

GENERATOR = "generator"
DISCRIMINATOR = "discriminator"
PLAYERS = (GENERATOR, DISCRIMINATOR)

Critic = Callable[[Tensor], Tensor]
Terms = Callable[[Tensor, Tensor], Tensor]
USUAL_PENALTY = 10.0  # Gulrajani et al. (2017)


class Loss(NamedTuple):
    """Both players' terms as functions of the scores (real, fake), before averaging.

    Attributes:
        logistic: The scores are log-odds, so a final sigmoid belongs to the loss.
        relativistic: The generator's term needs the real scores too.
        smoothing: What lowering the real samples' target by one adds to the discriminator's term,
            as far as its gradient goes.
    """

    generator: Terms
    discriminator: Terms
    logistic: bool = False
    relativistic: bool = False
    smoothing: Callable[[Tensor], Tensor] | None = None


def _cross_entropy(real: Tensor, fake: Tensor) -> Tensor:
    return softplus(-real) + softplus(fake)


_WASSERSTEIN = Loss(lambda real, fake: -fake, lambda real, fake: fake - real)
LOSSES = {
    "nsgan": Loss(
        generator=lambda real, fake: softplus(-fake),
        discriminator=_cross_entropy,
        logistic=True,
        smoothing=lambda real: real,
    ),
    "minimax": Loss(
        generator=lambda real, fake: -softplus(fake),
        discriminator=_cross_entropy,
        logistic=True,
        smoothing=lambda real: real,
    ),
    "wgan": _WASSERSTEIN,
    "wgan-gp": _WASSERSTEIN,
    "hinge": Loss(
        generator=lambda real, fake: -fake,
        discriminator=lambda real, fake: relu(1 - real) + relu(1 + fake),
    ),
    "lsgan": Loss(
        generator=lambda real, fake: (fake - 1) ** 2 / 2,
        discriminator=lambda real, fake: ((real - 1) ** 2 + fake**2) / 2,
        smoothing=lambda real: real - 1,
    ),
    "rpgan": Loss(
        generator=lambda real, fake: softplus(real - fake),
        discriminator=lambda real, fake: softplus(fake - real),
        logistic=True,
        relativistic=True,
    ),
}


@dataclass(frozen=True)
class Objective:
    """A loss with its options, which `gan` describes."""

    loss: str = "nsgan"
    penalty: float | None = None
    penalty_at: Literal["between", "real"] = "between"
    r1: float = 0.0
    r2: float = 0.0
    smoothing: float = 0.0
    generator_scale: float = 1.0
    discriminator_scale: float = 1.0
    joint_batch: bool = False

    def __post_init__(self) -> None:
        require_choice("loss", self.loss, LOSSES)
        require_choice("penalty_at", self.penalty_at, ("between", "real"))
        if self.penalty is None:
            object.__setattr__(self, "penalty", USUAL_PENALTY if self.loss == "wgan-gp" else 0.0)
        for name in ("penalty", "r1", "r2", "smoothing", "generator_scale", "discriminator_scale"):
            value = getattr(self, name)
            if not 0 <= value < math.inf:
                raise LandscapeError(f"`{name}` must be finite and not negative; it is {value}.")
        if self.smoothing and (self.smoothing >= 1 or LOSSES[self.loss].smoothing is None):
            raise LandscapeError(
                "`smoothing` lowers the real samples' target from 1, so it must be below 1, and "
                f"the loss must be nsgan, minimax or lsgan; got {self.smoothing} for {self.loss}."
            )

    def __call__(
        self,
        critic: Critic,
        real: Tensor,
        fake: Tensor,
        mix: Tensor,
        players: Collection[str] = PLAYERS,
    ) -> dict[str, Tensor]:
        """These players' losses. `mix` places each penalty point between its fake and its real."""
        loss = LOSSES[self.loss]
        losses = {}
        real_scores = fake_scores = None
        if DISCRIMINATOR in players:
            total, real_scores, fake_scores = self._discriminator_loss(critic, real, fake, mix)
            losses[DISCRIMINATOR] = _scaled(total, self.discriminator_scale)
        if GENERATOR in players:
            # Both players share one pass over the fakes, unless the discriminator's held real ones.
            if fake_scores is None or real_scores is None or self.joint_batch:
                fake_scores = critic(fake)
                real_scores = critic(real) if loss.relativistic else fake_scores
            terms = loss.generator(real_scores, fake_scores)
            losses[GENERATOR] = _scaled(terms.mean(), self.generator_scale)
        return losses

    def scores(self, critic: Critic, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        """The scores of both kinds of sample, as the discriminator's loss sees them."""
        if not self.joint_batch:
            return critic(real), critic(fake)
        both = critic(torch.cat([real, fake]))
        return both[: len(real)], both[len(real) :]

    def _discriminator_loss(
        self, critic: Critic, real: Tensor, fake: Tensor, mix: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, and the real and fake scores."""
        loss = LOSSES[self.loss]
        has_penalty_on_real = bool(self.penalty) and self.penalty_at == "real"
        if self.r1 or has_penalty_on_real:
            real = _tracked(real)
        if self.r2:
            fake = _tracked(fake)
        real_scores, fake_scores = self.scores(critic, real, fake)
        total = loss.discriminator(real_scores, fake_scores).mean()
        if self.smoothing and loss.smoothing:
            total = total + self.smoothing * loss.smoothing(real_scores).mean()
        if self.r1:
            total = total + self.r1 / 2 * _squared_slope(real_scores, real).mean()
        if self.r2:
            total = total + self.r2 / 2 * _squared_slope(fake_scores, fake).mean()
        if self.penalty:
            if has_penalty_on_real:
                squared_slope = _squared_slope(real_scores, real)
            else:
                between = _tracked(torch.lerp(fake, real, mix.view(-1, *[1] * (real.ndim - 1))))
                squared_slope = _squared_slope(critic(between), between)
            total = total + self.penalty * (_root(squared_slope) - 1).square().mean()
        return total, real_scores, fake_scores


def _scaled(loss: Tensor, scale: float) -> Tensor:
    return loss if scale == 1 else scale * loss


def _tracked(points: Tensor) -> Tensor:
    return points if points.requires_grad else points.clone().requires_grad_()


def _squared_slope(scores: Tensor, points: Tensor) -> Tensor:
    (slope,) = torch.autograd.grad(scores.sum(), points, create_graph=True)
    return slope.square().reshape(len(points), -1).sum(1)


def _root(squares: Tensor) -> Tensor:
    """With a derivative of zero at zero, where a critic is flat and the plain root has none."""
    is_flat = squares == 0
    return squares.masked_fill(is_flat, 1).sqrt().masked_fill(is_flat, 0)
