"""The one thing that the solvers see, a real square operator, and the forms derived from it."""

from typing import Protocol

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator
from torch import Tensor


class Operator(Protocol):
    """A real square matrix A that is known only through its products."""

    size: int
    dtype: torch.dtype
    device: torch.device
    symmetric: bool

    def multiply(self, rows: Tensor, transpose: bool = False) -> Tensor:
        """A·x, or Aᵀ·x, for each row x."""
        ...


class Dense:
    """A matrix that is held whole."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix
        self.size = len(matrix)
        self.dtype = matrix.dtype
        self.device = matrix.device
        self.symmetric = torch.equal(matrix, matrix.T)

    def multiply(self, rows: Tensor, transpose: bool = False) -> Tensor:
        return rows @ (self.matrix if transpose else self.matrix.T)


class _Form:
    """An operator that is made from another, of the same size."""

    def __init__(self, operator: Operator, symmetric: bool) -> None:
        self.operator = operator
        self.size = operator.size
        self.dtype = operator.dtype
        self.device = operator.device
        self.symmetric = symmetric


class Transposed(_Form):
    """Aᵀ, which has the eigenvalues of A."""

    def __init__(self, operator: Operator) -> None:
        super().__init__(operator, operator.symmetric)

    def multiply(self, rows: Tensor, transpose: bool = False) -> Tensor:
        return self.operator.multiply(rows, not transpose)


class Scaled(_Form):
    """diag(left)·A·diag(right) + diag(shift)."""

    def __init__(
        self, operator: Operator, left: Tensor, right: Tensor, shift: Tensor | None = None
    ) -> None:
        super().__init__(operator, operator.symmetric and torch.equal(left, right))
        self.left = left
        self.right = right
        self.shift = shift

    def multiply(self, rows: Tensor, transpose: bool = False) -> Tensor:
        before, after = (self.left, self.right) if transpose else (self.right, self.left)
        products = self.operator.multiply(rows * before, transpose) * after
        return products if self.shift is None else products.addcmul_(rows, self.shift)


class SymmetricPart(_Form):
    """(A + Aᵀ)/2."""

    def __init__(self, operator: Operator) -> None:
        super().__init__(operator, symmetric=True)

    def multiply(self, rows: Tensor, transpose: bool = False) -> Tensor:
        products = self.operator.multiply(rows)
        if self.operator.symmetric:
            return products
        return (products + self.operator.multiply(rows, transpose=True)) / 2


class SkewPart(_Form):
    """(A − Aᵀ)/2."""

    def __init__(self, operator: Operator) -> None:
        super().__init__(operator, symmetric=False)

    def multiply(self, rows: Tensor, transpose: bool = False) -> Tensor:
        products = self.operator.multiply(rows, transpose)
        return (products - self.operator.multiply(rows, not transpose)) / 2


class SciPyOperator(LinearOperator):
    """An `Operator` for SciPy: `matvec` is A·u and `rmatvec` is Aᵀ·u, for vectors or blocks."""

    def __init__(self, operator: Operator) -> None:
        numpy_dtype = torch.empty(0, dtype=operator.dtype).numpy().dtype
        super().__init__(numpy_dtype, (operator.size, operator.size))
        self.operator = operator

    def _multiply_columns(self, block: np.ndarray, transpose: bool) -> np.ndarray:
        if np.iscomplexobj(block):
            both = self._multiply_columns(np.hstack([block.real, block.imag]), transpose)
            real, imaginary = np.hsplit(both, 2)
            return real + 1j * imaginary
        rows = torch.from_numpy(np.array(block.T, dtype=self.dtype, order="C"))
        return self.operator.multiply(rows.to(self.operator.device), transpose).cpu().numpy().T

    def _matmat(self, block: np.ndarray) -> np.ndarray:
        return self._multiply_columns(block, transpose=False)

    def _rmatmat(self, block: np.ndarray) -> np.ndarray:
        return self._multiply_columns(block, transpose=True)

    def _rmatvec(self, vector: np.ndarray) -> np.ndarray:
        return self._rmatmat(vector.reshape(-1, 1))
