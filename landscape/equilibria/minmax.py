"""Two-player zero-sum games, and the small ones that people learn from."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import softplus

from landscape.errors import LandscapeError, require_choice
from landscape.game.constraints import Bounds, Simplex
from landscape.game.game import Game
from landscape.runtime import Device

Start = ArrayLike | Tensor | nn.Module


def minmax(
    f: Callable[[Any, Any], Tensor],
    x: Start,
    y: Start,
    bounds: Bounds = None,
    *,
    simplex: Simplex = False,
    device: Device = "cpu",
) -> Game:
    """Build the game in which the player `x` minimises f(x, y) and the player `y` maximises it.

    Args:
        f: Takes the two players and returns a scalar.
        x: Where it starts: a number, array or tensor, which is copied, or a parameter or module.
        y: The same for its opponent.
        bounds: As for `Game`.
        simplex: As for `Game`.
        device: As for `Game`, but by default the CPU.

    Returns:
        The game.

    Examples:
        >>> ls.field(ls.minmax(lambda x, y: x * y, 1.0, 0.5)).tolist()
        [0.5, -1.0]
    """
    given = [value for value in (x, y) if isinstance(value, Tensor) and value.is_floating_point()]
    dtype = given[0].dtype if given else torch.float64
    players = {"x": _as_player(x, dtype), "y": _as_player(y, dtype)}

    def losses(_: None) -> dict[str, Tensor]:
        value = f(players["x"], players["y"])
        return {"x": value, "y": -value}

    return Game(players, losses, bounds=bounds, simplex=simplex, device=device)


def _as_player(value: Start, dtype: torch.dtype = torch.float64) -> Any:
    if isinstance(value, nn.Module):
        return value
    if isinstance(value, Tensor) and value.is_floating_point():
        is_parameter = value.is_leaf and value.requires_grad
        return value if is_parameter else nn.Parameter(value.detach().clone())
    try:
        return nn.Parameter(torch.tensor(np.asarray(value, dtype=float), dtype=dtype))
    except (TypeError, ValueError):
        raise LandscapeError(f"A starting point is made of numbers, not {value!r}.") from None


def matrix_game(payoff: ArrayLike) -> Game:
    """Build the game in which the row player `x` pays xᵀ·payoff·y to the column player `y`.

    Args:
        payoff: A matrix of finite numbers.

    Returns:
        The game. Both players start from uneven mixed strategies.
    """
    matrix = _as_player(payoff).detach().double()
    if matrix.ndim != 2 or not matrix.numel() or not matrix.isfinite().all():
        raise LandscapeError(
            f"A payoff is a matrix of finite numbers; this one has shape {tuple(matrix.shape)}."
        )
    rows, columns = (torch.arange(1.0, count + 1, dtype=torch.float64) for count in matrix.shape)
    x, y = rows / rows.sum(), columns.flip(0) / columns.sum()
    return minmax(lambda x, y: x @ matrix @ y, x, y, simplex=True)


def _dirac_gan(gamma: float = 0.0) -> Game:
    """Mescheder et al. (2018): data at 0, a generator at θ, D(x) = ψx, and R1 of weight γ."""
    theta, psi = _as_player(1), _as_player(1)

    def losses(_: None) -> dict[str, Tensor]:
        return {
            "generator": softplus(-psi * theta),
            "discriminator": softplus(psi * theta) + gamma * psi**2 / 2,
        }

    return Game({"generator": theta, "discriminator": psi}, losses, device="cpu")


def _linear_wgan() -> Game:
    """A linear generator and critic see only the means of the data and of the latent."""
    data, latent = torch.tensor([[1.0, -1.0], [0.6, 0.8]], dtype=torch.float64)
    return minmax(lambda weights, critic: critic @ (data - weights @ latent), np.eye(2), [0.5, 0.5])


def _example_one() -> Game:
    """Berard et al.'s stable point that is a saddle for the generator, at (1, 1, 0)."""
    theta, phi = _as_player([1.05, 0.95]), _as_player(0.05)

    def losses(_: None) -> dict[str, Tensor]:
        a, b = theta
        return {
            "generator": (b - phi * a - 1) ** 2 - (a + phi * b - 1) ** 2 / 2,
            "discriminator": phi * (5 * a + 4 * b - 9),
        }

    return Game({"generator": theta, "discriminator": phi}, losses, device="cpu")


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


def named_game(name: str, **arguments: float) -> Game:
    """Build one of the small games with a known answer.

    Args:
        name: `bilinear`, `saddle`, `absolute`, `no-saddle`, `matching-pennies`, `cubic`,
            `dirac-gan`, `linear-wgan`, `example-1` or `rock-paper-scissors`.
        **arguments: `dirac-gan` takes `gamma`, the weight of its R1 penalty.

    Returns:
        The game, in float64 on the CPU.
    """
    require_choice("game", name, NAMED)
    for key, value in arguments.items():
        if (name, key) != ("dirac-gan", "gamma") or not isinstance(value, int | float):
            raise LandscapeError(
                f"{name} cannot take {key}={value!r}. Only dirac-gan has an argument, the number "
                "gamma."
            )
    return NAMED[name](**arguments)
