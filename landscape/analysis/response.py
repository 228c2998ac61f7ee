"""What the Jacobian predicts for a direction or a plane, beside what the field does there."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from landscape.records import Record
from landscape.wording import format_eigenvalue

Part = Literal["real", "imag"]


class Estimate(NamedTuple):
    """Eigenvalues of a plane's mean matrix, the leading one first, and that one's standard errors.

    `error` holds the real part's error as its real part, and likewise the imaginary part's. With
    one batch there is no noise to measure, and it is zero.
    """

    values: np.ndarray
    error: complex

    @property
    def value(self) -> complex:
        return complex(self.values[0])


def jackknife(
    statistic: Callable[[np.ndarray], complex], table: np.ndarray, weights: np.ndarray
) -> complex:
    """The standard errors of the two parts of a statistic of the batches' weighted mean."""
    count = len(table)
    if count < 2:
        return 0j
    total = np.tensordot(weights, table, axes=1)
    means_without_one = [(total - w * row) / (1 - w) for w, row in zip(weights, table, strict=True)]
    values = np.array([statistic(mean) for mean in means_without_one], dtype=complex)
    return math.sqrt(count - 1) * complex(values.real.std(), values.imag.std())


def estimate(matrices: np.ndarray, weights: np.ndarray) -> Estimate:
    """From one small matrix for each batch."""

    def ordered(matrix: np.ndarray) -> np.ndarray:
        values = np.linalg.eigvals(matrix).astype(complex)
        return values[np.lexsort((-np.abs(values), -values.imag))]

    error = jackknife(lambda matrix: ordered(matrix)[0], matrices, weights)
    return Estimate(ordered(np.tensordot(weights, matrices, axes=1)), error)


def errors_for_95(batches: int) -> float:
    """How many standard errors make a 95% interval, when they come from this many batches."""
    return float(stdtrit(max(batches - 1, 1), 0.975))


class Response(Record):
    """One mode's eigenvalue, as the Jacobian predicts it and as the field's differences measure it.

    Both come from data that played no part in finding the mode. An error holds the standard error
    of the real part as its real part, and that of the imaginary part as its imaginary part.

    Attributes:
        predicted: The Jacobian's value.
        predicted_error: Its standard errors.
        measured: The value from differences of the field.
        measured_error: Its standard errors.
        batches: How many batches the errors come from. With one, they are zero.
        steps: The two lengths of step, in weight space, at which the field was differenced.
        by_step: The measured value at each. `measured` is from their mean.
        rounding: A measured part smaller than this could be rounding error.
    """

    kind = "response"

    predicted: complex
    predicted_error: complex
    measured: complex
    measured_error: complex
    steps: np.ndarray
    by_step: np.ndarray
    rounding: float
    batches: int

    def bears_out(self, part: Part, sign: int) -> bool:
        """Whether that part has that sign: predicted, at both steps, and beyond the noise."""
        parts = sign * getattr(np.append(self.by_step, self.predicted), part)
        noise = errors_for_95(self.batches) * getattr(self.measured_error, part)
        # Without several batches, the two steps' disagreement is the only sign of roughness.
        roughness = np.ptp(parts[:-1]) if self.batches < 2 else 0
        size = sign * getattr(self.measured, part)
        return bool(np.all(parts > 0) and size > max(noise, roughness, self.rounding))

    def agrees(self, share: float) -> bool:
        """Whether the two values are within this share of each other, or two standard errors."""
        error = abs(self.predicted_error) + abs(self.measured_error)
        allowed = max(share * abs(self.measured), 2 * error, self.rounding)
        return abs(self.predicted - self.measured) <= allowed

    def times(self, factor: float) -> "Response":
        """The response of the field multiplied by a positive `factor`."""
        names = (
            "predicted",
            "predicted_error",
            "measured",
            "measured_error",
            "by_step",
            "rounding",
        )
        return replace(self, **{name: factor * getattr(self, name) for name in names})

    def numbers(self) -> dict[str, float]:
        return {
            "real": self.predicted.real,
            "imag": self.predicted.imag,
            "measured_real": self.measured.real,
            "measured_imag": self.measured.imag,
            "measured_real_se": self.measured_error.real,
            "measured_imag_se": self.measured_error.imag,
        }

    def summary(self) -> str:
        predicted, measured = (format_eigenvalue(v, 3) for v in (self.predicted, self.measured))
        error = f" (standard error {abs(self.measured_error):.2g})" if self.batches > 1 else ""
        if self.batches == 1 and abs(self.by_step[-1] - self.by_step[0]) > abs(self.measured) / 2:
            shorter, longer = (format_eigenvalue(value, 3) for value in self.by_step)
            measured = f"{shorter} over one step and {longer} over a longer one"
        return f"predicted {predicted}, measured {measured}{error}"
