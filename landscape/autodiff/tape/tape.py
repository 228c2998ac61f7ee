"""The calls on a tape, choosing those that a result needs, and making them again."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from landscape.autodiff.calls import Args, Function, Kwargs, map_arguments


@dataclass(frozen=True)
class Ref:
    """Stands for a tensor among a call's arguments. A tape numbers its tensors."""

    number: int


class RandomState(NamedTuple):
    device_type: str
    state: Tensor


class Autocast(NamedTuple):
    device_type: str
    dtype: torch.dtype


class Target(NamedTuple):
    """Where a replay runs, and at what precision."""

    device: torch.device
    dtype: torch.dtype

    def translate(self, value: object) -> object:
        if isinstance(value, torch.device):
            return self.device
        is_float = isinstance(value, torch.dtype) and value.is_floating_point
        return self.dtype if is_float else value


@dataclass(frozen=True, eq=False)
class Call:
    """One call to PyTorch.

    Attributes:
        outputs: The number of each item of the result, or None for one that is no new tensor.
        written: The tensor that the call changes in place.
        place: The file and line of the code that made it.
        custom: The custom autograd Function that it belongs to. A use of one is on the tape twice:
            as the calls of its forward pass, and as one call to its `apply`, marked `is_apply`.
    """

    function: Function
    args: Args
    kwargs: Kwargs
    outputs: tuple[int | None, ...]
    written: int | None = None
    grad_enabled: bool = True
    random: RandomState | None = None
    autocast: Autocast | None = None
    place: str = field(default="", compare=False)
    custom: type | None = None
    is_apply: bool = False

    @cached_property
    def inputs(self) -> list[int]:
        numbers: list[int] = []

        def collect(value: object) -> None:
            if isinstance(value, Ref):
                numbers.append(value.number)

        map_arguments(collect, (self.args, self.kwargs))
        return numbers


def result_items(result: object) -> Sequence[object]:
    return result if isinstance(result, tuple | list) else [result]


@dataclass(frozen=True, eq=False)
class Tape:
    """Calls in order.

    Attributes:
        storages: For a tensor that shares memory with an earlier one, the first such tensor.
    """

    calls: list[Call] = field(default_factory=list)
    storages: dict[int, int] = field(default_factory=dict)

    def storage(self, number: int) -> int:
        return self.storages.get(number, number)

    @property
    def inputs(self) -> list[int]:
        """The tensors that the calls use and do not make."""
        made = {number for call in self.calls for number in call.outputs}
        used = dict.fromkeys(number for call in self.calls for number in call.inputs)
        return [number for number in used if number not in made]

    def needed_for(
        self,
        wanted: Iterable[int],
        given: Collection[int] = (),
        applied: Collection[type] | None = None,
    ) -> "Tape":
        """Only the calls on which the `wanted` tensors depend.

        Args:
            given: Tensors that will be supplied, and need not be made.
            applied: The custom Functions to call as they are. The others are written out. None
                keeps both forms, or the one that an earlier choice has left.
        """
        needed = set(wanted).difference(given)
        storages_read = {self.storage(number) for number in needed}
        kept: list[Call] = []
        for call in reversed(self.calls):
            if call.custom and applied is not None and call.is_apply != (call.custom in applied):
                continue
            changes_input = call.written is not None and self.storage(call.written) in storages_read
            if needed.isdisjoint(call.outputs) and not changes_input:
                continue
            if call.function is torch.autograd.grad:
                call = _only_needed_gradients(call, needed)
            kept.append(call)
            fresh = set(call.inputs).difference(given)
            needed |= fresh
            storages_read.update(self.storage(number) for number in fresh)
        numbers = {number for call in kept for number in (*call.inputs, *call.outputs)}
        storages = {number: first for number, first in self.storages.items() if number in numbers}
        return Tape(kept[::-1], storages)

    @cached_property
    def _last_uses(self) -> list[list[int]]:
        """For each call, the tensors that no later call uses."""
        last = {number: index for index, call in enumerate(self.calls) for number in call.inputs}
        uses: list[list[int]] = [[] for _ in self.calls]
        for number, index in last.items():
            uses[index].append(number)
        return uses

    def replay(
        self, inputs: Mapping[int, Tensor], wanted: Collection[int], target: Target | None = None
    ) -> dict[int, Tensor]:
        """Make the calls again, and return the `wanted` tensors.

        Without a `target`, each call has the device, precision and autocast that it was made with.
        """
        values = dict(inputs)
        for _, finished in zip(self.replay_each(values, target), self._last_uses, strict=True):
            for number in finished:
                if number not in wanted:
                    del values[number]
        return {number: values[number] for number in wanted}

    def replay_each(
        self, values: dict[int, Tensor], target: Target | None = None
    ) -> Iterator[Call]:
        """Add each call's results to `values`, and yield the call."""

        def resolve(value: object) -> object:
            if isinstance(value, Ref):
                return values[value.number]
            return value if target is None else target.translate(value)

        for call in self.calls:
            args, kwargs = map_arguments(resolve, (call.args, call.kwargs))
            result = _make(call, functools.partial(call.function, *args, **kwargs), target)
            for number, item in zip(call.outputs, result_items(result), strict=False):
                if number is not None:
                    assert isinstance(item, Tensor), f"{call.place} no longer gives a tensor"
                    values[number] = item
            del args, kwargs, result
            yield call


def _make(call: Call, run: Callable[[], Any], target: Target | None) -> Any:
    is_usual = call.grad_enabled and call.random is None and call.autocast is None
    if is_usual:
        return run()
    with ExitStack() as stack:
        if not call.grad_enabled:
            stack.enter_context(torch.no_grad())
        if call.autocast is not None and target is None:
            stack.enter_context(torch.autocast(*call.autocast))
        # On another kind of device the batch's own seed gives another draw, which serves as well.
        if call.random is not None and call.random.device_type == "cpu":
            torch.set_rng_state(call.random.state)
        elif call.random is not None and (target is None or target.device.type == "cuda"):
            torch.cuda.set_rng_state(call.random.state, target.device if target else "cuda")
        return run()


def _only_needed_gradients(call: Call, needed: Collection[int]) -> Call:
    roots, inputs = call.args
    kept = [index for index, number in enumerate(call.outputs) if number in needed]
    return replace(
        call,
        args=(roots, tuple(inputs[index] for index in kept)),
        outputs=tuple(call.outputs[index] for index in kept),
    )
