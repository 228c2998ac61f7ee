"""One batch of any game, traced, as a game that runs none of the user's code."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.tape.program import Constant, Program, Term
from landscape.autodiff.tape.tape import Target
from landscape.autodiff.tape.tracer import Tracer
from landscape.game.batches import Batch
from landscape.game.game import Game
from landscape.game.gradients import Received
from landscape.game.players import Slot
from landscape.torch_internals import wrapping_custom_functions


class Trace(NamedTuple):
    """What a game did with one batch."""

    tracer: Tracer
    parameters: dict[Slot, Tensor]
    gradients: dict[Slot, list[Term]]

    def program(self, applied: Collection[type] | None = ()) -> Program:
        """With the custom Functions that are not `applied` written out in plain calls."""
        wanted = [terms[0].number for terms in self.gradients.values()]
        tape = self.tracer.tape.needed_for(wanted, applied=applied)
        slots = {id(parameter): slot for slot, parameter in self.parameters.items()}
        weights, constants = {}, {}
        for number in [*tape.inputs, *wanted]:
            leaf = self.tracer.leaves.get(number)
            if leaf is not None and id(leaf.weight) in slots:
                weights[number] = slots[id(leaf.weight)]
            elif leaf is not None:
                constants[number] = Constant(leaf.value, leaf.requires_grad)
        return Program(tape, weights, constants, self.gradients, {})

    @property
    def is_incomplete(self) -> bool:
        return any(leaf.is_untraced for leaf in self.tracer.leaves.values())


def trace(evaluator: Evaluator, batch: Batch) -> Trace:
    """Run one batch at the evaluator's point, and keep the calls that it makes."""
    batch = evaluator.begin(batch, 0)
    parameters = evaluator.parameters(evaluator.game.layout())
    tracer = Tracer()
    with wrapping_custom_functions(tracer.wrap_custom), evaluator.running(tracer):
        received = evaluator.game.gradients(batch, parameters)
    gradients = {slot: [Term(tracer.ref(g).number)] for slot, g in received.gradients.items()}
    own = {id(parameter) for parameter in parameters.values()}
    for leaf in tracer.leaves.values():
        if id(leaf.weight) in own:
            leaf.value = torch.empty(0)  # a replay is given its weights
    return Trace(tracer, parameters, gradients)


class ReplayedGame(Game):
    """A program as a game of one batch. Its flat vectors are those of the `original` game."""

    def __init__(self, original: Game, program: Program, dtype: torch.dtype) -> None:
        shapes = original.layout().shapes
        # These parameters take no memory. An evaluator puts a point in their place.
        self.state = {
            slot: nn.Parameter(torch.zeros((), dtype=dtype).expand(shape))
            for slot, shape in shapes.items()
        }
        players = {
            name: [self.state[s] for s in original.select(name)] for name in original.players
        }
        self._set_players(players, original.seed, original.device, "as-is", original.tf32)
        self.program = program
        self.original_slots = dict(zip(self.select(), shapes, strict=True))

    def user_code(self) -> list[object]:
        return [self.state]

    def gradients(self, batch: Batch, parameters: Mapping[Slot, Tensor]) -> Received:
        wanted = {self.original_slots[slot]: slot for slot in parameters}
        received = self.program.receive(self.state, wanted, Target(self.device, self.dtype))
        return Received({wanted[slot]: g for slot, g in received.gradients.items()}, {})
