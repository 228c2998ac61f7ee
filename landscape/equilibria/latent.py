"""Latent games (Gidel et al., 2020): each player is a network that turns noise into a mixed strategy."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from landscape.autodiff.sandbox import borrow
from landscape.errors import LandscapeError, require_count
from landscape.game.batches import convert
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.networks import mlp
from landscape.runtime import Device, private_randomness

Payoff = Callable[[Tensor, Tensor], Tensor | tuple[Tensor, Tensor]]
CHICKEN = ((6.0, 2.0), (7.0, 0.0))  # a driver's payoff for (swerve, straight) against (swerve, straight)


class LatentGame(Game):
    """The players `first` and `second` each maximise an expected payoff.

    Args:
        payoff: Takes the two players' actions, which broadcast over their leading axes. Returns the first
            player's payoff in a zero-sum game, or a pair of payoffs.
        latent, samples: Each evaluation draws `samples` standard normal vectors of this length.
        shared: Give both networks the same noise, so that they can correlate. Otherwise all pairs of
            their independent samples meet.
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
        arguments = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        require_count("`latent`", latent)
        require_count("`samples`", samples)
        super().__init__({"first": first, "second": second}, self._losses, seed=seed, device=device)
        self.arguments, self.payoff, self.networks = arguments, payoff, (first, second)

    def _actions(self, count: int) -> tuple[Tensor, Tensor]:
        noise = torch.randn(2, count, self.arguments["latent"], dtype=self.dtype, device=self.device)
        return self.networks[0](noise[0]), self.networks[1](noise[0 if self.arguments["shared"] else 1])

    def _losses(self, _: None) -> dict[str, Tensor]:
        p, q = self._actions(self.arguments["samples"])
        found = self.payoff(p, q) if self.arguments["shared"] else self.payoff(p[:, None], q[None])
        first, second = (found, -found) if isinstance(found, Tensor) else found
        return {"first": -first.mean(), "second": -second.mean()}

    def actions(self, at: Checkpoint | None = None, count: int = 5000) -> tuple[Tensor, Tensor]:
        """`count` actions of each player, on the CPU. The noise is the same at every checkpoint."""
        weights = (at or self.snapshot()).weights
        with borrow(self, self.dtype) as loan, torch.no_grad():
            loan.place({s: convert(weights[s.player][s.name], self.device, self.dtype) for s in self.slots})
            p, q = self._actions(count)
        return p.cpu(), q.cpu()

    def exploitability(self, candidates: Tensor, at: Checkpoint | None = None, count: int = 5000) -> float:
        """What a player gains, on average over the two, by switching to the best fixed action among `candidates`.

        With independent noise it is zero at a Nash equilibrium. With shared noise it is the gap to a coarse
        correlated equilibrium, and then the larger of the two gains is taken, or zero if neither gains.
        """
        p, q = self.actions(at, count)

        def mean(player: int, a: Tensor, b: Tensor) -> Tensor:
            found = self.payoff(a, b)
            return (found * (1 - 2 * player) if isinstance(found, Tensor) else found[player]).mean(-1)

        chunks = candidates.to(p)[:, None].split(100)
        best = [
            max(float(mean(0, c, q[None]).max()) for c in chunks),
            max(float(mean(1, p[None], c).max()) for c in chunks),
        ]
        gains = [best[player] - float(mean(player, p, q)) for player in (0, 1)]
        return max(0.0, *gains) if self.arguments["shared"] else sum(gains) / 2


latent_game = LatentGame


def _agents(actions: int, latent: int, width: int, seed: int) -> list[nn.Module]:
    with private_randomness(seed, torch.device("cpu")):
        return [mlp(latent, actions, width, depth=2).append(nn.Softmax(-1)) for _ in range(2)]


def blotto(sharpness: float = 50.0, fields: int = 3, seed: int = 0, device: Device = None) -> LatentGame:
    """Colonel Blotto: each player splits a unit budget over `fields`, and wins field k by σ(sharpness·(pₖ − qₖ))."""
    require_count("`fields`, less one,", fields - 1)
    if not 0 < sharpness < torch.inf:
        raise LandscapeError(f"`sharpness` must be positive; it is {sharpness}.")

    def payoff(p: Tensor, q: Tensor) -> Tensor:
        return torch.sigmoid(sharpness * (p - q)).sum(-1) - fields / 2

    first, second = _agents(fields, 16, 64, seed)
    return LatentGame(payoff, first, second, seed=seed, device=device)


def chicken(shared: bool = True, seed: int = 0, device: Device = None) -> LatentGame:
    """Chicken. An action is a pair of probabilities, of swerving and of driving straight."""

    def payoff(p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        table = p.new_tensor(CHICKEN)
        return (p @ table * q).sum(-1), (q @ table * p).sum(-1)

    first, second = _agents(2, 4, 16, seed)
    return LatentGame(payoff, first, second, 4, shared=shared, seed=seed, device=device)


def simplex_grid(actions: int, divisions: int = 60) -> Tensor:
    """The points of the simplex whose entries are multiples of 1/divisions; with 1, its corners."""
    if (divisions + 1) ** (actions - 1) > 10**7:
        raise LandscapeError(f"A grid of {divisions} divisions in {actions} dimensions is too large; use fewer.")
    counts = torch.cartesian_prod(*[torch.arange(divisions + 1)] * (actions - 1)).view(-1, actions - 1)
    counts = counts[counts.sum(1) <= divisions]
    return torch.cat([counts, divisions - counts.sum(1, keepdim=True)], dim=1) / divisions
