"""SciPy's ARPACK, guarded against its silent failures, as a cross-check of the built-in solver."""

import inspect

import numpy as np
import torch
from scipy.sparse import linalg

from landscape.errors import LandscapeError
from landscape.linalg import dense
from landscape.linalg.eigenpairs import (
    CountedProducts,
    Eigenpairs,
    Request,
    length,
    random_unit_vector,
    rounding_error,
)
from landscape.linalg.operators import Operator
from landscape.memory import GIB, free_memory
from landscape.runtime import CPU

POWER_STEPS = 6  # enough to learn the operator's scale, and to catch one that is zero or NaN
# ARPACK never enters the null space, so an extreme of the real part is moved well away from zero.
# The shift is in units of the operator's scale.
SHIFTS = {"SR": -2.0, "LR": 2.0}
SYMMETRIC_ORDERS = {"SR": "SA", "LR": "LA"}


def _basis_size(k: int) -> int:
    return max(2 * k + 1, 20)


def require_room(size: int, k: int) -> None:
    """ARPACK holds two bases and the eigenvectors in double precision, under 32-bit indices."""
    needed = 8 * size * (2 * _basis_size(k) + k + 6)
    if size * _basis_size(k) >= 2**31 or needed > free_memory(CPU):
        raise LandscapeError(
            f"ARPACK cannot hold k={k} at {size:,} parameters, which takes {needed / GIB:.1f} GiB. "
            "Lower k, or use solver='krylov'."
        )


def solve(operator: Operator, request: Request) -> Eigenpairs:
    """The requested eigenvalues, without vectors. It may leave out copies of a repeated one."""
    if dense.is_tiny(operator.size, request.k) and operator.size < request.max_products:
        return dense.solve(operator, request)
    products = CountedProducts(operator)

    def multiply(vector: np.ndarray) -> np.ndarray:
        request.report(products.count, max(4 * request.k, 1.2 * products.count))
        tensor = torch.tensor(vector.ravel(), dtype=operator.dtype)
        return products(tensor).cpu().double().numpy()

    generator = torch.Generator().manual_seed(request.seed)
    start = random_unit_vector(operator.size, operator.dtype, generator)
    radius = _scale(products, start, min(POWER_STEPS, request.max_products))
    if radius == 0:
        zeros = np.zeros(request.k)
        return Eigenpairs(zeros, zeros, zeros, converged=True, products=products.count)

    shift = SHIFTS.get(request.which, 0.0)
    normalised = linalg.LinearOperator(
        (operator.size, operator.size),
        lambda x: multiply(x) / radius + shift * x.ravel(),
        dtype=float,
    )
    budget = request.max_products - products.count
    values, vectors = _run(normalised, operator.symmetric, request, start.double().numpy(), budget)

    found: list[complex] = []
    misfits: list[float] = []
    for value, vector in zip((values - shift) * radius, vectors.T, strict=True):
        norm = np.linalg.norm(vector)
        if norm == 0 or (value.imag != 0 and value in found):
            continue
        image = multiply(vector.real)
        if value.imag != 0:
            image = image + 1j * multiply(vector.imag)
        for member in {value, value.conjugate()}:  # ARPACK may cut a pair at k
            found.append(member)
            misfits.append(float(np.linalg.norm(image - value * vector) / norm))

    best = request.best(np.array(found))
    values, errors = np.array(found)[best], np.array(misfits)[best]
    radius = max(radius, np.abs(values).max(initial=0))
    residuals = errors / request.sizes(values, radius, operator.dtype)
    converged = len(values) >= request.k and request.accepts(residuals)
    errors = np.maximum(errors, rounding_error(operator.dtype) * radius)
    return Eigenpairs(values, residuals, errors, converged, products.count)


def _scale(products: CountedProducts, vector: torch.Tensor, steps: int) -> float:
    scale = 0.0
    for _ in range(steps):
        vector = products(vector)
        norm = length(vector)
        scale = max(scale, norm)
        vector = vector / (norm or 1)
    return scale


def _run(
    operator: linalg.LinearOperator,
    symmetric: bool,
    request: Request,
    start: np.ndarray,
    budget: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that converge within `budget` products, less those needed to test them."""
    basis = _basis_size(request.k)
    restarts = (budget - basis - request.k - 2) // (basis - request.k)
    if restarts < 1:
        return np.zeros(0), np.zeros((len(start), 0))
    method = linalg.eigsh if symmetric else linalg.eigs
    which = SYMMETRIC_ORDERS.get(request.which, "LM") if symmetric else request.which
    # ARPACK's tolerance is relative to the shifted value, which may be far larger than the value.
    tol = request.tol * (1e-4 if request.which in SHIFTS else 0.5)
    seeding = {"rng": request.seed} if "rng" in inspect.signature(method).parameters else {}
    try:
        return method(
            operator,
            request.k,
            which=which,
            v0=start,
            ncv=basis,
            maxiter=restarts,
            tol=tol,
            **seeding,
        )
    except linalg.ArpackNoConvergence as partial:
        return partial.eigenvalues, partial.eigenvectors
    except linalg.ArpackError as error:
        raise LandscapeError(f"{error} Use solver='krylov'.") from error
