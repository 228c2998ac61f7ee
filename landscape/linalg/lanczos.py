"""What a few Krylov steps tell of a whole spectrum: its shape, and its size."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from landscape.linalg import dense
from landscape.linalg.eigenpairs import Request, rounding_error
from landscape.linalg.operators import Operator, SymmetricPart
from landscape.linalg.space import KrylovSpace
from landscape.progress import Report, unreported


class Quadrature(NamedTuple):
    """About `weights[i]` of the eigenvalues lie near `nodes[i]`. The nodes are in order."""

    nodes: np.ndarray
    weights: np.ndarray
    lowest_vector: Tensor
    lowest_error: float  # of rounding, in the lowest node
    exact: bool


def grow_space(
    operator: Operator,
    steps: int,
    seed: int,
    report: Report = unreported,
    start: Tensor | None = None,
) -> KrylovSpace:
    """The space of `steps` products, or fewer if it closes on itself."""
    steps = min(steps, operator.size)
    space = KrylovSpace(operator, steps + 1, seed)
    space.add_start(start)
    while space.done < min(steps, space.filled):
        space.extend()
        report(space.done, steps)
    return space


def quadrature(
    operator: Operator, steps: int, seed: int, report: Report = unreported
) -> Quadrature:
    """Lanczos quadrature of the symmetric part, from a random start (Golub and Meurant, 2010).

    The nodes lie within that part's spectrum. A tiny operator gets its exact eigenvalues.
    """
    size = operator.size
    if dense.is_tiny(size, 1):
        from_lowest = Request(k=size, which="SR", vectors=True)
        pairs = dense.solve(SymmetricPart(operator), from_lowest)
        assert pairs.vectors is not None
        weights = np.full(size, 1 / size)
        return Quadrature(pairs.values, weights, pairs.vectors[0], pairs.errors[0], exact=True)
    space = grow_space(operator, steps, seed, report)
    nodes, vectors = np.linalg.eigh((space.square + space.square.T) / 2)
    error = rounding_error(operator.dtype) * np.abs(nodes).max()
    lowest = space.into_vectors(vectors[:, :1].T)[0]
    return Quadrature(nodes, vectors[0] ** 2, lowest, float(error), exact=False)


def spectral_norm(operator: Operator, steps: int, seed: int, report: Report = unreported) -> float:
    """The largest singular value. For a symmetric or skew operator it is close, from below."""
    if dense.is_tiny(operator.size, 1):
        units = torch.eye(operator.size, dtype=operator.dtype, device=operator.device)
        return float(torch.linalg.matrix_norm(operator.multiply(units), 2))
    space = grow_space(operator, steps, seed, report)
    return float(np.linalg.norm(space.projection[: space.filled, : space.done], 2))
