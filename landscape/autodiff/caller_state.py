"""Everything of the caller's that a game's code can reach, so that it can be put back.

Losses and modules keep state: running statistics, a pool of earlier fakes, a list of logged values.
It is found by following references from the code: closures, the globals that it names, attributes,
and containers.
"""

import functools
import operator
import random
import sys
import sysconfig
import types
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from landscape.torch_internals import tensor_tables

# Longer containers and larger arrays are datasets. Comparing them after each batch would be slow,
# so only what was appended to such a list is taken back.
LONGEST_CONTAINER = 10_000
LARGEST_ARRAY_BYTES = 2**24

RandomSource = torch.Generator | np.random.Generator | np.random.RandomState | random.Random
PLAIN_VALUES = (bool, int, float, complex, str, bytes, type(None))

_NEVER_ENTERED = sys.stdlib_module_names | {"torch", "numpy", "scipy", "matplotlib"}
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib")})
_ABSENT = object()


class Holder:
    """A place that holds references. `original` is what it held when it was found."""

    def __init__(self, target: Any, key: object = None) -> None:
        self.target = target
        self.key = key
        self.original = self.read()
        self.start = self.original

    def read(self) -> list[object]:
        raise NotImplementedError

    def write(self, content: list[object]) -> None:
        raise NotImplementedError

    def make_hold(self, content: list[object]) -> None:
        present = self.read()
        if len(present) != len(content) or not all(map(operator.is_, present, content)):
            self.write(content)


class _Dictionary(Holder):
    def read(self) -> list[object]:
        return [*self.target.keys(), *self.target.values()]

    def write(self, content: list[object]) -> None:
        half = len(content) // 2
        wanted = dict(zip(content[:half], content[half:], strict=True))
        for key in [key for key in self.target if key not in wanted]:
            del self.target[key]
        self.target.update(wanted)


class _Collection(Holder):
    def read(self) -> list[object]:
        return list(self.target)

    def write(self, content: list[object]) -> None:
        self.target.clear()
        if isinstance(self.target, set):
            self.target.update(content)
        else:
            self.target.extend(content)


class _EndOfList(Holder):
    """What follows the first `key` items."""

    def read(self) -> list[object]:
        return self.target[self.key :]

    def write(self, content: list[object]) -> None:
        self.target[self.key :] = content


class _Entry(Holder):
    def read(self) -> list[object]:
        return [self.target[self.key] if self.key in self.target else _ABSENT]  # noqa: SIM401

    def write(self, content: list[object]) -> None:
        if content[0] is _ABSENT:
            del self.target[self.key]
        else:
            self.target[self.key] = content[0]


class _Attribute(Holder):
    def read(self) -> list[object]:
        try:
            return [getattr(self.target, str(self.key), _ABSENT)]
        except ValueError:  # a closure's variable that has no value yet
            return [_ABSENT]

    def write(self, content: list[object]) -> None:
        if content[0] is _ABSENT:
            delattr(self.target, str(self.key))
        else:
            setattr(self.target, str(self.key), content[0])


