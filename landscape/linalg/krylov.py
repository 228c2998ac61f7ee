"""Arnoldi's method with Krylov–Schur restarts, and a search for the eigenvalues that it misses.

One start vector reaches one copy of a repeated eigenvalue. So once the best values have converged,
a new random start, orthogonal to the whole space, is followed until it either turns up a better
value or shows that there is none.
"""

import math
import shutil
import tempfile

import numpy as np
import torch

from landscape.errors import LandscapeError
from landscape.linalg import dense
from landscape.linalg.eigenpairs import (
    SCORES,
    Eigenpairs,
    Request,
    perturbation_bound,
    real_rows,
    rounding_error,
)
from landscape.linalg.operators import Operator
from landscape.linalg.space import KrylovSpace, RitzPairs
from landscape.memory import GIB, Budget
from landscape.runtime import CPU

# A random unit vector in n dimensions has at least this component over √n along a given direction,
# 99 times in 100.
LEAST_COMPONENT = 0.012
SEARCH_ROOM = 20  # rows that are cleared before a search; most need about ten
SWEEPS = 3  # over the chains. With values repeated ten times, one missed a copy in 1 of 60 solves.
# Under the order "LI", a pair with an imaginary part below this share of the radius counts as real.
SLOWEST_ROTATION = 0.01


def _fewest_rows(k: int) -> int:
    return 2 * k + 12


