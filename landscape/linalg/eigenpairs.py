"""What the eigenvalue solvers share: the request, the answer, and the meaning of an error."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from landscape.errors import DivergenceError
from landscape.linalg.operators import Operator
from landscape.progress import Report, unreported

# ARPACK's names for the orders. The best eigenvalue has the highest score.
SCORES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "LM": np.abs,
    "LI": lambda values: np.abs(values.imag),
    "LR": lambda values: values.real,
    "SR": lambda values: -values.real,
}

# A product passes through many layers, and carries up to about this many roundings.
ROUNDINGS = 100
# An eigenvalue below this share of the largest is resolved against that share, not against itself.
SMALLEST_RESOLVED = 1e-4


def rounding_error(dtype: torch.dtype) -> float:
    """The relative error that the precision alone puts into a product or a gradient."""
    return ROUNDINGS * torch.finfo(dtype).eps


@dataclass(frozen=True)
class Request:
    """The `k` best eigenvalues by the order `which`, each to the relative error `tol`.

    Attributes:
        enough: An answer that is only within this larger error still counts as converged.
        search_for_missed: Make sure that no copy of a repeated eigenvalue is left out.
    """

    k: int
    which: str = "LM"
    tol: float = 1e-6
    max_products: int = 1000
    seed: int = 0
    vectors: bool = False
    enough: float = 0.0
    search_for_missed: bool = True
    report: Report = field(default=unreported, compare=False)

    def accepts(self, relative_errors: np.ndarray) -> bool:
        return bool(np.all(relative_errors <= max(self.tol, self.enough)))

    def best(self, values: np.ndarray, count: int | None = None) -> np.ndarray:
        """The indices of the best values, in order, with one more if that completes a pair."""
        scores = SCORES[self.which](values)
        order = np.lexsort((-values.imag, -values.real, -np.abs(values), -scores))
        upper = [index for index in order if values[index].imag >= 0]
        lower = [index for index in order if values[index].imag < 0]
        chosen: list[int] = []
        for index in upper:
            if len(chosen) >= (count or self.k):
                break
            chosen.append(index)
            if values[index].imag > 0:
                chosen.append(lower.pop(0))
        return np.array(chosen, dtype=int)

    def sizes(self, values: np.ndarray, radius: float, dtype: torch.dtype) -> np.ndarray:
        """What errors are measured against: |λ|, or a floor that the precision sets."""
        share = min(1.0, max(SMALLEST_RESOLVED, rounding_error(dtype) / self.tol))
        return np.maximum(np.abs(values), max(share * radius, np.finfo(float).tiny))


@dataclass(frozen=True)
class Eigenpairs:
    """A solver's answer, best first, with conjugate pairs whole and the upper one in front.

    Attributes:
        residuals: ‖Ax − λx‖/|λ| for each value and its unit vector x.
        errors: How far each value may lie from a true eigenvalue.
        converged: Whether every error is within the tolerance, and no better value was missed.
        vectors: A real row for each value. The rows of a pair are the real and the imaginary part
            of the upper value's vector.
    """

    values: np.ndarray
    residuals: np.ndarray
    errors: np.ndarray
    converged: bool
    products: int
    vectors: Tensor | None = None


class CountedProducts:
    """An operator's products, counted, with a clear error for one that is not finite."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.count = 0

    def __call__(self, vector: Tensor) -> Tensor:
        return self.of_rows(vector[None])[0]

    def of_rows(self, rows: Tensor) -> Tensor:
        self.count += len(rows)
        products = self.operator.multiply(rows.to(self.operator.device))
        if not products.sum().mul(0).isfinite():
            raise DivergenceError(
                "A product with the Jacobian is NaN or infinite: the field has no derivative here."
            )
        return products


def real_rows(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Eigenvectors in columns, as the real rows of `Eigenpairs.vectors`."""
    is_lower = values.imag < 0
    return np.where(is_lower, -columns.imag, columns.real).T


def perturbation_bound(condition: np.ndarray, change: np.ndarray, radius: float) -> np.ndarray:
    """How far eigenvalues can move when the matrix moves by `change`.

    To first order that is the condition number times the change. At a double eigenvalue the
    condition number is infinite, and the move is the square root (Golub and Van Loan, §7.2).
    """
    square_root = np.maximum(np.sqrt(change * radius), change)
    return np.fmin(condition * change, square_root)


def length(vector: Tensor) -> float:
    """The norm in double precision, where the squares of very small or large entries still fit."""
    pieces = vector.detach().reshape(-1).split(2**18)  # the copy of each piece fits in the cache
    norms = torch.stack([torch.linalg.vector_norm(p, dtype=torch.float64) for p in pieces])
    return float(norms.norm())


def random_unit_vector(size: int, dtype: torch.dtype, generator: torch.Generator) -> Tensor:
    """Drawn on the CPU, so that it is the same for every device."""
    vector = torch.randn(size, generator=generator, dtype=dtype)
    return vector.div_(length(vector))
