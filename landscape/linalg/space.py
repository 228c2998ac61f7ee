"""An orthonormal basis that grows by one product at a time, and the operator projected onto it."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from landscape.linalg.dense import condition_numbers, eigensystem
from landscape.linalg.eigenpairs import CountedProducts, Request, length, random_unit_vector
from landscape.linalg.operators import Operator
from landscape.memory import allocate_rows

COLUMNS_AT_ONCE = 2**16  # of the basis, when its rows are mixed in place
# Orthogonalising again is needless if the first pass left this share of the length (Daniel, Gragg,
# Kaufman and Stewart, 1976).
SAFE_SHARE = 0.5**0.5


class RitzPairs(NamedTuple):
    """The best approximate eigenpairs within a space."""

    values: np.ndarray
    coordinates: np.ndarray  # a column for each value
    misfits: np.ndarray  # ‖Ax − λx‖
    conditions: np.ndarray
    radius: float  # the operator's scale


class KrylovSpace:
    """Orthonormal rows V and a small matrix H, with A·V[j] = Σᵢ H[i, j]·V[i] for j < `done`.

    The rows from `done` up to `filled` are the frontier: they have not been multiplied yet. Plain
    Arnoldi has one such row. Each further random start adds another.
    """

    def __init__(self, operator: Operator, capacity: int, seed: int) -> None:
        self.operator = operator
        self.products = CountedProducts(operator)
        self.basis = allocate_rows(capacity, operator.size, operator.dtype, operator.device)
        self.projection = np.zeros((capacity, capacity))
        self.done = 0
        self.filled = 0
        self._random = torch.Generator().manual_seed(seed)

    @property
    def room(self) -> int:
        return len(self.basis) - self.filled

    @property
    def square(self) -> np.ndarray:
        return self.projection[: self.done, : self.done]

    @property
    def frontier(self) -> np.ndarray:
        """How much of each product lies along each row of the frontier."""
        return self.projection[self.done : self.filled, : self.done]

    def add_start(self, start: Tensor | None = None) -> None:
        """Add a direction to the frontier, by default a random one."""
        if start is None:
            start = random_unit_vector(self.operator.size, self.operator.dtype, self._random)
        vector = start.to(self.basis, copy=True)
        _, rest = self._orthogonalise(vector)
        self._append(vector, rest)

    def extend(self, row: int = -1) -> np.ndarray:
        """Multiply one row of the frontier, by default the newest. Returns its column of H.

        The column's last entry is the length of the new direction. If that is zero, the product
        lay within the space, and no row is added.
        """
        self._swap(self.done, range(self.done, self.filled)[row])
        vector = self.products(self.basis[self.done]).to(self.basis.device)
        overlaps, rest = self._orthogonalise(vector)
        scale = max(np.abs(self.projection).max(), np.abs(overlaps).max())
        self.projection[: self.filled, self.done] = overlaps
        is_rounding = rest <= 10 * torch.finfo(self.operator.dtype).eps * scale
        if is_rounding or self.filled == self.operator.size:
            rest = 0.0
        else:
            self.projection[self.filled, self.done] = rest
            self._append(vector, rest)
        self.done += 1
        return np.append(overlaps, rest)

    def _orthogonalise(self, vector: Tensor) -> tuple[np.ndarray, float]:
        """Take the space out of `vector`, in place. Returns the overlaps, and the length left."""
        rows = self.basis[: self.filled]
        overlaps = vector.new_zeros(self.filled)
        before = length(vector)
        for _ in range(2):
            overlap = rows @ vector
            vector.addmv_(rows.T, overlap, alpha=-1)
            overlaps += overlap
            rest = length(vector)
            if rest > SAFE_SHARE * before:
                break
        return overlaps.cpu().double().numpy(), rest

    def _append(self, vector: Tensor, norm: float) -> None:
        self.basis[self.filled] = vector.div_(norm)
        self.filled += 1

    def _swap(self, first: int, second: int) -> None:
        if first != second:
            self.basis[[first, second]] = self.basis[[second, first]]
            self.projection[[first, second]] = self.projection[[second, first]]

    def ritz_pairs(self, request: Request) -> RitzPairs:
        values, left, right = eigensystem(self.square, self.operator.symmetric)
        known = self.projection[: self.filled, : self.done]
        radius = max(np.abs(values).max(), np.abs(known).max())
        best = request.best(values)
        values, left, right = values[best], left[:, best], right[:, best]
        misfits = known @ right
        misfits[: self.done] -= right * values
        norms = np.linalg.norm(misfits, axis=0)
        return RitzPairs(values, right, norms, condition_numbers(left, right), float(radius))

    def restart(self, request: Request, keep: int) -> None:
        """Shrink to the invariant subspace of H that holds its best values (Stewart, 2002)."""
        form, rotation = scipy.linalg.schur(self.square)
        chosen = np.zeros(self.done, np.int32)
        reorder = scipy.linalg.lapack.dtrsen
        _, _, real, imaginary, *_ = reorder(chosen, form, rotation, job="N")
        chosen[request.best(real + 1j * imaginary, keep)] = 1
        form, rotation, _, _, kept, *_ = reorder(chosen, form, rotation, job="N")
        if kept < self.done and form[kept, kept - 1] != 0:
            kept += 1  # a reordering that fails may leave a pair across the cut
        frontier = self.frontier @ rotation[:, :kept]
        self._mix_rows(rotation[:, :kept].T)
        for offset in range(len(frontier)):
            self.basis[kept + offset] = self.basis[self.done + offset]
        self.done = kept
        self.filled = kept + len(frontier)
        self.projection[:] = 0
        self.projection[: self.filled, :kept] = np.vstack([form[:kept, :kept], frontier])

    def _mix_rows(self, weights: np.ndarray) -> None:
        """Replace the first rows by these mixtures of the multiplied ones."""
        mixing = torch.from_numpy(weights.copy()).to(self.basis)
        for columns in self.basis.split(COLUMNS_AT_ONCE, dim=1):
            columns[: len(mixing)] = mixing @ columns[: self.done]

    def disagreement(self, coordinates: np.ndarray) -> float:
        """How far a new product is from what H predicts. Only a fixed operator keeps that small."""
        parts = np.hstack([coordinates.real, coordinates.imag])
        mixture = parts @ random_unit_vector(parts.shape[1], torch.float64, self._random).numpy()
        mixture /= np.linalg.norm(mixture)
        product = self.products(self._combine(mixture))
        predicted = self._combine(self.projection[: self.filled, : self.done] @ mixture)
        return length(product.to(predicted.device) - predicted)

    def _combine(self, weights: np.ndarray) -> Tensor:
        return torch.from_numpy(weights).to(self.basis) @ self.basis[: len(weights)]

    def into_vectors(self, rows: np.ndarray) -> Tensor:
        """The vectors with these coordinates. It uses up the space, so no second one is needed."""
        self._mix_rows(rows)
        operator = self.operator
        vectors = allocate_rows(len(rows), operator.size, operator.dtype, operator.device)
        return vectors.copy_(self.basis[: len(rows)])
