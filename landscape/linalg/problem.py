"""What the eigenvalue solvers share: the request, the order of eigenvalues and the meaning of a residual."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from landscape.errors import DivergenceError
from landscape.progress import Report

SCORES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "LM": np.abs,
    "LI": lambda values: np.abs(values.imag),
    "LR": lambda values: values.real,
    "SR": lambda values: -values.real,
}
LONG_SEARCH = 200  # products after which no further complex pair is expected


class Eigenpairs(NamedTuple):
    values: np.ndarray
    residuals: np.ndarray
    vectors: Tensor | None  # one unit row for each value, if asked for


@dataclass
class Problem:
    """The `k` best eigenvalues, by `which`, of the real operator that maps rows to `product(rows)`."""

    product: Callable[[Tensor], Tensor]
    size: int
    k: int
    which: str = "LM"
    symmetric: bool = False
    tol: float = 1e-6
    max_products: int = 1000
    dtype: torch.dtype = torch.float64
    device: torch.device | None = None
    seed: int = 0
    vectors: bool = False
    report: Report = lambda done, total: None
    products: int = 0
    exhausted: bool = False  # the search reached every distinct eigenvalue

    def __post_init__(self) -> None:
        self._random = torch.Generator().manual_seed(self.seed)

    def apply(self, rows: Tensor) -> Tensor:
        self.products += len(rows)
        result = self.product(rows)
        if not result.sum().mul(0).isfinite():
            raise DivergenceError("A product with the Jacobian is NaN or infinite: the field has no derivative here.")
        return result

    def random(self, size: int) -> Tensor:
        """A unit vector, the same on every device."""
        vector = torch.randn(size, generator=self._random, dtype=self.dtype)
        return (vector / vector.norm()).to(self.device)

    def best(self, values: np.ndarray, count: int | None = None) -> np.ndarray:
        """Indices of the best `count` values, in order, with one more where that completes a conjugate pair."""
        order = np.lexsort((-values.imag, -values.real, -np.abs(values), -SCORES[self.which](values)))
        upper = [index for index in order if values[index].imag >= 0]
        lower = [index for index in order if values[index].imag < 0]
        chosen: list[int] = []
        for index in upper:
            if len(chosen) >= (count or self.k):
                break
            chosen += [index, lower.pop(0)] if values[index].imag else [index]
        return np.array(chosen, dtype=int)

    def may_have_missed(self, values: np.ndarray) -> bool:
        """Large real eigenvalues converge first, and fill the places of complex ones that have yet to show."""
        padded = self.which == "LI" and not values.imag.all()
        return padded and not self.exhausted and self.products < LONG_SEARCH

    def relative(self, errors: np.ndarray, values: np.ndarray, radius: float) -> np.ndarray:
        """‖Ax − λx‖ over |λ|. Values too small for the precision to resolve are held to a share of the largest."""
        floor = min(1.0, max(1e-4, 100 * torch.finfo(self.dtype).eps / self.tol)) * radius
        return errors / np.maximum(np.maximum(np.abs(values), floor), np.finfo(float).tiny)


def length(vector: Tensor) -> float:
    """The norm in double precision, where squares of very small or large entries still fit."""
    return float(torch.linalg.vector_norm(vector, dtype=torch.float64))
