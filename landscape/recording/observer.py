"""Observing a training loop: its calls, its backward passes and its optimisers' steps."""

import functools
import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from landscape.autodiff.calls import Args, Function, Kwargs, tensor_arguments
from landscape.autodiff.stop_gradients import PROPERTIES
from landscape.autodiff.tape.program import Term
from landscape.autodiff.tape.tape import Call, Ref
from landscape.autodiff.tape.tracer import Tracer, checksum, users_line
from landscape.recording.ledger import Backward, Delivery, Ledger, Taken
from landscape.recording.verify import Verifier
from landscape.torch_internals import (
    remove_mode,
    unscale_gradients,
    variable_as_detach,
    wrapping_custom_functions,
)

Instance = TypeVar("Instance")


@dataclass(eq=False)
class Step:
    """One step of one optimiser, and what it found in each of its parameters."""

    optimizer: Optimizer
    taken: dict[Tensor, Taken]
    rates: tuple[float, ...]

    @property
    def backwards(self) -> list[Backward]:
        deliveries = (delivery for taken in self.taken.values() for delivery in taken.deliveries)
        return list(dict.fromkeys(delivery.backward for delivery in deliveries))


class ModuleCall(NamedTuple):
    """A network's first input and first output, by their numbers on the tape."""

    module: nn.Module
    input: int
    output: int
    has_other_inputs: bool


def instances(kind: type[Instance]) -> list[Instance]:
    """Every such object in the process. Neither optimisers nor modules are listed anywhere."""
    return [value for value in gc.get_objects() if issubclass(type(value), kind)]


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class _Outcome:
    """A call of the user's that is made at most once, whatever fails around it."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call
        self.was_made = False
        self.has_raised = False
        self.result: Any = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.was_made = self.has_raised = True
        self.result = self.call(*args, **kwargs)
        self.has_raised = False
        return self.result


class Observer(Tracer):
    """Traces a loop from `start` to `stop`. The loop runs as it would have, whatever fails here.

    Its owner calls `before_step` and `after_step` around each optimiser step.

    Attributes:
        failure: What ended the tracing early, if anything did.
        optimized: Every parameter that some optimiser holds.
    """

    def __init__(self) -> None:
        super().__init__()
        self.failure: Exception | None = None
        self.steps: list[Step] = []
        self.module_calls: list[ModuleCall] = []
        self.optimizers: list[Optimizer] = []
        self.optimized: set[Tensor] = set()
        self.ledger = Ledger()
        self.verifier = Verifier(self)
        self.weights_changed_outside_steps = False
        self._needed_leaves: set[int] = set()
        self._numbers_at_step: list[int] = []
        self._weights_after_step: dict[Tensor, Tensor] = {}
        self._hooks = ExitStack()

    def start(self) -> None:
        hooks = nn.modules.module
        enter = self._hooks.enter_context
        enter(torch.compiler.set_stance("force_eager"))
        enter(variable_as_detach())
        enter(wrapping_custom_functions(self.wrap_custom))
        enter(hooks.register_module_forward_pre_hook(self._before_module))
        enter(hooks.register_module_forward_hook(self._after_module))
        warnings.filterwarnings("ignore", ".*global hooks on modules")  # from compiled modules
        self.__enter__()
        self._hooks.callback(remove_mode, self)

    def stop(self) -> None:
        self.is_paused = True
        self._hooks.close()

    @property
    def is_active(self) -> bool:
        return self.failure is None and super().is_active

    @contextmanager
    def _shielded(self, outcome: _Outcome | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # kept, to be raised or logged outside the user's loop
            if outcome is not None and outcome.has_raised:
                raise
            self.failure = self.failure or error

    # Calls

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        if not self.is_active:
            return function(*args, **kwargs)
        run = _Outcome(lambda: function(*args, **kwargs))
        with self._shielded(run):
            if function is Tensor.backward or function is torch.autograd.backward:
                self._backward(args[0], kwargs.get("gradient", kwargs.get("grad_tensors")), run)
            elif function == PROPERTIES.grad.__set__:
                self._assign_gradient(args[0], args[1], run)
            elif function is unscale_gradients:
                self.ledger.note_unscaling(args[0], float(args[2]))
            else:
                self.trace(function, args, kwargs, run)
        return run.result if run.was_made else run()

    def wrap_custom(self, cls: type, forward: Callable[..., Any]) -> Callable[..., Any]:
        if not self.is_active:
            return forward
        run = _Outcome(forward)
        traced = super().wrap_custom(cls, run)

        def shielded(*args: Any, **kwargs: Any) -> Any:
            with self._shielded(run):
                return traced(*args, **kwargs)
            return run.result if run.was_made else run(*args, **kwargs)

        shielded.__wrapped__ = forward  # type: ignore[attr-defined]
        return shielded

    def _before_module(self, module: nn.Module, _: object) -> None:
        if self.is_active:
            for buffer in module.buffers():
                self.add_weight(buffer)

    def _after_module(self, module: nn.Module, inputs: Args, output: object) -> None:
        if not self.is_active or not torch.is_grad_enabled():
            return
        with self._shielded(), self.paused():
            given = list(tensor_arguments(inputs))
            result = next(tensor_arguments(output), None)
            has_parameters = next(module.parameters(), None) is not None
            if given and result is not None and has_parameters:
                first = self.number_of(given[0])
                self._needed_leaves.add(first)
                self.module_calls.append(
                    ModuleCall(module, first, self.number_of(result), len(given) > 1)
                )

    # Gradients

    def _backward(self, outputs: Tensor | Sequence[Tensor], seeds: Any, run: _Outcome) -> None:
        with self.paused():
            if not self.optimizers:
                self.find_optimizers()
            roots = list(tensor_arguments(outputs))
            seeds = list(seeds) if isinstance(seeds, tuple | list) else [seeds] * len(roots)
            root_refs, seed_refs = self.refs((tuple(roots), tuple(seeds)))
            self.ledger.forget_cleared()
            arrived = self._run_backward(run)
            losses = [
                Term(ref.number, 1.0 if seed is None else float(seed))
                for root, ref, seed in zip(roots, root_refs, seeds, strict=True)
                if root.numel() == 1
            ]
            backward = Backward(users_line(), self.clock, losses)
            inputs = tuple(Ref(self.leaf(parameter).number) for parameter in arrived)
            numbers = tuple(self.new_number() for _ in arrived)
            options = {"grad_outputs": seed_refs, "retain_graph": True, "materialize_grads": True}
            call = Call(
                torch.autograd.grad, (root_refs, inputs), options, numbers, place=backward.place
            )
            self.tape.calls.append(call)
            for (parameter, value), number in zip(arrived.items(), numbers, strict=True):
                self.ledger.deliver(parameter, Delivery(backward, number, value))

    def _run_backward(self, run: _Outcome) -> dict[Tensor, Tensor]:
        """Returns what arrived at each parameter, before it was accumulated or shared."""
        arrived: dict[Tensor, Tensor] = {}

        def note(parameter: Tensor, gradient: Tensor | None) -> None:
            if gradient is not None:
                earlier = arrived.get(parameter)
                arrived[parameter] = gradient.clone() if earlier is None else earlier + gradient

        with ExitStack() as hooks:
            for parameter in self.optimized:
                if parameter.requires_grad:
                    hooks.enter_context(parameter.register_hook(functools.partial(note, parameter)))
            run()
        return dict(sorted(arrived.items(), key=lambda item: self.leaf(item[0]).number))

    def _assign_gradient(self, parameter: Tensor, value: Tensor | None, run: _Outcome) -> None:
        run()
        if value is None or not self.is_followed(value):
            return
        copy = self.trace(Tensor.clone, (value,), {}, value.clone)
        with self.paused():
            delivery = Delivery(Backward(users_line(), self.clock, []), self.ref(copy).number, copy)
            self.ledger.deliver(parameter, delivery, replaces=True)

    # Steps

    def find_optimizers(self) -> None:
        complete = [found for found in instances(Optimizer) if hasattr(found, "param_groups")]
        self.optimizers = complete
        self.optimized = {parameter for found in complete for parameter in parameters_of(found)}

    def before_step(self, optimizer: Optimizer, args: Args, kwargs: Kwargs) -> Any:
        """An optimiser's pre-hook. With a closure, the gradients come within the step."""
        self.is_paused = True
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if not callable(closure):
            self._take_gradients(optimizer)
            return None

        def observed_closure() -> Any:
            with self.paused(False):
                result = closure()
            self._take_gradients(optimizer)
            return result

        if len(args) > 1:
            return (args[0], observed_closure, *args[2:]), kwargs
        return args, kwargs | {"closure": observed_closure}

    def _take_gradients(self, optimizer: Optimizer) -> None:
        if self.failure is not None:
            return
        with self._shielded():
            if optimizer not in self.optimizers:
                self.find_optimizers()
            self.ledger.forget_cleared()
            scale = getattr(optimizer, "grad_scale", None)
            found = {p: self.ledger.take(p, float(scale or 1)) for p in parameters_of(optimizer)}
            taken = {parameter: one for parameter, one in found.items() if one is not None}
            deliveries = [delivery for one in taken.values() for delivery in one.deliveries]
            self.verifier.verify(deliveries)
            for delivery in deliveries:
                delivery.users.append(optimizer)
            wanted = [delivery.number for delivery in deliveries]
            self._needed_leaves.update(self.tape.needed_for(wanted).inputs)
            self._notice_changed_weights(optimizer)
            rates = tuple(float(group.get("lr", 0)) for group in optimizer.param_groups)
            self.steps.append(Step(optimizer, taken, rates))
            self._advance_clock()

    def after_step(self, optimizer: Optimizer) -> None:
        with self._shielded():
            for parameter in parameters_of(optimizer):
                self._weights_after_step[parameter] = checksum(parameter.abs())
        self.is_paused = False

    def _notice_changed_weights(self, optimizer: Optimizer) -> None:
        for parameter in parameters_of(optimizer):
            before = self._weights_after_step.pop(parameter, None)
            if before is not None and before != checksum(parameter.abs()):
                self.weights_changed_outside_steps = True

    def waiting_for(self) -> set[Tensor]:
        """The parameters that the loop uses and some optimiser holds, which have had no step."""
        used = {leaf.weight for leaf in self.leaves.values() if leaf.weight is not None}
        stepped = {p for found in {s.optimizer for s in self.steps} for p in parameters_of(found)}
        return (used & self.optimized) - stepped

    def _advance_clock(self) -> None:
        """A result becomes a constant, like a pooled fake, once every optimiser has stepped."""
        self.clock = len(self.steps)
        self._numbers_at_step.append(self.new_number())
        if self.waiting_for():
            return
        last_steps = {step.optimizer: time for time, step in enumerate(self.steps, start=1)}
        earlier_horizon, self.horizon = self.horizon, min(last_steps.values())
        if 0 < earlier_horizon < self.horizon:
            self._free_leaves_before(self._numbers_at_step[earlier_horizon - 1])

    def _free_leaves_before(self, number: int) -> None:
        for leaf in self.leaves.values():
            is_wanted = leaf.number in self._needed_leaves and leaf.weight not in self.optimized
            if leaf.number < number and not is_wanted and not self.is_latest(leaf):
                leaf.value = torch.empty(0)

    def constant_bytes(self) -> int:
        """The size of the data, latents and other constants that the steps so far depend on."""
        leaves = (self.leaves.get(number) for number in self._needed_leaves)
        return sum(leaf.value.nbytes for leaf in leaves if leaf and leaf.weight is None)
