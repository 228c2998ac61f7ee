"""Two-player zero-sum games, and the small ones that people learn from."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from landscape.errors import LandscapeError, require_choice
from landscape.game.constraints import Bounds, Simplex
from landscape.game.game import Game
from landscape.runtime import Device


def minmax(
    f: Callable[[Any, Any], Tensor],
    x: Any,
    y: Any,
    bounds: Bounds = None,
    *,
    simplex: Simplex = False,
    device: Device = "cpu",
) -> Game:
    """The game in which the player `x` minimises f(x, y) and the player `y` maximises it.

    Args:
        x, y: The starting point: numbers, arrays or tensors, which are copied, or parameters or modules.
        bounds, simplex: As for `Game`.
    """
    players = {"x": _as_player(x), "y": _as_player(y)}
    if all(isinstance(p, Tensor) for p in players.values()) and players["x"].dtype != players["y"].dtype:
        players = {"x": _as_player(x, players["y"].dtype), "y": _as_player(y, players["x"].dtype)}

    def losses(_: None) -> dict[str, Tensor]:
        value = f(*players.values())
        return {"x": value, "y": -value}

    return Game(players, losses, bounds=bounds, simplex=simplex, device=device)


def _as_player(value: Any, dtype: torch.dtype = torch.float64) -> Any:
    if isinstance(value, nn.Module) or (isinstance(value, Tensor) and value.is_leaf and value.requires_grad):
        return value
    if isinstance(value, Tensor) and value.is_floating_point():
        return nn.Parameter(value.detach().clone())
    try:
        return nn.Parameter(torch.tensor(np.asarray(value, dtype=float), dtype=dtype))
    except (TypeError, ValueError):
        raise LandscapeError(f"A starting point is made of numbers, not {value!r}.") from None


def matrix_game(payoff: Any) -> Game:
    """The row player `x` pays xᵀ·payoff·y to the column player `y`. Both start from uneven mixed strategies."""
    matrix = _as_player(payoff).detach().double()
    if matrix.ndim != 2 or not matrix.numel() or not matrix.isfinite().all():
        raise LandscapeError(f"A payoff is a matrix of finite numbers; this one has shape {tuple(matrix.shape)}.")
    x, y = (torch.arange(1.0, count + 1, dtype=torch.float64) for count in matrix.shape)
    return minmax(lambda x, y: x @ matrix @ y, x / x.sum(), y.flip(0) / y.sum(), simplex=True)


def _two_players(losses: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]], generator: Any, critic: Any) -> Game:
    players = {"generator": _as_player(generator), "discriminator": _as_player(critic)}
    return Game(players, lambda _: dict(zip(players, losses(*players.values()), strict=True)), device="cpu")


def _dirac_gan(gamma: float = 0.0) -> Game:
    """Mescheder et al. (2018): data at 0, a generator at θ, D(x) = ψx, and R1 of weight γ."""
    return _two_players(lambda theta, psi: (softplus(-psi * theta), softplus(psi * theta) + gamma * psi**2 / 2), 1, 1)


def _linear_wgan() -> Game:
    """A linear generator and critic see only the means of the data and of the latent."""
    data, latent = torch.tensor([[1.0, -1.0], [0.6, 0.8]], dtype=torch.float64)
    return minmax(lambda weights, critic: critic @ (data - weights @ latent), np.eye(2), [0.5, 0.5])


def _example_one() -> Game:
    """Berard et al.'s stable point that is a saddle for the generator, at (1, 1, 0)."""

    def losses(theta: Tensor, phi: Tensor) -> tuple[Tensor, Tensor]:
        a, b = theta
        return (b - phi * a - 1) ** 2 - (a + phi * b - 1) ** 2 / 2, phi * (5 * a + 4 * b - 9)

    return _two_players(losses, [1.05, 0.95], 0.05)


NAMED: dict[str, Callable[..., Game]] = {
    "bilinear": lambda: minmax(lambda x, y: x * y, 1, 0.5),
    "saddle": lambda: minmax(lambda x, y: x**2 - y**2, 0.8, 0.6, (-1, 1)),
    "absolute": lambda: minmax(lambda x, y: x.abs() - y.abs(), 0.83, 0.57, (-1, 1)),
    "no-saddle": lambda: minmax(lambda x, y: (x - y) ** 2, 0.8, 0.3, (0, 1)),
    "matching-pennies": lambda: minmax(lambda x, y: (2 * x - 1) * (2 * y - 1), 0.8, 0.6, (0, 1)),
    "cubic": lambda: minmax(lambda x, y: -(2 * x * y**2 - x**2 - y), -0.5, -0.5, (-1, 1)),
    "dirac-gan": _dirac_gan,
    "linear-wgan": _linear_wgan,
    "example-1": _example_one,
    "rock-paper-scissors": lambda: matrix_game([[0, 1, -1], [-1, 0, 1], [1, -1, 0]]),
}


def named_game(name: str, **arguments: Any) -> Game:
    """One of the small games of docs/games.md. `dirac-gan` takes `gamma`, the weight of its R1 penalty."""
    require_choice("game", name, NAMED)
    for key, value in arguments.items():
        if (name, key) != ("dirac-gan", "gamma") or not isinstance(value, int | float):
            raise LandscapeError(
                f"{name} cannot take {key}={value!r}. Only dirac-gan has an argument, the number gamma."
            )
    return NAMED[name](**arguments)
