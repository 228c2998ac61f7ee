"""Latent games (Gidel et al., 2020): each player turns noise into a mixed strategy."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.sandbox import point_of
from landscape.errors import LandscapeError, require_count
from landscape.game.game import Game
from landscape.game.gradients import Received, from_losses
from landscape.game.players import Slot
from landscape.loading.load import Loadable, load
from landscape.networks import mlp
from landscape.runtime import CPU, Device, private_randomness

Payoff = Callable[[Tensor, Tensor], Tensor | tuple[Tensor, Tensor]]

CHICKEN = ((6.0, 2.0), (7.0, 0.0))  # a driver's payoff for (swerve, straight) against the same two
CANDIDATES_AT_ONCE = 100  # each meets every one of the opponent's actions
LARGEST_GRID = 10**7


class LatentGame(Game):
    """A game in which the networks `first` and `second` each maximise an expected payoff.

    Args:
        payoff: Takes the two players' actions, which broadcast over their leading axes. It returns
            the first player's payoff in a zero-sum game, or a pair of payoffs.
        first: Turns noise into an action.
        second: The same for its opponent.
        latent: The length of a noise vector, which is standard normal.
        samples: How many of them each evaluation draws.
        shared: Give both networks the same noise, so that they can correlate. Otherwise all pairs
            of their independent samples meet.
        seed: As for `Game`.
        device: As for `Game`.
    """

    def __init__(
        self,
        payoff: Payoff,
        first: nn.Module,
        second: nn.Module,
        latent: int = 16,
        samples: int = 128,
        shared: bool = False,
        *,
        seed: int = 0,
        device: Device = None,
    ) -> None:
        require_count("`latent`", latent)
        require_count("`samples`", samples)
        self._set_players({"first": first, "second": second}, seed, device, "train", tf32=False)
        self.payoff = payoff
        self.networks = (first, second)
        self.arguments = {
            "payoff": payoff,
            "first": first,
            "second": second,
            "latent": latent,
            "samples": samples,
            "shared": shared,
            "seed": seed,
            "device": device,
        }

    def user_code(self) -> list[object]:
        return [*self.networks, self.payoff]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {name: self.arguments[name] for name in ("latent", "shared")}

    def _actions(self, count: int) -> tuple[Tensor, Tensor]:
        first, second = self.networks
        shape = (2, count, self.arguments["latent"])
        noise, other_noise = torch.randn(shape, dtype=self.dtype, device=self.device)
        return first(noise), second(noise if self.arguments["shared"] else other_noise)

    def _payoffs(self, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        payoffs = self.payoff(p, q)
        return (payoffs, -payoffs) if isinstance(payoffs, Tensor) else payoffs

    def gradients(self, batch: None, parameters: Mapping[Slot, Tensor]) -> Received:
        p, q = self._actions(self.arguments["samples"])
        if not self.arguments["shared"]:
            p, q = p[:, None], q[None]
        first, second = self._payoffs(p, q)
        return from_losses({"first": -first.mean(), "second": -second.mean()}, parameters)

    def actions(self, at: Loadable = None, count: int = 5000) -> tuple[Tensor, Tensor]:
        """`count` actions of each player at `at`, on the CPU. The noise is always the same."""
        with Evaluator(self).opened(point_of(self, load(self, at).weights)) as evaluator:
            p, q = evaluator.observe(lambda _: self._actions(count), None, 0)
        return p.cpu(), q.cpu()

    def exploitability(self, candidates: Tensor, at: Loadable = None, count: int = 5000) -> float:
        """Find what a player gains by switching to the best fixed action.

        Args:
            candidates: The actions to try, one in each row.
            at: Anything that `load` takes. None is the modules' present weights.
            count: How many actions of each player to average over.

        Returns:
            With independent noise, the mean of the two gains, which is zero at a Nash equilibrium.
            With shared noise, the larger gain or zero: the gap to a coarse correlated equilibrium.
        """
        p, q = self.actions(at, count)
        chunks = candidates.to(p)[:, None].split(CANDIDATES_AT_ONCE)
        best_first = max(self._payoffs(chunk, q[None])[0].mean(-1).max() for chunk in chunks)
        best_second = max(self._payoffs(p[None], chunk)[1].mean(-1).max() for chunk in chunks)
        first, second = self._payoffs(p, q)
        gains = float(best_first - first.mean()), float(best_second - second.mean())
        return max(0.0, *gains) if self.arguments["shared"] else sum(gains) / 2


latent_game = LatentGame


def _agents(actions: int, latent: int, width: int, seed: int) -> list[nn.Module]:
    with private_randomness(seed, CPU):
        return [mlp(latent, actions, width, depth=2).append(nn.Softmax(-1)) for _ in range(2)]


def blotto(
    sharpness: float = 50.0, fields: int = 3, seed: int = 0, device: Device = None
) -> LatentGame:
    """Build Colonel Blotto, in which each player splits a unit budget over some fields.

    Args:
        sharpness: Field k is won by σ(sharpness·(pₖ − qₖ)).
        fields: How many there are.
        seed: Fixes the networks' initial weights and the noise.
        device: As for `Game`.

    Returns:
        The game, with two untrained networks.
    """
    require_count("`fields`", fields, minimum=2)
    if not 0 < sharpness < torch.inf:
        raise LandscapeError(f"`sharpness` must be positive; it is {sharpness}.")

    def payoff(p: Tensor, q: Tensor) -> Tensor:
        return torch.sigmoid(sharpness * (p - q)).sum(-1) - fields / 2

    first, second = _agents(fields, latent=16, width=64, seed=seed)
    return LatentGame(payoff, first, second, seed=seed, device=device)


def chicken(shared: bool = True, seed: int = 0, device: Device = None) -> LatentGame:
    """Build Chicken, in which an action is the probabilities of swerving and of driving straight.

    Args:
        shared: Give both drivers the same noise, so that they can take turns.
        seed: Fixes the networks' initial weights and the noise.
        device: As for `Game`.

    Returns:
        The game, with two untrained networks.
    """

    def payoff(p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        table = p.new_tensor(CHICKEN)
        return (p @ table * q).sum(-1), (q @ table * p).sum(-1)

    first, second = _agents(2, latent=4, width=16, seed=seed)
    return LatentGame(payoff, first, second, 4, shared=shared, seed=seed, device=device)


def simplex_grid(actions: int, divisions: int = 60) -> Tensor:
    """List the points of the simplex whose entries are multiples of 1/divisions.

    Args:
        actions: The number of entries.
        divisions: With 1, the points are the corners.

    Returns:
        One point in each row.
    """
    if (divisions + 1) ** (actions - 1) > LARGEST_GRID:
        raise LandscapeError(
            f"A grid of {divisions} divisions in {actions} dimensions is too large; use fewer."
        )
    axes = [torch.arange(divisions + 1)] * (actions - 1)
    counts = torch.cartesian_prod(*axes).view(-1, actions - 1)
    counts = counts[counts.sum(1) <= divisions]
    return torch.cat([counts, divisions - counts.sum(1, keepdim=True)], dim=1) / divisions
