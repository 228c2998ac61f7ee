"""Finding the discriminator in a recorded iteration, with its real samples, fakes and scores.

It is the player whose own gradient comes from calling its network on another player's output.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from landscape.autodiff.calls import name_of
from landscape.autodiff.tape.program import Program, weighted_sum
from landscape.autodiff.tape.tape import Tape, Target
from landscape.game.game import Roles
from landscape.game.players import Slot
from landscape.recording.contents import Judging, Rows
from landscape.recording.observer import ModuleCall

_RESHAPES = {"view", "reshape", "squeeze", "unsqueeze", "flatten", "contiguous", "clone", "to"}
_LOGISTIC_LOSSES = {"binary_cross_entropy_with_logits", "softplus", "log_sigmoid", "sigmoid"}
NUDGE = 0.1  # of the generator's weights, to see which inputs of the discriminator depend on them


class Meeting(NamedTuple):
    """The discriminator's call on fakes, and its call on real samples unless that is the same."""

    roles: Roles
    fake: ModuleCall
    real: ModuleCall | None
    tape: Tape  # what the discriminator's gradient needs

    @property
    def numbers(self) -> list[int]:
        calls = [self.fake] if self.real is None else [self.fake, self.real]
        return [number for call in calls for number in (call.input, call.output)]


def find_meeting(
    program: Program, calls: Sequence[ModuleCall], owners: Mapping[nn.Module, str]
) -> Meeting | None:
    """`owners` has the player of each whole network."""
    for player in dict.fromkeys(owners.values()):
        own = [terms for slot, terms in program.gradients.items() if slot.player == player]
        tape = program.tape.needed_for(term.number for terms in own for term in terms)
        sources = _players_behind(tape, program.weights)
        made = {number for call in tape.calls for number in call.outputs}
        penalised = {
            ref.number
            for call in tape.calls
            if call.function is torch.autograd.grad and call.kwargs.get("create_graph")
            for ref in call.args[1]
        }
        judged = [
            call for call in calls if owners.get(call.module) == player and call.output in made
        ]
        for call in sorted(judged, key=lambda call: call.input in penalised):
            makers = sources.get(call.input, set())
            if not makers or player in makers:
                continue
            on_data = [c for c in judged if c.module is call.module and not sources.get(c.input)]
            return Meeting(Roles(min(makers), player), call, next(iter(on_data), None), tape)
    return None


def _players_behind(tape: Tape, weights: Mapping[int, Slot]) -> dict[int, set[str]]:
    """The players on whose weights each tensor's values depend."""
    sources = {number: {slot.player} for number, slot in weights.items()}
    for call in tape.calls:
        takes_only_shape = name_of(call.function).startswith("new") or name_of(
            call.function
        ).endswith("_like")
        found = set().union(*(sources.get(number, ()) for number in call.inputs[takes_only_shape:]))
        for number in (*call.outputs, call.written):
            if number is not None:
                sources[number] = found
    return sources


def describe(
    meeting: Meeting, program: Program, state: Mapping[Slot, Tensor], target: Target
) -> Judging | None:
    """Replay the meeting, to see which rows and channels are generated and what the scores mean."""
    losses = program.losses.get(meeting.roles.discriminator, [])
    real_call = meeting.real or meeting.fake
    fake_number, is_probability = _before_sigmoid(meeting.tape, meeting.fake.output)
    real_number, _ = _before_sigmoid(meeting.tape, real_call.output)
    wanted = [*meeting.numbers, fake_number, real_number, *(term.number for term in losses)]
    torch.manual_seed(0)
    values = program.compute(state, wanted, target)
    fakes = values[meeting.fake.input].detach()
    if fakes.ndim < 2 or values[real_call.input].shape[1:] != fakes.shape[1:]:
        return None

    nudged = dict(state)
    for slot, weight in state.items():
        if slot.player == meeting.roles.generator and slot.trained:
            nudged[slot] = weight + NUDGE * (weight.abs().mean() + NUDGE) * torch.randn_like(weight)
    torch.manual_seed(0)
    moved = program.compute(nudged, [meeting.fake.input], target)[meeting.fake.input] != fakes
    is_generated = moved.movedim(1, 0).flatten(1).any(1)
    channels = None if is_generated.all() or fakes.ndim == 2 else _indices(is_generated)
    fake_rows = real_rows = None
    if meeting.real is None:
        is_fake = moved.flatten(1).any(1)
        fake_rows, real_rows = _indices(is_fake), _indices(~is_fake)
    if [] in (channels, fake_rows, real_rows):
        return None

    real = Rows(real_call.input, real_rows).of(values[real_call.input]).detach()
    real_scores, fake_scores = Rows(real_number, real_rows), Rows(fake_number, fake_rows)
    scores = values[fake_number]
    is_score = scores.ndim > 0 and len(scores) == len(fakes) and scores.shape != fakes.shape
    has_logistic_loss = any(
        name_of(call.function) in _LOGISTIC_LOSSES
        for call in meeting.tape.calls
        if fake_number in call.inputs
    )
    sign = 1.0
    if is_score and losses:
        sign = _orientation(weighted_sum(losses, values).sum(), values, real_scores, fake_scores)
    return Judging(
        real=(real if channels is None else real[:, channels]).cpu().clone(),
        fake=Rows(meeting.fake.input, fake_rows),
        real_scores=real_scores if is_score else None,
        fake_scores=fake_scores if is_score else None,
        channels=channels,
        sign=sign,
        logistic=is_probability or has_logistic_loss,
        takes_other_data=not (meeting.fake.has_other_inputs or channels or fake_rows),
    )


def _indices(mask: Tensor) -> list[int]:
    return mask.nonzero().flatten().tolist()


def _before_sigmoid(tape: Tape, number: int) -> tuple[int, bool]:
    """The logits, if this tensor is a sigmoid's output in some shape, and whether it is."""
    producers = {output: call for call in tape.calls for output in call.outputs}
    call = producers.get(number)
    while call is not None and name_of(call.function) in _RESHAPES:
        call = producers.get(call.inputs[0])
    if call is not None and name_of(call.function) == "sigmoid":
        return call.inputs[0], True
    return number, False


def _orientation(loss: Tensor, values: Mapping[int, Tensor], real: Rows, fake: Rows) -> float:
    """−1 if the discriminator's loss pulls every real score down, and every fake one up."""
    scores = [values[real.number], values[fake.number]]
    if not (loss.requires_grad and all(score.requires_grad for score in scores)):
        return 1.0
    on_real, on_fake = torch.autograd.grad(loss, scores, materialize_grads=True)
    is_reversed = (real.of(on_real) > 0).all() and (fake.of(on_fake) < 0).all()
    return -1.0 if is_reversed else 1.0
