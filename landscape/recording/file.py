"""A recording's file: safetensors, with the calls as compressed JSON. It needs no pickle."""

import hashlib
import importlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from landscape.autodiff.calls import Function, name_of
from landscape.autodiff.tape.program import Constant, Program, Term
from landscape.autodiff.tape.tape import Call, RandomState, Tape
from landscape.errors import LandscapeError, RecordingError, cause
from landscape.files import PathLike, require_version, write_bytes
from landscape.game.game import Roles
from landscape.game.players import Slot
from landscape.recording.contents import (
    Contents,
    Iteration,
    Judging,
    Rows,
    SpectralEntry,
    StateEntry,
)
from landscape.recording.operations import decode, encode, operation_names, operations

FORMAT = "gan-landscape/recording"
VERSION = 1
STRUCTURE = "structure"
LARGEST_STRUCTURE = 2**30  # bytes of JSON, which is some five million calls

Json = Any


def is_recording(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return (file.metadata() or {}).get("format") == FORMAT
    except (OSError, safetensors.SafetensorError):
        return False


def write_recording(contents: Contents, path: PathLike) -> None:
    writer = _Writer()
    text = json.dumps(writer.contents(contents), separators=(",", ":"))
    structure = np.frombuffer(zlib.compress(text.encode()), np.uint8).copy()
    tensors = writer.tensors | {STRUCTURE: torch.from_numpy(structure)}
    metadata = {"format": FORMAT, "version": str(VERSION), "sha256": _checksum(tensors)}
    write_bytes(path, safetensors.torch.save(tensors, metadata))


def read_recording(path: Path, trust: bool) -> Contents:
    """With `trust`, the custom autograd Functions that the file names are imported."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise RecordingError(f"{path} holds tensors, and is not a recording.")
            require_version(path, int(metadata["version"]), VERSION)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if _checksum(tensors) != metadata["sha256"]:
            raise ValueError("its checksum is wrong")
        text = zlib.decompressobj().decompress(tensors[STRUCTURE].numpy(), LARGEST_STRUCTURE)
        return _Reader(tensors, path, trust).contents(json.loads(text))
    except LandscapeError:
        raise
    except (OSError, safetensors.SafetensorError, zlib.error, *_MALFORMED) as error:
        raise RecordingError(
            f"Cannot read {path} as a recording; it may be damaged, cut short or another kind of "
            f"file ({cause(error)})."
        ) from error


_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    hasher = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        hasher.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        hasher.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()


class _Writer:
    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._names: dict[int, str] = {}

    def tensor(self, value: Tensor) -> str:
        if id(value) not in self._names:
            name = self._names[id(value)] = str(len(self.tensors))
            self.tensors[name] = value.to_dense().clone(memory_format=torch.contiguous_format)
        return self._names[id(value)]

    def contents(self, contents: Contents) -> Json:
        players = {
            player: {
                part: [entry._replace(value=self.tensor(entry.value)) for entry in entries]  # type: ignore[arg-type]
                for part, entries in parts.items()
            }
            for player, parts in contents.players.items()
        }
        iterations = [self.iteration(iteration) for iteration in contents.iterations]
        return vars(contents) | {"players": players, "iterations": iterations}

    def iteration(self, iteration: Iteration) -> Json:
        program, judging = iteration.program, iteration.judging
        return {
            "calls": [self.call(call) for call in program.tape.calls],
            "storages": list(program.tape.storages.items()),
            "weights": [(number, astuple(slot)) for number, slot in program.weights.items()],
            "constants": [
                (n, self.tensor(c.value), c.requires_grad) for n, c in program.constants.items()
            ],
            "gradients": [(astuple(slot), terms) for slot, terms in program.gradients.items()],
            "losses": program.losses,
            "judging": judging and vars(judging) | {"real": self.tensor(judging.real)},
        }

    def call(self, call: Call) -> Json:
        described = f"The call to {name_of(call.function)} at {call.place}"
        try:
            arguments = {
                "args": [encode(value) for value in call.args],
                "kwargs": {name: encode(value) for name, value in call.kwargs.items()},
            }
        except TypeError as error:
            raise RecordingError(f"{described} cannot be saved, since it has {error}.") from error
        function: dict[str, object]
        if call.is_apply:
            function = {"custom": _import_path(call)}
        elif call.function in operation_names():
            function = {"function": operation_names()[call.function]}
        else:
            raise RecordingError(
                f"{described} cannot be saved, since it is not one of PyTorch's public tensor "
                "operations. The game from ls.record can still be analysed in the same process."
            )
        random = call.random and (call.random.device_type, self.tensor(call.random.state))
        details = {"outputs": call.outputs, "written": call.written, "place": call.place}
        return (
            function | arguments | details | {"grad_enabled": call.grad_enabled, "random": random}
        )


def _import_path(call: Call) -> tuple[str, str]:
    assert call.custom is not None
    module, name = call.custom.__module__, call.custom.__qualname__
    if module == "__main__" or "<locals>" in name:
        raise RecordingError(
            f"The custom autograd Function {call.custom.__name__}, used at {call.place}, must be "
            "imported when the recording is opened. Define it at the top level of a module other "
            "than the script itself."
        )
    return module, name


class _Reader:
    def __init__(self, tensors: Mapping[str, Tensor], path: Path, trust: bool) -> None:
        self.tensors = tensors
        self.path = path
        self.trust = trust

    def contents(self, stored: Json) -> Contents:
        players = {
            player: {
                part: [self.entry(*entry) for entry in entries] for part, entries in parts.items()
            }
            for player, parts in stored["players"].items()
        }
        rebuilt = {
            "players": players,
            "spectral": [SpectralEntry(*entry) for entry in stored["spectral"]],
            "iterations": [self.iteration(iteration) for iteration in stored["iterations"]],
            "roles": stored["roles"] and Roles(*stored["roles"]),
        }
        return Contents(**stored | rebuilt)

    def entry(
        self, names: list[str], value: str, is_parameter: bool, is_trained: bool
    ) -> StateEntry:
        return StateEntry(names, self.tensors[value], is_parameter, is_trained)

    def iteration(self, stored: Json) -> Iteration:
        program = Program(
            tape=Tape([self.call(call) for call in stored["calls"]], dict(stored["storages"])),
            weights={number: Slot(*slot) for number, slot in stored["weights"]},
            constants={
                n: Constant(self.tensors[name], flag) for n, name, flag in stored["constants"]
            },
            gradients={Slot(*slot): _terms(terms) for slot, terms in stored["gradients"]},
            losses={player: _terms(terms) for player, terms in stored["losses"].items()},
        )
        judging = stored["judging"]
        if judging is None:
            return Iteration(program, None)
        views = {
            n: judging[n] and Rows(*judging[n]) for n in ("fake", "real_scores", "fake_scores")
        }
        return Iteration(
            program, Judging(**judging | views | {"real": self.tensors[judging["real"]]})
        )

    def call(self, stored: Json) -> Call:
        custom = self.custom_function(*stored["custom"]) if "custom" in stored else None
        random = stored["random"]
        return Call(
            function=custom.apply if custom else self.operation(stored["function"]),
            args=tuple(decode(stored["args"])),
            kwargs={name: decode(value) for name, value in stored["kwargs"].items()},
            outputs=tuple(stored["outputs"]),
            written=stored["written"],
            grad_enabled=stored["grad_enabled"],
            random=random and RandomState(random[0], self.tensors[random[1]]),
            place=stored["place"],
            custom=custom,
            is_apply=custom is not None,
        )

    def operation(self, name: str) -> Function:
        if name not in operations():
            raise RecordingError(
                f"{self.path} calls {name!r}, which is not among the tensor operations that a "
                "recording may use."
            )
        return operations()[name]

    def custom_function(self, module: str, name: str) -> type[torch.autograd.Function]:
        if not self.trust:
            raise RecordingError(
                f"{self.path} needs the custom autograd Function {name!r} from the module "
                f"{module!r}, and importing that runs its code. If you trust it, pass trust=True "
                "(--trust)."
            )
        try:
            found: Any = importlib.import_module(module)
            for attribute in name.split("."):
                found = getattr(found, attribute)
        except (ImportError, AttributeError) as error:
            raise RecordingError(
                f"{self.path} needs {name!r} from the module {module!r} ({cause(error)}). Run "
                "this in the training script's folder."
            ) from error
        if not (isinstance(found, type) and issubclass(found, torch.autograd.Function)):
            raise RecordingError(
                f"{self.path} names {module}.{name}, which is no autograd Function."
            )
        return found


def _terms(stored: Json) -> list[Term]:
    return [Term(number, factor) for number, factor in stored]