def require_room(size: int, k: int) -> None:
    """Refuse a solve whose smallest basis would fit neither in memory nor in a temporary file."""
    needed = min(_fewest_rows(k), size) * size * torch.float32.itemsize
    room = max(Budget.on(CPU).basis, shutil.disk_usage(tempfile.gettempdir()).free // 2)
    if needed > room:
        raise LandscapeError(
            f"k={k} eigenvalues of {size:,} parameters need {needed / GIB:.1f} GiB for the solver, "
            f"and there is room for {room / GIB:.1f}. Lower k, or choose a player or some layers."
        )


def basis_rows(operator: Operator, request: Request) -> int:
    """As many rows as are of use and fit in memory, and at least as many as the method needs."""
    fewest = _fewest_rows(request.k)
    useful = max(6 * request.k, 120)
    if request.which == "LI":  # a pair that hides among real values needs one long search
        useful = max(useful, request.max_products)
    fitting = Budget.on(operator.device).basis // (operator.size * operator.dtype.itemsize)
    return min(operator.size + 1, max(fewest, min(useful, fitting)))


def solve(operator: Operator, request: Request, capacity: int | None = None) -> Eigenpairs:
    """The requested eigenvalues, with at most `capacity` basis vectors."""
    if dense.is_tiny(operator.size, request.k) and operator.size < request.max_products:
        return dense.solve(operator, request)
    space = KrylovSpace(operator, capacity or basis_rows(operator, request), request.seed)
    solver = _Solver(space, request)
    is_complete = solver.converge()
    must_search = request.search_for_missed
    while is_complete and must_search:
        must_search = solver.search() or solver.follow_earlier_starts()
        is_complete = solver.converge()
    return solver.answer(is_complete and solver.search_finished)


class _Solver:
    def __init__(self, space: KrylovSpace, request: Request) -> None:
        self.space = space
        self.request = request
        self.dtype = space.operator.dtype
        self.search_finished = True
        self.search_room = SEARCH_ROOM

    @property
    def _has_budget(self) -> bool:
        """One product is kept back, to test the answer."""
        return self.space.products.count < max(1, self.request.max_products - 1)

    def _errors(self, pairs: RitzPairs, misfits: np.ndarray) -> np.ndarray:
        return perturbation_bound(pairs.conditions, misfits, pairs.radius)

    def _excess(self, pairs: RitzPairs) -> np.ndarray:
        """Each value's error over its tolerance, leaving out rounding, which no product mends."""
        outside = np.linalg.norm(self.space.frontier @ pairs.coordinates, axis=0)
        allowed = self.request.tol * self.request.sizes(pairs.values, pairs.radius, self.dtype)
        return self._errors(pairs, outside) / allowed

    def _make_room(self, rows: int) -> None:
        space = self.space
        if space.room < rows and len(space.basis) <= space.operator.size:
            halfway = (space.done + self.request.k) // 2 - 1
            keep = min(halfway, space.done + space.room - rows)
            space.restart(self.request, max(keep, self.request.k + 1))

    def _still_seeks_rotation(self, pairs: RitzPairs) -> bool:
        """Large real values converge first. With no search to follow, they are no answer yet."""
        is_only_try = self.request.which == "LI" and not self.request.search_for_missed
        return is_only_try and self._has_budget and not pairs.values.imag.any()

    def converge(self) -> bool:
        """Extend the space until its best values are within the tolerance, or give up."""
        space, request = self.space, self.request
        row = -1
        next_test = max(space.products.count, min(2 * request.k + 2, space.operator.size))
        expected = 3.0 * request.k + 10
        while True:
            has_closed = space.done == space.filled
            if space.done >= request.k and (has_closed or space.products.count >= next_test):
                pairs = space.ritz_pairs(request)
                excess = self._excess(pairs)
                is_past_halfway = 2 * space.products.count > request.max_products
                is_accurate = excess.max() <= 1 or (
                    is_past_halfway and request.accepts(excess * request.tol)
                )
                if is_accurate and (has_closed or not self._still_seeks_rotation(pairs)):
                    return True
                worst = pairs.coordinates[:, excess.argmax()]
                row = int(np.abs(space.frontier @ worst).argmax())
                # A digit of accuracy takes several products, so tests that must fail are skipped.
                digits = math.log10(max(excess.max(), 1))
                next_test = space.products.count + max(1, int(digits * space.done / 40))
                expected = space.products.count + 8 * digits + 10
            self._make_room(1)
            if not self._has_budget or not space.room:
                return False
            if has_closed:
                space.add_start()
                self._make_room(1)
            space.extend(row if row < space.filled - space.done else -1)
            row = -1  # the direction just found continues the same chain
            request.report(space.products.count, max(expected, space.products.count + 1))

    def search(self) -> bool:
        """Follow a new random start. Returns whether the solver has more to do.

        Each new basis vector is a polynomial p of the operator, applied to the start. If an
        eigenvalue λ were hiding, with the component c in the start, then c²·Σ|p(λ)|² ≤ 1. The sum
        grows quickly at any λ beyond the rest of the spectrum, and soon rules that out.
        """
        space, request = self.space, self.request
        before = space.ritz_pairs(request)
        suspects = self._suspects(before)
        if not suspects.size or space.filled == space.operator.size:
            return self._finish_space()
        self._make_room(self.search_room)
        if space.room < 2:
            self.search_finished = False
            return False
        space.add_start()
        chain_start = space.done
        polynomials = [np.ones_like(suspects)]
        needed = space.operator.size / LEAST_COMPONENT**2
        while self._has_budget and space.room:
            column = space.extend()
            request.report(space.products.count, space.products.count + 3)
            if column[-1] == 0:  # the start lay in a small invariant subspace, now wholly known
                return self._has_changed(before)
            earlier = column[chain_start : space.done] @ np.array(polynomials)
            polynomials.append((suspects * polynomials[-1] - earlier) / column[-1])
            if np.square(np.abs(polynomials)).sum(0).min() >= needed:
                return self._has_changed(before)
            # Keep the recurrence finite at the suspects that are already ruled out.
            open_cases = np.square(np.abs(polynomials)).sum(0) < needed
            suspects = suspects[open_cases]
            polynomials = [values[open_cases] for values in polynomials]
            if len(polynomials) % 5 == 0 and self._has_changed(before):
                return True
        could_have_more_room = self.search_room < len(space.basis) - request.k
        if self._has_changed(before) or (self._has_budget and could_have_more_room):
            self.search_room = 2 * max(self.search_room, len(polynomials))
            return True
        self.search_finished = False
        return False

    def follow_earlier_starts(self) -> bool:
        """Extend every chain a little. Returns whether that turned up a better value.

        A search cannot see a value whose eigenvector lies partly in the frontier of an earlier one.
        """
        space = self.space
        chains = space.filled - space.done
        if chains <= 2:  # the first start's, and that of a search that found nothing
            return False
        before = space.ritz_pairs(self.request)
        for _ in range(SWEEPS * chains):
            self._make_room(1)
            if space.done == space.filled:
                break
            if not (self._has_budget and space.room):
                self.search_finished = False
                break
            space.extend(0)
        return self._has_changed(before)

    def _finish_space(self) -> bool:
        """A basis that spans everything needs only its frontier multiplied to be exact."""
        space = self.space
        if space.filled < space.operator.size:
            return False
        while space.done < space.filled and self._has_budget:
            space.extend()
        self.search_finished = space.done == space.filled
        return False

    def _slack(self, pairs: RitzPairs) -> np.ndarray:
        return 2 * self.request.tol * self.request.sizes(pairs.values, pairs.radius, self.dtype)

    def _suspects(self, pairs: RitzPairs) -> np.ndarray:
        """The points of the complex plane at which a missed eigenvalue would change the answer."""
        scores = SCORES[self.request.which](pairs.values)
        matters = scores - scores[-1] > self._slack(pairs)
        suspects = pairs.values[matters & (pairs.values.imag >= 0)].astype(complex)
        if self.request.which != "LI":
            return suspects
        # Large real values converge first, whatever pairs lie above the middle of the spectrum.
        height = max(scores[-1] + self._slack(pairs)[-1], SLOWEST_ROTATION * pairs.radius)
        real_parts = np.linalg.eigvals(self.space.square).real
        across = np.linspace(real_parts.min(), real_parts.max(), 100)
        return np.concatenate([suspects, np.append(across, real_parts) + 1j * height])

    def _has_changed(self, before: RitzPairs) -> bool:
        score, k = SCORES[self.request.which], self.request.k
        after = self.space.ritz_pairs(self.request)
        gains = score(after.values)[:k] - score(before.values)[:k]
        return bool(np.any(gains > self._slack(before)[:k]))

    def answer(self, is_complete: bool) -> Eigenpairs:
        space, request = self.space, self.request
        pairs = space.ritz_pairs(request)
        misfits = pairs.misfits
        if space.products.count < request.max_products:
            misfits = np.maximum(misfits, space.disagreement(pairs.coordinates))
        residuals = misfits / request.sizes(pairs.values, pairs.radius, self.dtype)
        rounding = rounding_error(self.dtype) * pairs.radius
        values = pairs.values
        vectors = None
        if request.vectors:
            vectors = space.into_vectors(real_rows(values, pairs.coordinates))
        is_nilpotent = np.abs(values).max() <= 10 * torch.finfo(self.dtype).eps * pairs.radius
        if request.which == "LM" and is_nilpotent:
            values = np.zeros_like(values)  # rounding error, which has no sign or phase
        return Eigenpairs(
            values=values,
            residuals=residuals,
            errors=np.maximum(self._errors(pairs, misfits), rounding),
            converged=is_complete and request.accepts(residuals),
            products=space.products.count,
            vectors=vectors,
        )
