"""A tape with its inputs and outputs named: a pure function from weights to gradients."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from landscape.autodiff.tape.tape import Tape, Target
from landscape.game.batches import convert
from landscape.game.gradients import Received
from landscape.game.players import Slot


class Term(NamedTuple):
    """A tensor of the tape, times a factor."""

    number: int
    factor: float = 1.0


class Constant(NamedTuple):
    value: Tensor
    requires_grad: bool = False


@dataclass(frozen=True, eq=False)
class Program:
    """What one batch gives, at any weights.

    Attributes:
        weights: The inputs that are the players' parameters and buffers.
        constants: The other inputs.
        gradients, losses: The terms whose sum each parameter receives, and each player's loss.
    """

    tape: Tape
    weights: Mapping[int, Slot]
    constants: Mapping[int, Constant]
    gradients: Mapping[Slot, Sequence[Term]]
    losses: Mapping[str, Sequence[Term]]
    _parts: dict[tuple[frozenset[int], frozenset[int]], tuple[Tape, list[int]]] = field(
        default_factory=dict, compare=False, init=False
    )

    def receive(
        self, state: Mapping[Slot, Tensor], slots: Collection[Slot], target: Target
    ) -> Received:
        """What the parameters in `slots` receive where the players have this state."""
        players = {slot.player for slot in slots}
        gradients = {slot: self.gradients[slot] for slot in slots if self.gradients.get(slot)}
        losses = {name: terms for name, terms in self.losses.items() if terms and name in players}
        sums = [*gradients.values(), *losses.values()]
        values = self.compute(state, [term.number for terms in sums for term in terms], target)
        return Received(
            {slot: weighted_sum(terms, values) for slot, terms in gradients.items()},
            {name: weighted_sum(terms, values).detach().sum() for name, terms in losses.items()},
        )

    def compute(
        self,
        state: Mapping[Slot, Tensor],
        wanted: Iterable[int],
        target: Target,
        given: Mapping[int, Tensor] = {},
    ) -> dict[int, Tensor]:
        """The `wanted` tensors of the tape, with `given` ones in place of its own."""
        key = frozenset(wanted), frozenset(given)
        if key not in self._parts:
            part = self.tape.needed_for(*key)
            sources = self.weights.keys() | self.constants.keys()
            self._parts[key] = part, [n for n in {*part.inputs, *key[0]} if n in sources]
        part, numbers = self._parts[key]
        inputs = {number: self._input(number, state, target) for number in numbers}
        return part.replay({**inputs, **given}, key[0], target)

    def _input(self, number: int, state: Mapping[Slot, Tensor], target: Target) -> Tensor:
        if number in self.weights:
            return state[self.weights[number]]
        value, requires_grad = self.constants[number]
        copy = convert(value, *target)
        return copy.requires_grad_() if requires_grad else copy


def weighted_sum(terms: Sequence[Term], values: Mapping[int, Tensor]) -> Tensor:
    total: Tensor | None = None
    for number, factor in terms:
        value = values[number]
        value = value.to_dense() if value.layout != torch.strided else value
        value = value if factor == 1 else value * factor
        total = value if total is None else total + value
    assert total is not None
    return total
