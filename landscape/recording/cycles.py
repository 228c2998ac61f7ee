"""Grouping optimiser steps into iterations, and iterations into whole cycles.

An iteration ends once every optimiser has stepped and the first is about to step again. Iterations
need not be alike: lazy regularisation adds a step to every 16th, and that makes a cycle of 16.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from landscape.recording.observer import Step

Iteration = list[Step]

LONGEST_USUAL_CYCLE = 16  # StyleGAN2's lazy R1


def split_into_iterations(steps: Sequence[Step]) -> list[Iteration]:
    """The iterations that are known to be finished, since the next one has begun."""
    everyone = {step.optimizer for step in steps}
    iterations: list[Iteration] = []
    current: Iteration = []
    for step in steps:
        is_complete = {taken.optimizer for taken in current} == everyone
        if is_complete and step.optimizer is steps[0].optimizer:
            iterations.append(current)
            current = []
        current.append(step)
    return iterations


def finished_iterations(steps: Sequence[Step]) -> list[Iteration]:
    """The same, with the last one if all so far are alike, so that it needs no further step."""
    finished = split_into_iterations(steps)
    with_last = with_last_iteration(steps)
    are_alike = len({_pattern(iteration) for iteration in with_last}) == 1
    return with_last if finished and are_alike else finished


def with_last_iteration(steps: Sequence[Step]) -> list[Iteration]:
    """For a loop that has ended: with its last iteration, if that is whole."""
    return split_into_iterations([*steps, steps[0]]) if steps else []


def _pattern(iteration: Iteration) -> tuple[Hashable, ...]:
    """Who stepped, on the losses of which lines."""
    return tuple(
        (step.optimizer, frozenset(backward.place for backward in step.backwards))
        for step in iteration
    )


class Cycle(NamedTuple):
    """The iterations repeat every `length`, after `skipped` first ones of another kind."""

    length: int
    skipped: int


def find_cycle(iterations: Sequence[Iteration]) -> Cycle | None:
    """The shortest cycle that has been seen to begin again, if there is one."""
    patterns = [_pattern(iteration) for iteration in iterations]
    if len(patterns) < 2:
        return None
    # A first iteration that has all the steps of the next, and more, starts a longer cycle.
    # One with fewer steps, or with more of the same, only warms up.
    has_extra_losses = not set(patterns[0]) <= set(patterns[1])
    for skipped in (0,) if has_extra_losses else (0, 1):
        rest = patterns[skipped:]
        for length in range(1, len(rest)):
            if rest[length:] == rest[:-length]:
                return Cycle(length, skipped)
    return None


def whole_cycles(iterations: Sequence[Iteration], at_least: int) -> list[Iteration] | None:
    """The fewest whole cycles that make `at_least` iterations, once so many are there."""
    cycle = find_cycle(iterations) if len(iterations) >= at_least else None
    if cycle is None:
        return None
    count = -(-at_least // cycle.length) * cycle.length
    chosen = iterations[cycle.skipped : cycle.skipped + count]
    return list(chosen) if len(chosen) == count else None


def as_many_as_are_whole(iterations: Sequence[Iteration]) -> list[Iteration]:
    cycle = find_cycle(iterations)
    if cycle is None:
        return list(iterations)
    rest = iterations[cycle.skipped :]
    return list(rest[: len(rest) - len(rest) % cycle.length])
