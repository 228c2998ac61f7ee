"""Arnoldi's method with Krylov–Schur restarts (Stewart, 2002). It stops as soon as the residuals allow."""

import math

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from landscape.linalg.problem import SCORES, Eigenpairs, Problem, length

CROWDING = 0.05  # residuals must be this share of the usual distance between the last values


def basis_sizes(k: int) -> tuple[int, int]:
    """The fewest basis vectors that can find `k` eigenvalues, and as many as are of use."""
    return max(2 * k + 2, 20), max(5 * k, 100)


def is_tiny(size: int, k: int) -> bool:
    """Whether a Krylov space would be about the whole space."""
    return size <= max(2 * k + 20, 64)


def solve(problem: Problem, capacity: int) -> Eigenpairs:
    """Solve with at most `capacity` basis vectors. The residuals include one fresh product's disagreement."""
    space = _Space(problem, min(capacity, problem.size))
    if is_tiny(problem.size, problem.k) and problem.size < problem.max_products:
        space = _Space(problem, problem.size)
        space.fill()
    else:
        _iterate(space)
    problem.exhausted |= space.m == problem.size
    values, coordinates, errors, radius = space.ritz()
    if problem.products < problem.max_products:
        errors = np.maximum(errors, space.noise(coordinates))
    vectors = space.expand(coordinates) if problem.vectors else None
    if problem.which == "LM" and np.abs(values).max() <= 10 * torch.finfo(problem.dtype).eps * radius:
        values[:] = 0  # a nilpotent operator's are rounding error, which has no sign or phase
    return Eigenpairs(values, problem.relative(errors, values, radius), vectors)


def quadrature(problem: Problem, steps: int) -> tuple[np.ndarray, np.ndarray, Tensor]:
    """Lanczos quadrature from a random start: Ritz values, their weights, and the vector of the least.

    The values of a symmetric operator lie within its spectrum. A tiny one gets its exact eigenvalues.
    """
    tiny = is_tiny(problem.size, 1)
    space = _Space(problem, problem.size if tiny else min(steps, problem.size))
    if tiny:
        space.fill()
    while space.m < space.capacity and not space.extend():
        problem.report(space.m, space.capacity)
    square = space.small[: space.m, : space.m]
    values, vectors = torch.linalg.eigh((square + square.T) / 2)
    weights = np.full(space.m, 1 / space.m) if tiny else vectors[0].square().numpy()
    return values.numpy(), weights, space.expand(vectors[:, :1])[0]


def norm(problem: Problem, steps: int) -> float:
    """The largest singular value within a few Krylov steps: close from below for a symmetric or skew operator."""
    space = _Space(problem, min(steps, problem.size))
    while space.m < space.capacity and not space.extend():
        problem.report(space.m, space.capacity)
    return float(torch.linalg.matrix_norm(space.small[: space.m + 1, : space.m], 2))


