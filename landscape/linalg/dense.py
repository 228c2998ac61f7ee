"""Eigenvalues of an operator that is small enough to form whole."""

import numpy as np
import scipy.linalg
import torch

from landscape.linalg.eigenpairs import (
    CountedProducts,
    Eigenpairs,
    Request,
    perturbation_bound,
    random_unit_vector,
    real_rows,
    rounding_error,
)
from landscape.linalg.operators import Operator


def is_tiny(size: int, k: int) -> bool:
    """Whether a Krylov space for `k` values would be about the whole space."""
    return size <= max(2 * k + 20, 64)


def matrix_of(products: CountedProducts) -> np.ndarray:
    operator = products.operator
    units = torch.eye(operator.size, dtype=operator.dtype)
    return products.of_rows(units).T.cpu().double().numpy()


def eigensystem(matrix: np.ndarray, symmetric: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The eigenvalues, and their left and right unit eigenvectors in columns."""
    if symmetric:
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        return values, vectors, vectors
    values, left, right = scipy.linalg.eig(matrix, left=True)
    return values, left.astype(complex), right.astype(complex)


def condition_numbers(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """1/|yᴴx| for each eigenvalue: 1 for a normal matrix, and large under strong coupling."""
    overlaps = np.abs((left.conj() * right).sum(0))
    return 1 / np.maximum(overlaps, 1e-100)


def solve(operator: Operator, request: Request) -> Eigenpairs:
    products = CountedProducts(operator)
    matrix = matrix_of(products)
    values, left, right = eigensystem(matrix, operator.symmetric)
    best = request.best(values)
    radius = max(np.abs(values).max(), np.abs(matrix).max())
    values, left, right = values[best], left[:, best], right[:, best]

    # Only a fixed linear operator gives the product that its matrix predicts.
    generator = torch.Generator().manual_seed(request.seed)
    trial = random_unit_vector(operator.size, operator.dtype, generator)
    misfit = np.linalg.norm(products(trial).cpu().numpy() - matrix @ trial.numpy())
    residuals = np.linalg.norm(matrix @ right - right * values, axis=0)
    if misfit > rounding_error(operator.dtype) * radius:
        residuals = np.maximum(residuals, misfit)

    # Each entry is rounded in proportion to itself, so a large block does not blur a small one.
    entries_met = (np.abs(left) * (np.abs(matrix) @ np.abs(right))).sum(0)
    change = rounding_error(operator.dtype) * entries_met + rounding_error(torch.float64) * radius
    errors = perturbation_bound(condition_numbers(left, right), change + residuals, radius)

    relative = residuals / request.sizes(values, radius, operator.dtype)
    vectors = torch.from_numpy(real_rows(values, right)).to(operator.device, operator.dtype)
    return Eigenpairs(
        values=values,
        residuals=relative,
        errors=errors,
        converged=request.accepts(relative),
        products=products.count,
        vectors=vectors if request.vectors else None,
    )
