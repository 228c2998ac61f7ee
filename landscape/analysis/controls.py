"""Correcting a reading on a few batches by what its neighbours know of those batches.

Every α takes the batches in the same order, and a batch that pulls the cosine or the norm up at one α does much
the same nearby. The neighbours' pulls are therefore control variates.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from landscape.results.reading import Reading


def sampling_errors(pulls: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """95% bounds on the distance between the mean of the first batches, whose `pulls` are given, and that of all."""
    taken = len(pulls)
    share = weights[:taken].sum()
    deviations = (pulls - np.average(pulls, 0, weights[:taken])) * weights[:taken, None] / share
    return stdtrit(taken - 1, 0.975) * np.sqrt((1 - share) * (deviations**2).sum(0) * taken / (taken - 1))


def controlled(reading: Reading, known: Sequence[Reading], caution: float) -> tuple[Reading, np.ndarray]:
    """The reading with its errors, corrected where the nearest `known` ones make it surer; and the errors it adds.

    `caution` multiplies the errors that are estimated from the reading's own batches.
    """
    taken, weights = len(reading.variances), reading.weights
    if taken == len(weights) or not reading.norm:
        return reading, np.zeros(2)
    left = max((r for r in known if r.alpha < reading.alpha), key=lambda r: r.alpha, default=None)
    right = min((r for r in known if r.alpha > reading.alpha), key=lambda r: r.alpha, default=None)
    near = [r for r in (left, right) if r]
    closeness = [1 / abs(r.alpha - reading.alpha) for r in near]
    expected = np.average([r.pulls for r in near], 0, closeness)
    inherited = np.average([(r.cosine_error, r.norm_error / (r.norm or math.inf)) for r in near], 0, closeness)
    own = reading.pulls[:taken]
    alone, added = (caution * sampling_errors(pulls, weights) for pulls in (own, own - expected[:taken]))
    added = np.hypot(added, reading.wobble * np.array([reading.cosine, 1]))
    helps = np.hypot(added, inherited) < alone
    cosine_error, norm_error = np.where(helps, np.hypot(added, inherited), alone)
    expected = expected * helps
    shift = -np.average(expected[:taken], 0, weights[:taken])
    scale = math.exp(shift[1])
    corrected = replace(
        reading,
        push=scale * (reading.push + shift[0] * reading.norms**2 / reading.norm),
        norms=scale * reading.norms,
        pulls=np.concatenate([own - shift, expected[taken:]]),
        cosine_error=float(cosine_error),
        norm_error=float(norm_error * scale * reading.norm),
    )
    return corrected, np.where(helps, added, alone)