class _Space:
    """Orthonormal rows V and a small matrix H with A·V[j] = Σᵢ H[i, j]·V[i] for j < m."""

    def __init__(self, problem: Problem, capacity: int) -> None:
        self.problem, self.capacity, self.m = problem, capacity, 0
        self.basis = torch.empty(capacity + 1, problem.size, dtype=problem.dtype, device=problem.device)
        self.basis[0] = problem.random(problem.size)
        self.small = torch.zeros(capacity + 1, capacity, dtype=torch.float64)

    def fill(self) -> None:
        """The dense matrix, in the standard basis."""
        self.m = self.problem.size
        torch.eye(self.m + 1, self.m, out=self.basis)
        self.small[:-1] = self.problem.apply(self.basis[:-1]).T

    def _orthogonalise(self, vector: Tensor) -> Tensor:
        basis, total = self.basis[: self.m], vector.new_zeros(self.m)
        for _ in range(2):
            overlap = basis @ vector
            vector -= overlap @ basis
            total += overlap
        return total

    def extend(self) -> bool:
        """One product. True if the space has closed on itself, in which case a random direction reopens it."""
        vector = self.problem.apply(self.basis[self.m][None])[0]
        self.m += 1
        self.small[: self.m, self.m - 1] = self._orthogonalise(vector)
        rest = length(vector)
        closed = rest <= 10 * torch.finfo(self.problem.dtype).eps * float(self.small.abs().max())
        if closed:
            self._orthogonalise(vector := self.problem.random(self.problem.size))
        else:
            self.small[self.m, self.m - 1] = rest
        self.basis[self.m] = vector / (length(vector) or 1)
        return closed

    def ritz(self) -> tuple[np.ndarray, Tensor, np.ndarray, float]:
        """The best values, their vectors' coordinates, their ‖Ax − λx‖, and the operator's scale."""
        tall = self.small[: self.m + 1, : self.m]
        square = tall[:-1]
        values, vectors = (
            torch.linalg.eigh((square + square.T) / 2) if self.problem.symmetric else torch.linalg.eig(square)
        )
        best = self.problem.best(values.numpy())
        chosen = vectors[:, best]
        misfit = tall.to(chosen.dtype) @ chosen
        misfit[:-1] -= chosen * values[best]
        return (
            values[best].numpy(),
            chosen,
            misfit.norm(dim=0).numpy(),
            float(max(values.abs().max(), tall.abs().max())),
        )

    def restart(self) -> None:
        """Shrink to the invariant subspace of H that holds the better half of its values."""
        square = self.small[: self.m].numpy()
        form, rotation = scipy.linalg.schur(square)
        values = scipy.linalg.lapack.dtrsen(np.zeros(self.m, np.int32), form, rotation, job="N")[2:4]
        keep = np.zeros(self.m, np.int32)
        keep[self.problem.best(values[0] + 1j * values[1], (self.m + self.problem.k) // 2 - 1)] = 1
        form, rotation, _, _, kept, *_ = scipy.linalg.lapack.dtrsen(keep, form, rotation, job="N")
        kept += bool(form[kept, kept - 1])  # a reordering that fails may leave a pair across the cut
        turn = torch.from_numpy(rotation[:, :kept].copy())
        for columns in self.basis.split(2**16, dim=1):
            columns[:kept] = turn.T.to(columns) @ columns[: self.m]
        self.basis[kept] = self.basis[self.m]
        last = self.small[self.m] @ turn
        self.small.zero_()
        self.small[:kept, :kept], self.small[kept, :kept], self.m = torch.from_numpy(form[:kept, :kept]), last, kept

    def noise(self, coordinates: Tensor) -> float:
        """How far a new product is from what H predicts, which only a fixed linear operator keeps small."""
        parts = torch.view_as_real(coordinates).flatten(1) if coordinates.is_complex() else coordinates
        mix = parts @ self.problem.random(parts.shape[1]).to("cpu", torch.float64)
        mix /= mix.norm()
        basis = self.basis[: self.m + 1]
        predicted = (self.small[: self.m + 1, : self.m] @ mix).to(basis) @ basis
        return length(self.problem.apply((mix.to(basis) @ basis[:-1])[None])[0] - predicted)

    def expand(self, coordinates: Tensor) -> Tensor:
        basis = self.basis[: self.m]
        if not coordinates.is_complex():
            return coordinates.T.to(basis) @ basis
        return torch.complex(coordinates.real.T.to(basis) @ basis, coordinates.imag.T.to(basis) @ basis)


def _tolerance(problem: Problem, values: np.ndarray) -> float:
    """Two eigenvalues closer than the residual pass for one, which is likely where they crowd."""
    last = values[len(values) // 2 :]
    gaps = np.abs(np.diff(np.sort(np.abs(last[last.imag >= 0]))))
    usual = gaps.mean() / (np.abs(last).mean() or 1) if gaps.size else 1.0
    return float(np.clip(CROWDING * usual, min(problem.tol, 2e-4), problem.tol))


def _iterate(space: _Space) -> None:
    problem = space.problem
    fewest = basis_sizes(problem.k)[0]
    next_test, expected = fewest, 1.5 * fewest
    closed_at, closed_scores = 0, None
    while problem.products < max(1, problem.max_products - 1) and space.m < problem.size:
        if space.m == space.capacity:
            space.restart()
        closed = space.extend()
        problem.report(problem.products, max(expected, problem.products + 1))
        if not closed and problem.products < next_test:
            continue
        values, coordinates, errors, radius = space.ritz()
        if closed:
            # Each closed run finds one more copy of every eigenvalue; go on while the copies change the answer.
            scores = SCORES[problem.which](values)[: problem.k]
            if closed_scores is not None and np.allclose(scores, closed_scores, 0, problem.tol * radius):
                problem.exhausted = True
                return
            closed_scores = scores if len(scores) == problem.k else None
            next_test, closed_at = max(fewest, 2 * problem.products - closed_at + 2), problem.products
            continue
        # What the space itself lacks shrinks with more products, unlike rounding error, so more is asked of it.
        lacking = (space.small[space.m, : space.m].to(coordinates.dtype) @ coordinates).abs().numpy()
        excess = max(
            problem.relative(errors, values, radius).max() / problem.tol,
            problem.relative(lacking, values, radius / 10).max() / _tolerance(problem, values),
        )
        if excess <= 1 and not problem.may_have_missed(values):
            return
        excess = max(excess, 10 * problem.may_have_missed(values))
        next_test = problem.products + max(1, int(math.log10(excess) * space.m / 40))
        expected = problem.products + 8 * math.log10(excess) + 1