class CallerState:
    """What `explore` has found, in the order in which it was found."""

    def __init__(self) -> None:
        self.holders: list[Holder] = []
        self.modules: list[nn.Module] = []
        self.tensors: dict[int, Tensor] = {}
        self.code: list[types.CodeType] = []
        self.arrays: list[np.ndarray] = []
        self.plain_values: list[object] = []
        self._array_copies: list[tuple[np.ndarray, np.ndarray]] = []
        self._random_states: list[tuple[RandomSource, Any]] = []
        self._seen: dict[int, object] = {}

    def __contains__(self, value: object) -> bool:
        return id(value) in self._seen

    def explore(self, roots: Iterable[object]) -> None:
        pending = deque(roots)
        while pending:
            value = pending.popleft()
            if isinstance(value, PLAIN_VALUES):
                self.plain_values.append(value)
            elif id(value) not in self._seen:
                self._seen[id(value)] = value
                pending.extend(self._visit(value))

    def rewind(self, stand_ins: Mapping[int, Tensor]) -> None:
        """Go back to each holder's `start`, with these tensors in place of those with their ids."""
        for holder in self.holders:
            holder.make_hold([stand_ins.get(id(value), value) for value in holder.start])
        self._restore_arrays()

    def reseed(self, seed: int) -> None:
        for offset, (source, _) in enumerate(self._random_states, start=1):
            _reseed(source, (seed + offset) % 2**32)

    def restore(self) -> None:
        """Put everything back as it was found."""
        for holder in self.holders:
            holder.make_hold(holder.original)
        self._restore_arrays()
        for source, state in self._random_states:
            _set_random_state(source, state)

    def _restore_arrays(self) -> None:
        for array, copy in self._array_copies:
            np.copyto(array, copy)

    def _hold(self, holder: Holder) -> list[object]:
        self.holders.append(holder)
        return holder.original

    def _visit(self, value: Any) -> Iterator[object]:
        """Take note of `value`, and yield what it refers to."""
        if isinstance(value, Tensor):
            self.tensors[id(value)] = value
        elif isinstance(value, np.ndarray):
            self.arrays.append(value)
            if value.flags.writeable and value.nbytes <= LARGEST_ARRAY_BYTES:
                self._array_copies.append((value, value.copy()))
        elif isinstance(value, RandomSource) and not isinstance(value, random.SystemRandom):
            self._random_states.append((value, _random_state(value)))
        elif isinstance(value, dict | list | set | deque | tuple):
            yield from self._visit_container(value)
        elif isinstance(value, types.FunctionType):
            yield from self._visit_function(value)
        elif isinstance(value, types.MethodType):
            yield from (value.__self__, value.__func__)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, type):
            yield from self._visit_class(value)
        elif isinstance(value, nn.Module):
            yield from self._visit_module(value)
        elif not isinstance(value, types.ModuleType):
            yield from self._visit_instance(value)

    def _visit_container(self, container: Any) -> Iterable[object]:
        if len(container) > LONGEST_CONTAINER:
            if isinstance(container, list):
                self._hold(_EndOfList(container, len(container)))
            return ()
        if isinstance(container, tuple):
            return container
        kind = _Dictionary if isinstance(container, dict) else _Collection
        return self._hold(kind(container))

    def _visit_function(self, function: types.FunctionType) -> Iterator[object]:
        for cell in function.__closure__ or ():
            yield from self._hold(_Attribute(cell, "cell_contents"))
        if is_library(function.__module__):
            return
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        codes = list(_nested_code(function.__code__))
        self.code += codes
        names = sorted({name for code in codes for name in code.co_names})
        namespaces = [function.__globals__]
        for namespace in namespaces:
            for name in names:
                if name not in namespace and namespace is not function.__globals__:
                    continue
                (value,) = self._hold(_Entry(namespace, name))
                is_users_module = isinstance(value, types.ModuleType) and not is_library(
                    value.__name__
                )
                if is_users_module and all(vars(value) is not known for known in namespaces):
                    namespaces.append(vars(value))
                yield value

    def _visit_class(self, cls: type) -> Iterator[object]:
        yield from cls.__bases__
        if is_library(cls.__module__):
            return
        for name, value in list(vars(cls).items()):
            if isinstance(value, (*PLAIN_VALUES, Tensor)) and not name.startswith("__"):
                self._hold(_Attribute(cls, name))
            yield value

    def _visit_module(self, module: nn.Module) -> Iterator[object]:
        self.modules.append(module)
        yield type(module)
        yield from module.children()
        if isinstance(module, torch.jit.ScriptModule):  # its state is held by a C++ object
            self._hold(_Attribute(module, "training"))
            for table in tensor_tables(module):
                for name, _ in table.items():
                    yield from self._hold(_Entry(table, name))
            return
        yield from tensor_tables(module)
        for value in self._hold(_Dictionary(vars(module))):
            # A module has a dozen tables of hooks, nearly always empty. They are passed over.
            if not (type(value).__name__ == "OrderedDict" and not value):
                yield value

    def _visit_instance(self, instance: object) -> Iterator[object]:
        package = type(instance).__module__.partition(".")[0]
        is_record = isinstance(instance, Namespace | types.SimpleNamespace)
        if not is_record and package in _NEVER_ENTERED | {"landscape"}:
            return
        attributes: list[object] = []
        if hasattr(instance, "__dict__") and isinstance(vars(instance), dict):
            attributes += self._hold(_Dictionary(vars(instance)))
        for name in getattr(type(instance), "__slots__", ()):
            if not name.startswith("__"):
                attributes += self._hold(_Attribute(instance, name))
        if is_record or not is_library(type(instance).__module__):
            yield from (type(instance), *attributes)
        else:
            # A library's object may be a pool of fakes, or the door to a whole trainer with
            # threads of its own. Only its own tensors and modules are followed.
            yield from filter(_holds_only_torch_objects, attributes)


@functools.cache
def is_library(module_name: str | None) -> bool:
    name = module_name or ""
    if name.partition(".")[0] in _NEVER_ENTERED | {"landscape"}:
        return True
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return file.startswith(_LIBRARY_FOLDERS)


def _holds_only_torch_objects(value: object) -> bool:
    items = value if isinstance(value, list | deque) else [value]
    return all(isinstance(item, Tensor | nn.Module | RandomSource) for item in items)


def _nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested_code(constant)


def _random_state(source: RandomSource) -> Any:
    if isinstance(source, np.random.Generator):
        return source.bit_generator.state
    return source.getstate() if isinstance(source, random.Random) else source.get_state()


def _set_random_state(source: RandomSource, state: Any) -> None:
    if isinstance(source, np.random.Generator):
        source.bit_generator.state = state
    elif isinstance(source, random.Random):
        source.setstate(state)
    else:
        source.set_state(state)


def _reseed(source: RandomSource, seed: int) -> None:
    if isinstance(source, np.random.Generator):
        source.bit_generator.state = type(source.bit_generator)(seed).state
    elif isinstance(source, torch.Generator):
        source.manual_seed(seed)
    else:
        source.seed(seed)
