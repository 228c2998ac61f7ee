"""Running a game's code at other weights, without touching the caller's tensors.

Each parameter and buffer gets a stand-in: a tensor of our own, on the game's device. References to
the original are pointed at the stand-in, and put back afterwards. The caller's tensors keep their
data, gradients and hooks throughout.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from landscape.autodiff.caller_state import CallerState
from landscape.autodiff.calls import (
    Args,
    Function,
    Interceptor,
    Kwargs,
    map_tensor_arguments,
    tensor_arguments,
)
from landscape.autodiff.conversions import Conversions
from landscape.errors import LandscapeError
from landscape.game.batches import convert
from landscape.game.game import Game
from landscape.game.players import Slot
from landscape.game.spectral_norm import SpectralLayer, spectral_layers
from landscape.runtime import float32_precision, private_randomness, recording_gradients, reseed
from landscape.torch_internals import (
    eager_execution,
    inside_custom_function,
    overriding,
    variable_as_detach,
    write_count,
)

Point = dict[Slot, Tensor]  # a value for each of the players' parameters and buffers
SingularVectors = list[tuple[Tensor, Tensor]]

# A smaller constant is copied anew for each batch, and a larger one only after it was written to.
ALWAYS_RENEWED_BYTES = 2**20
LARGEST_COPY_BYTES = 2**28  # a tensor beyond this that no module holds is a dataset, and is shared


class Sandbox:
    """The stand-ins of one game.

    Attributes:
        parameters: The stand-ins of the trained parameters, which gradients are taken for.
    """

    def __init__(self, game: Game, undo: ExitStack) -> None:
        self.game = game
        self.state = CallerState()
        self.originals = game.tensors()
        self.parameters: dict[Slot, Tensor] = {}
        self.spectral_layers: list[SpectralLayer] = list(game.extra_spectral_layers())
        self._undo = undo
        self._values: dict[int, Tensor] = {}  # these three are by the original's id
        self._stand_ins: dict[int, Tensor] = {}
        self._write_counts: dict[int, int] = {}
        self._trained = {id(t) for slot, t in self.originals.items() if slot.trained}
        self._module_tensors = {id(tensor): tensor for tensor in self.originals.values()}
        undo.callback(self.state.restore)

    def include(self, roots: Iterable[object]) -> None:
        """Take charge of these functions and modules, and of all that they refer to."""
        known_holders = len(self.state.holders)
        known_modules = len(self.state.modules)
        self.state.explore(roots)
        modules = self.state.modules[known_modules:]
        children = {child for module in modules for child in module.children()}
        for module in modules:
            self._prepare(module)
            if module not in children:
                self._prepare_network(module)
        for holder in self.state.holders[known_holders:]:
            holder.start = holder.read()

    def _prepare(self, module: nn.Module) -> None:
        for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            self._module_tensors[id(tensor)] = tensor
        if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
            # One would run in threads, and the other would wait for processes that are training.
            module.forward = module.module.__call__  # type: ignore[method-assign]
        if isinstance(module, nn.RNNBase):  # cuDNN's recurrent kernels have no second derivative
            self._undo.enter_context(overriding(torch.backends.cudnn, "enabled", False))

    def _prepare_network(self, root: nn.Module) -> None:
        """Set the mode of the players within `root`, and stop their power iterations."""
        owned = {id(tensor) for tensor in self.originals.values()}
        parameters = {id(parameter) for parameter in root.parameters()}
        if not parameters & self._trained:
            return
        if not parameters <= owned:  # it also holds a network that is no player
            for child in root.children():
                self._prepare_network(child)
            return
        if self.game.mode != "as-is":
            root.train(self.game.mode == "train")  # its own method may keep some layers frozen
        for layer in spectral_layers(root):
            if all(layer.u is not known.u for known in self.spectral_layers):
                assert layer.counter is not None
                self._undo.enter_context(overriding(*layer.counter, 0))
                self.spectral_layers.append(layer)

    def place(self, point: Point, vectors: SingularVectors | None = None) -> SingularVectors:
        """Move to `point`. Returns spectral norm's singular vectors: exact, unless given."""
        self._values = {id(self.originals[slot]): value for slot, value in point.items()}
        for key in self._values:
            self._stand_ins.pop(key, None)
        self.parameters = {}
        for slot, value in point.items():
            if slot.trained:
                # A trace for stacking must see its own inputs, which already need gradients.
                self.parameters[slot] = value if value.requires_grad else nn.Parameter(value)
                self._stand_ins[id(self.originals[slot])] = self.parameters[slot]
        if vectors is None:
            vectors = [layer.singular_vectors(self.stand_in) for layer in self.spectral_layers]
        for layer, pair in zip(self.spectral_layers, vectors, strict=True):
            for original, vector in zip((layer.u, layer.v), pair, strict=True):
                self._values[id(original)] = vector
                self._stand_ins.pop(id(original), None)
        return vectors

    def begin_batch(self, seed: int) -> None:
        """Undo whatever the last batch left behind, and fix the next one's random draws."""
        for key, tensor in list(self._stand_ins.items()):
            if key in self._trained:
                tensor.requires_grad_()
            elif self._needs_renewal(key, tensor):
                del self._stand_ins[key]
        self.point_references_at_stand_ins()
        reseed(seed, self.game.device)
        self.state.reseed(seed)

    def point_references_at_stand_ins(self) -> None:
        for tensor in self._module_tensors.values():
            self.stand_in(tensor)
        self.state.rewind(self._stand_ins)

    def _needs_renewal(self, key: int, tensor: Tensor) -> bool:
        was_written = write_count(tensor) != self._write_counts[key]
        return was_written or tensor.numel() * tensor.itemsize <= ALWAYS_RENEWED_BYTES

    def stand_in(self, tensor: Tensor) -> Tensor:
        """What takes the place of a tensor of the caller's. Any other tensor stands for itself."""
        key = id(tensor)
        if key in self._stand_ins:
            return self._stand_ins[key]
        is_constant = key in self.state.tensors
        is_dataset = is_constant and tensor.numel() * tensor.itemsize > LARGEST_COPY_BYTES
        if key not in self._module_tensors and (is_dataset or not is_constant):
            return tensor
        value = self._values.get(key, tensor)
        copy = convert(value, self.game.device, self.game.dtype)
        if isinstance(tensor, nn.Parameter):
            copy = nn.Parameter(copy, requires_grad=False)
        elif tensor.is_leaf and tensor.requires_grad and key not in self._module_tensors:
            copy.requires_grad_()
        self._stand_ins[key] = copy
        self._write_counts[key] = write_count(copy)
        return copy

    def stand_ins(self) -> dict[Slot, Tensor]:
        """The stand-in of each of the players' parameters and buffers."""
        return {slot: self.stand_in(tensor) for slot, tensor in self.originals.items()}

    def constants_used(self) -> list[Tensor]:
        """The caller's tensors, other than the players' state, that the code has met so far."""
        state = {id(tensor) for tensor in self.originals.values()}
        known = self.state.tensors | self._module_tensors
        return [known[key] for key in self._write_counts if key not in state]

    def calls(self) -> Interceptor:
        """The context in which the game's code must run."""
        return _Redirect(self)


