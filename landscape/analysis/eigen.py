"""Putting a game's Jacobian to the solvers."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from landscape.autodiff.jacobian import Jacobian
from landscape.errors import LandscapeError
from landscape.game.game import Game
from landscape.linalg import arpack, krylov
from landscape.linalg.problem import Eigenpairs, Problem
from landscape.progress import progress_bar
from landscape.runtime import derive_seed, total_memory

DEFAULT_TOL = 5e-3
CHEAP = 10**6  # parameters × samples up to which the default goes on to nearly full precision


def is_cheap(operator: Jacobian) -> bool:
    return operator.shape[0] * operator.evaluator.game.samples <= CHEAP


@contextmanager
def posing(
    operator: Jacobian,
    k: int = 1,
    which: str = "LM",
    tol: float | None = None,
    max_products: int | None = None,
    label: str = "",
    stream: int = 0,
) -> Iterator[Problem]:
    """The eigenproblem of Jᵀ, whose product is a single backward pass, with a progress bar if it has a `label`."""
    game, size = operator.evaluator.game, operator.shape[0]
    precise = 1e-9 if game.dtype == torch.float64 else 1e-4
    basis = min(3 * k + 10, size) * size * game.dtype.itemsize
    with operator.evaluator.held(), progress_bar(label, bool(label), basis) as report:
        yield Problem(
            lambda rows: operator.apply(rows, transpose=True),
            size,
            min(k, size),
            which,
            operator.symmetric,
            tol or (precise if is_cheap(operator) else DEFAULT_TOL),
            max_products or max(30 * k, 600),
            game.dtype,
            game.device,
            derive_seed(game.seed, 3, stream),
            report=report,
        )


def find(operator: Jacobian, problem: Problem) -> Eigenpairs:
    return krylov.solve(problem, basis_capacity(operator.evaluator.game, problem.size, problem.k))


def basis_capacity(game: Game, size: int, k: int, solver: str = "krylov") -> int:
    """How many Krylov vectors to allow. Refuses a solve that would take over half of the device's memory."""
    fewest, useful = krylov.basis_sizes(k)
    vector, room = size * game.dtype.itemsize, total_memory(game.device) // 2
    needed = arpack.workspace(size, k) if solver == "arpack" else min(fewest + 1, size) * (vector + 16 * min(k, size))
    if needed > room:
        raise LandscapeError(
            f"k={k} eigenvalues of {size:,} parameters need {needed / 2**30:.1f} GiB for the solver, and it may use "
            f"{room / 2**30:.1f}, half of the device's memory. Lower k, or choose a player or some layers."
        )
    return max(fewest, min(useful, room // 4 // vector))
