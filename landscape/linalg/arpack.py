"""SciPy's ARPACK, guarded against its silent failures. It is the cross-check for the built-in solver."""

import inspect

import numpy as np
import torch
from scipy.sparse import linalg

from landscape.errors import LandscapeError
from landscape.linalg.problem import Eigenpairs, Problem, length


def workspace(size: int, k: int) -> int:
    """Bytes at ARPACK's peak, about five doubles for each entry of its eigenvectors."""
    if size * _basis(k) >= 2**31:
        raise LandscapeError(f"ARPACK's 32-bit indices cannot hold k={k} at {size:,} parameters. Use solver='krylov'.")
    return 8 * size * (_basis(k) * 2 + k + 6)


def _basis(k: int) -> int:
    return max(2 * k + 1, 20)


def solve(problem: Problem) -> Eigenpairs:
    def product(vector: np.ndarray) -> np.ndarray:
        problem.report(problem.products, max(4 * problem.k, 1.2 * problem.products))
        row = torch.tensor(vector.reshape(1, -1), dtype=problem.dtype, device=problem.device)
        return problem.apply(row)[0].cpu().double().numpy()

    start = problem.random(problem.size)
    probe, radius = start, 0.0
    for _ in range(min(6, problem.max_products)):  # power steps give the scale, and catch zero and NaN operators
        probe = problem.apply(probe[None])[0]
        radius = max(radius, size := length(probe))
        probe = probe / (size or 1)
    if radius == 0:
        units = torch.eye(problem.k, problem.size, device=problem.device) if problem.vectors else None
        return Eigenpairs(np.zeros(problem.k, float if problem.symmetric else complex), np.zeros(problem.k), units)
    # ARPACK never enters the null space, so an extreme of the real part is moved well away from zero.
    shift = {"SR": -2.0, "LR": 2.0}.get(problem.which, 0.0)
    operator = linalg.LinearOperator(
        (problem.size,) * 2, lambda x: product(x) / radius + shift * x.ravel(), dtype=float
    )
    method = linalg.eigsh if problem.symmetric else linalg.eigs
    basis = _basis(problem.k)
    restarts = (problem.max_products - problem.products - basis - problem.k - 2) // (basis - problem.k)
    try:
        if restarts < 1:
            return Eigenpairs(np.zeros(0, complex), np.zeros(0), None)
        values, vectors = method(
            operator,
            problem.k,
            which={"SR": "SA", "LR": "LA"}.get(problem.which, "LM") if problem.symmetric else problem.which,
            v0=start.cpu().double().numpy(),
            ncv=basis,
            maxiter=restarts,
            tol=problem.tol * (1e-4 if shift else 0.5),
            **({"rng": problem.seed} if "rng" in inspect.signature(method).parameters else {}),
        )
    except linalg.ArpackNoConvergence as partial:
        values, vectors = partial.eigenvalues, partial.eigenvectors
    except linalg.ArpackError as error:
        raise LandscapeError(f"{error} Use solver='krylov'.") from error
    pairs = []
    for index, value in enumerate((values - shift) * radius):
        vector, partner = vectors[:, index], np.any(values == values[index].conjugate())
        if (value.imag < 0 and partner) or not (size := float(np.linalg.norm(vector))):
            continue
        vector = vector / size
        image = product(vector.real) + (1j * product(vector.imag) if vector.imag.any() else 0)
        error_size = np.linalg.norm(image - value * vector)
        pairs += [(value, error_size, vector), (value.conjugate(), error_size, vector.conj())][: 2 if value.imag else 1]
    best = [pairs[index] for index in problem.best(np.array([pair[0] for pair in pairs]))]
    values, errors, rows = (np.array([pair[column] for pair in best]) for column in range(3))
    residuals = problem.relative(errors, values, max(radius, np.abs(values).max(initial=0)))
    return Eigenpairs(values, residuals, torch.from_numpy(rows).to(problem.device) if problem.vectors else None)