class _Redirect(Conversions):
    """Passes stand-ins to each call, and switches autocast off.

    References that could not be pointed at a stand-in, such as those in a tuple, are caught here.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox.game.device, sandbox.game.dtype)
        self.sandbox = sandbox

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        if torch.is_autocast_enabled(self.device.type):
            with torch.autocast(self.device.type, enabled=False):
                return self.intercept(function, args, kwargs)
        tensors = list(tensor_arguments((args, kwargs)))
        if any(self.sandbox.stand_in(tensor) is not tensor for tensor in tensors):
            self._refuse_lost_gradient(tensors)
            args, kwargs = map_tensor_arguments(self.sandbox.stand_in, (args, kwargs))
            tensors = [self.sandbox.stand_in(tensor) for tensor in tensors]
        return self.call_converted(function, args, kwargs, tensors)

    def _refuse_lost_gradient(self, tensors: Sequence[Tensor]) -> None:
        """A custom Function joins its inputs to the graph before any mode can exchange them."""
        if not inside_custom_function() or torch.is_inference_mode_enabled():
            return
        for slot, original in self.sandbox.originals.items():
            if slot.trained and any(tensor is original for tensor in tensors):
                raise LandscapeError(
                    f"{slot.label} reaches a custom autograd Function through a reference that "
                    "cannot be changed, such as a tuple. Keep it in a module, a list or a variable."
                )


@contextmanager
def open_sandbox(game: Game, others: Iterable[nn.Module] = ()) -> Iterator[Sandbox]:
    """A sandbox for the game's code, and for `others` that it calls by some hidden route."""
    with ExitStack() as undo:
        undo.enter_context(private_randomness(game.seed, game.device))
        undo.enter_context(recording_gradients(game.device))
        undo.enter_context(float32_precision(game.device, game.tf32))
        undo.enter_context(eager_execution())
        undo.enter_context(variable_as_detach())
        sandbox = Sandbox(game, undo)
        sandbox.include([*game.user_code(), *others])
        yield sandbox


def point_of(game: Game, weights: Mapping[str, Mapping[str, Tensor]]) -> Point:
    """A loaded checkpoint's weights by slot. They are not copied."""
    return {slot: weights[slot.player][slot.name] for slot in game.slots}
