"""The leading eigenvalues of a linearised game, each with its direction or plane."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from landscape.analysis.linearisation import DEFAULT_TOL, Linearisation
from landscape.analysis.response import Estimate, Response
from landscape.errors import LandscapeError, require_count
from landscape.linalg import dense, krylov
from landscape.linalg.eigenpairs import Eigenpairs
from landscape.linalg.operators import Transposed
from landscape.progress import progress_bar

WHOLE = 256  # a cheap game with no more parameters than this gets all of its eigenvalues
# With kinks, another draw moves a value by 5% or more, and a direction's error enters it squared.
HELD_OUT_TOL = 0.03


@dataclass
class Mode:
    """A real eigenvalue with its direction, or a conjugate pair with its plane.

    Attributes:
        found: The eigenvalue that the solver found; of a pair, the upper one.
        margin: How far from zero a part of it must be for its sign to mean something.
        rows: The eigenvector, or its real and imaginary part.
        retested: Its value on the test draw, once that is known.
    """

    linearisation: Linearisation
    found: complex
    margin: float
    residual: float
    rows: Tensor
    retested: Estimate | None = None

    @property
    def values(self) -> np.ndarray:
        """What to report: one value for each row. A pair can turn real on the test draw."""
        if self.retested is not None and self.linearisation.holds_out:
            return self.retested.values
        return np.array([self.found, self.found.conjugate()][: len(self.rows)])

    @property
    def value(self) -> complex:
        return complex(self.values[0])

    @cached_property
    def response(self) -> Response:
        return self.linearisation.referee(self.rows, self.retested)


def modes_of(linearisation: Linearisation, pairs: Eigenpairs) -> list[Mode]:
    assert pairs.vectors is not None
    modes = []
    for index, value in enumerate(pairs.values.astype(complex).tolist()):
        if value.imag >= 0:
            rows = pairs.vectors[index : index + (2 if value.imag else 1)]
            margin = 2 * float(pairs.errors[index])
            modes.append(Mode(linearisation, value, margin, pairs.residuals[index], rows))
    return modes


def retest(linearisation: Linearisation, modes: list[Mode]) -> None:
    """Value these modes on the test draw, if that is where reported values come from."""
    if linearisation.holds_out and modes:
        estimates = linearisation.retest([mode.rows for mode in modes])
        for mode, retested in zip(modes, estimates, strict=True):
            mode.retested = retested


@dataclass
class Modes:
    """The converged modes found so far.

    Attributes:
        use_right_vectors: Find the directions that the weights move along. Left eigenvectors serve
            every other purpose, and their products take one backward pass instead of two.
        complete: Whether these are all of the game's modes.
        smallest_leading: No mode that is missing has a larger modulus than this.
    """

    linearisation: Linearisation
    progress: bool
    use_right_vectors: bool = False
    found: list[Mode] = field(default_factory=list)
    complete: bool = False
    smallest_leading: float = 0.0

    def __iter__(self) -> Iterator[Mode]:
        return iter(self.found)

    @property
    def values(self) -> np.ndarray:
        return np.concatenate([mode.values for mode in self])

    @property
    def margins(self) -> np.ndarray:
        return np.array([mode.margin for mode in self for _ in mode.rows])

    def add(self, k: int, which: str, **options: Any) -> Eigenpairs:
        """Solve for more modes, and keep the converged ones that are new."""
        linearisation = self.linearisation
        operator = linearisation.operator
        if linearisation.holds_out:
            options = {"tol": HELD_OUT_TOL, "search_for_missed": False} | options
        with (
            progress_bar("modes", self.progress) as report,
            linearisation.jacobian.evaluator.opened(),
        ):
            request = linearisation.request(k, which=which, vectors=True, report=report, **options)
            pairs = krylov.solve(
                operator if self.use_right_vectors else Transposed(operator), request
            )
        allowed = max(request.tol, DEFAULT_TOL)
        converged = [mode for mode in modes_of(linearisation, pairs) if mode.residual <= allowed]
        new = [mode for mode in converged if not self._is_known(mode.found, allowed)]
        retest(linearisation, new)
        self.found += new
        return pairs

    def _is_known(self, value: complex, tolerance: float) -> bool:
        return any(abs(mode.found - value) <= tolerance * abs(value) for mode in self)

    def strongest(self, part: str, sign: int) -> Mode | None:
        """The mode with the largest real or imaginary part of this sign, beyond its margin."""

        def strength(mode: Mode) -> float:
            return sign * getattr(mode.value, part)

        return max(
            (mode for mode in self if strength(mode) > mode.margin), key=strength, default=None
        )


def leading_modes(
    linearisation: Linearisation, k: int, progress: bool, use_right_vectors: bool = False
) -> Modes:
    """The top `k` by modulus, or all of a small game's."""
    require_count("k", k)
    size = linearisation.layout.size
    is_small = dense.is_tiny(size, k) or (size <= WHOLE and linearisation.is_cheap)
    modes = Modes(linearisation, progress, use_right_vectors)
    pairs = modes.add(size if is_small else k, "LM")
    if not modes.found:
        raise LandscapeError(
            "No eigenvalue of the Jacobian converged. `spectrum` shows the residuals."
        )
    modes.complete = len(modes.values) == size and not linearisation.holds_out
    bound = np.abs(pairs.values).min() if pairs.converged else np.abs(pairs.values).max()
    modes.smallest_leading = float(bound)
    return modes
