"""The leading eigenvalues of the game's Jacobian, or of one player's Hessian."""

from dataclasses import replace

import numpy as np

from landscape.analysis.eigen import DEFAULT_TOL, basis_capacity, find, posing
from landscape.analysis.store import Store
from landscape.autodiff.evaluator import point_of
from landscape.autodiff.jacobian import jacobian
from landscape.errors import LandscapeError, require_choice, require_count
from landscape.files import PathLike
from landscape.game.game import Game, Layers
from landscape.linalg import arpack, krylov
from landscape.linalg.problem import SCORES
from landscape.loading.load import Loadable, load
from landscape.results.spectrum import Spectrum

DEFAULT_K = 20


def spectrum(
    game: Game,
    at: Loadable = None,
    k: int | None = None,
    player: str | None = None,
    which: str = "LM",
    *,
    layers: Layers = None,
    tol: float | None = None,
    max_products: int | None = None,
    solver: str = "krylov",
    cache: float | None = None,
    check: bool = True,
    store: PathLike | None = None,
    progress: bool = True,
) -> Spectrum:
    """The top `k` eigenvalues of J at `at`, best first; one more if that completes a conjugate pair.

    Args:
        k: `None` means 20, or all of a smaller game's.
        player: Take this player's Hessian, the diagonal block of J, instead.
        which: By largest modulus (`"LM"`), largest imaginary part (`"LI"`), or largest or smallest
            real part (`"LR"`, `"SR"`).
        tol: The relative residual ‖Jx − λx‖/|λ| that counts as converged; by default 0.005.
        max_products: Give up after this many products, by default 30·k and at least 600.
        solver: `"krylov"`, or `"arpack"` as a cross-check.
        layers, cache, check: As for `jacobian`.
        store: A folder that keeps the result, for later calls with the same weights, sample and settings.
    """
    which = {"LA": "LR", "SA": "SR"}.get(which, which)
    require_choice("which", which, SCORES)
    require_choice("solver", solver, ("krylov", "arpack"))
    if which == "LI" and player is not None:
        raise LandscapeError("A player's Hessian has real eigenvalues, so which='LI' applies to the whole game only.")
    if tol is not None and not 0 < tol < 1:
        raise LandscapeError(f"`tol` must lie between 0 and 1; it is {tol}.")
    size = game.size(game.select(player, layers))
    k = min(DEFAULT_K, size) if k is None else k
    require_count("k", k)
    if k > size:
        raise LandscapeError(f"k={k} is too large: there are only {size} parameters, and as many eigenvalues.")
    require_count("`max_products`", 1 if max_products is None else max_products)
    solver = "krylov" if krylov.is_tiny(size, k) else solver
    basis_capacity(game, size, k, solver)
    checkpoint = load(game, at)
    job = {"slots": game.select(player, layers), "player": player, "k": k, "which": which, "tol": tol, "check": check}
    kept = Store(store, game, [point_of(game, checkpoint)], job | {"max_products": max_products, "solver": solver})
    names = {"at": checkpoint.source, "step": checkpoint.step}
    if (result := kept.get()) is not None:
        return replace(result, settings={**result.settings, **names})
    operator = jacobian(game, checkpoint, player, layers=layers, cache=cache, check=check)
    with posing(operator, k, which, tol, max_products, label=f"{player or 'game'} spectrum" * progress) as problem:
        values, residuals, _ = arpack.solve(problem) if solver == "arpack" else find(operator, problem)
    tol = tol or DEFAULT_TOL
    settings = {"k": int(k), "layers": layers, "tol": tol, "solver": solver}
    result = Spectrum(
        eigenvalues=values if player is not None else values.astype(complex),
        residuals=residuals,
        converged=len(values) >= k and bool(np.all(residuals <= tol)) and not problem.may_have_missed(values),
        products=problem.products,
        player=player,
        which=which,
        size=size,
        settings=game.settings() | names | settings,
    )
    kept.put(result)
    return result
