"""Borrowing the user's modules: other weights go in, and everything is handed back as it was."""

import random
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import checkpoint

from landscape.game.batches import convert
from landscape.game.game import Game
from landscape.game.players import Slot
from landscape.game.spectral_norm import SpectralLayer, spectral_layers
from landscape.runtime import overriding, precision, private_randomness, reusing_memory


class Loan:
    """The modules of a game while an analysis holds them.

    Parameters keep their identity and take other `.data`, so closures and tied weights follow.
    Buffers and plain attributes, which forward passes write to, are renewed by `reset`.
    """

    def __init__(self, game: Game, dtype: torch.dtype, undo: ExitStack) -> None:
        self.game, self.dtype, self._undo = game, dtype, undo
        self.tensors = game.tensors()
        self.spectral: list[SpectralLayer] = []
        self.modules: dict[nn.Module, dict[str, Any]] = {}  # with the attributes that each batch starts from
        self._buffers: list[tuple[nn.Module, str, Tensor]] = []
        self._generators: list[tuple[nn.Module, str, torch.Generator]] = []
        self.scratch: list[Tensor] = []  # this batch's copies of the buffers
        self._values: dict[int, Tensor] = {}
        self._trained = {id(tensor) for slot, tensor in self.tensors.items() if slot.trained}
        for slot, tensor in self.tensors.items():
            if slot.is_parameter:
                undo.callback(_restore_parameter, tensor, tensor.data, tensor.grad, tensor.requires_grad)
                tensor.grad = None

    def adopt(self, root: nn.Module) -> None:
        """Take charge of a module that the losses call, whether or not it is a player."""
        if root in self.modules:
            return
        plays = any(id(p) in self._trained for p in root.parameters())
        for layer in spectral_layers(root) if plays else ():
            if all(layer.switch is not known.switch for known in self.spectral):
                self._undo.enter_context(overriding(layer.switch, layer.iterations, 0))
                self.spectral.append(layer)
        new = [module for module in root.modules() if module not in self.modules]
        for module in new:
            self._undo.callback(_restore_attributes, module, dict(vars(module)))
            self._undo.callback(setattr, module, "training", module.training)
            _restore_attributes(module, dict(vars(module)), copy_buffers=True)
        if plays and self.game.mode != "as-is":
            root.train(self.game.mode == "train")  # the module's own method, which may keep some layers frozen
        for module in new:
            if isinstance(module, nn.DataParallel):
                module.device_ids = []  # replicas run in threads, out of reach of the derivative rules
            if isinstance(module, nn.RNNBase):  # cuDNN's recurrent kernels have no second derivative
                self._undo.enter_context(overriding(torch.backends.cudnn, "enabled", False))
            plain = {name: t for name, t in vars(module).items() if isinstance(t, Tensor) and not t.requires_grad}
            for name, tensor in [*module.named_buffers(recurse=False, remove_duplicate=False), *plain.items()]:
                self._undo.callback(setattr, module, name, tensor)
                self._buffers.append((module, name, tensor))
                setattr(module, name, convert(tensor, self.game.device, self.dtype))
            self._generators += [(module, n, g) for n, g in vars(module).items() if isinstance(g, torch.Generator)]
            self.modules[module] = dict(vars(module))

    def place(self, values: Mapping[Slot, Tensor], vectors: Iterable[tuple[Tensor, Tensor]] | None = None) -> list:
        """Put weights into the modules. Returns spectral norm's singular vectors: exact, unless given."""
        self._values = {id(self.tensors[slot]): value for slot, value in values.items()}
        self._place_parameters()
        pairs = [layer.singular_vectors() for layer in self.spectral] if vectors is None else list(vectors)
        for layer, (u, v) in zip(self.spectral, pairs, strict=True):
            self._values |= {id(layer.u): u, id(layer.v): v}
        self.reset()
        return pairs

    def inputs(self) -> list[Tensor]:
        """The tensors through which the placed point reaches the losses: parameters, and the buffers' sources."""
        parameters = {id(tensor): tensor for slot, tensor in self.tensors.items() if slot.is_parameter}
        return list((self._values | parameters).values())

    def reset(self) -> None:
        """Undo whatever a forward pass left in the modules."""
        for module, attributes in self.modules.items():
            _restore_attributes(module, attributes, copy_buffers=True)
        for module, name, own in self._generators:
            setattr(module, name, torch.Generator(own.device).manual_seed(random.getrandbits(63)))
        copies: dict[int, Tensor] = {}
        for module, name, tensor in self._buffers:
            if id(tensor) not in copies:
                copies[id(tensor)] = convert(self._values.get(id(tensor), tensor), self.game.device, self.dtype)
            setattr(module, name, copies[id(tensor)])
        self.scratch = list(copies.values())
        self._place_parameters()

    def _place_parameters(self) -> None:
        for slot, tensor in self.tensors.items():
            if slot.is_parameter:
                value = self._values[id(tensor)]
                tensor.data = value if slot.trained else value.clone()
                tensor.requires_grad_(slot.trained)


@contextmanager
def borrow(game: Game, dtype: torch.dtype, others: Iterable[nn.Module] = ()) -> Iterator[Loan]:
    """Hold the players, and `others` that the losses call, for the length of a block."""
    with ExitStack() as undo:
        undo.enter_context(private_randomness(game.seed, game.device))
        undo.enter_context(reusing_memory())
        undo.enter_context(precision(game.device, game.tf32))
        undo.enter_context(plain_execution())
        loan = Loan(game, dtype, undo)
        parts = [part for player in game.players.values() for part in player.parts if isinstance(part, nn.Module)]
        for module in [*parts, *others]:
            loan.adopt(module)
        yield loan


def _restore_parameter(parameter: Tensor, data: Tensor, grad: Tensor | None, requires_grad: bool) -> None:
    parameter.grad = None
    parameter.data = data
    parameter.grad = grad
    parameter.requires_grad_(requires_grad)


def _restore_attributes(module: nn.Module, attributes: Mapping[str, Any], copy_buffers: bool = False) -> None:
    vars(module).clear()
    vars(module).update(attributes)
    if copy_buffers and isinstance(module._buffers, dict):  # a forward pass may register new ones
        vars(module)["_buffers"] = dict(module._buffers)


@contextmanager
def plain_execution() -> Iterator[None]:
    """Switch off what a network does to save memory or time, where that costs precision or second derivatives."""

    def no_recomputation(*_: Any, **__: Any) -> Iterator[None]:
        yield

    with ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.enter_context(overriding(torch, "set_autocast_enabled", lambda *_: None))
        direct = SimpleNamespace(apply=lambda function, _, *inputs: function(*inputs))
        stack.enter_context(overriding(checkpoint, "CheckpointFunction", direct))
        for name in [name for name in vars(checkpoint) if name.startswith("_checkpoint_without_reentrant_generator")]:
            stack.enter_context(overriding(checkpoint, name, no_recomputation))
        if "torch._dynamo" in sys.modules:  # otherwise nothing is compiled, and importing it takes seconds
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield
