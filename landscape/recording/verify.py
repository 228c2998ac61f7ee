"""Checking that a replay gives the gradients that the real backward passes gave."""

import logging
from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import CheckpointFunction

from landscape.autodiff.calls import name_of
from landscape.autodiff.probe import REJECTIONS
from landscape.autodiff.tape.tape import Call, Tape
from landscape.autodiff.tape.tracer import Tracer, checksum
from landscape.errors import RecordingError, cause
from landscape.linalg.eigenpairs import length
from landscape.recording.ledger import Delivery
from landscape.recording.operations import has_plain_arguments
from landscape.runtime import private_randomness, recording_gradients

log = logging.getLogger(__name__)

# A replay makes the same calls, so on the CPU it is nearly always exact. A GPU's kernels add up in
# any order, and half precision keeps three digits.
TOLERANCE = 1e-4
HALF_TOLERANCE = 3e-2


class Verifier:
    """Replays deliveries at the weights that each call saw.

    Attributes:
        applied: The custom Functions that must be called as they are, because autograd on their
            forward pass does not give what their backward pass does.
        worst: The largest relative error so far.
    """

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.applied: frozenset[type] = frozenset()
        self.worst = 0.0

    def verify(self, deliveries: Sequence[Delivery]) -> None:
        real = {one.number: one.value for one in deliveries if one.value is not None}
        if not real or not all(value.to_dense().isfinite().all() for value in real.values()):
            return
        whole = self.tracer.tape.needed_for(real)
        self._require_traced(whole)
        device = next(iter(real.values())).device
        is_half = any(call.autocast for call in whole.calls) or any(
            value.itemsize < 4 for value in real.values()
        )
        with private_randomness(0, device), recording_gradients(device):
            for applied in self._choices(whole):
                error = self._error(whole.needed_for(real, applied=applied), real)
                if error <= (HALF_TOLERANCE if is_half else TOLERANCE):
                    self.applied = applied
                    self.worst = max(self.worst, error)
                    break
            else:
                tape = whole.needed_for(real, applied=self.applied)
                raise RecordingError(self._explanation(tape, deliveries[0].backward.place, error))
        for delivery in deliveries:
            delivery.value = None

    def _require_traced(self, tape: Tape) -> None:
        for call in tape.calls:
            leaves = (self.tracer.leaves.get(number) for number in call.inputs)
            if any(leaf is not None and leaf.is_untraced for leaf in leaves):
                raise RecordingError(
                    f"{_described(call)} uses a result of code whose calls cannot be seen: "
                    "TorchScript, DataParallel on several GPUs, or code that ran before recording "
                    "began. Record on one device, with the modules as they were before scripting."
                )

    def _choices(self, tape: Tape) -> list[frozenset[type]]:
        """As few more custom Functions as possible: none, then each alone, then all."""
        uses = [call for call in tape.calls if call.is_apply and has_plain_arguments(call)]
        classes = {call.custom for call in uses if call.custom} - {CheckpointFunction}
        singles = [self.applied | {cls} for cls in sorted(classes, key=lambda cls: cls.__name__)]
        return list(dict.fromkeys([self.applied, *singles, self.applied | classes]))

    def _inputs(self, numbers: Collection[int]) -> dict[int, Tensor]:
        leaves = [self.tracer.leaves[number] for number in numbers if number in self.tracer.leaves]
        return {
            leaf.number: leaf.value.clone().requires_grad_(leaf.requires_grad) for leaf in leaves
        }

    def _error(self, tape: Tape, real: dict[int, Tensor]) -> float:
        try:
            replayed = tape.replay(self._inputs([*tape.inputs, *real]), real)
        except REJECTIONS as error:
            log.info("A replay of the recording failed: %s", cause(error))
            return torch.inf
        differences = [length(replayed[n].to_dense() - real[n].to_dense()) for n in real]
        sizes = [length(value.to_dense()) for value in real.values()]
        return length(torch.tensor(differences)) / (length(torch.tensor(sizes)) or 1)

    def _explanation(self, tape: Tape, place: str, error: float) -> str:
        """Name the first call whose replay fails, or gives another result."""
        values = self._inputs(tape.inputs)
        replays = tape.replay_each(values)
        for call in tape.calls:
            try:
                next(replays)
            except REJECTIONS as failure:
                return f"{_described(call)} cannot be replayed ({cause(failure)})."
            for number in call.outputs:
                expected = self.tracer.checksums.get(-1 if number is None else number)
                if number is None or expected is None:
                    continue
                if not torch.allclose(
                    checksum(values[number]), expected, rtol=1e-3, equal_nan=True
                ):
                    return (
                        f"{_described(call)} gives another result when it is replayed. One of its "
                        "inputs may have been changed through NumPy or a compiled kernel."
                    )
        return (
            f"The gradients of backward() at {place} differ by {error:.0%} when they are replayed, "
            "though the forward pass is the same. A hook on an activation may be changing them."
        )


def _described(call: Call) -> str:
    name = call.custom.__name__ if call.custom else name_of(call.function)
    return f"The call to {name} at {call.place}"
