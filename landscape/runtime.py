"""What decides the numbers besides the game: the device, random state and precision."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import Any

import numpy as np
import torch

from landscape.errors import LandscapeError, cause
from landscape.torch_internals import ignoring_cudnn_flags, overriding

Device = str | torch.device | None
CPU = torch.device("cpu")

_default_device: ContextVar[Device] = ContextVar("default_device", default=None)


def choose_device(device: Device) -> torch.device:
    """The named device, or CUDA when there is one, else the CPU."""
    name = device or _default_device.get() or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        if torch.device(name).type not in ("cpu", "cuda"):
            raise LandscapeError(
                f"Device {name!r} is not supported, since the analyses need float64. "
                "Use 'cpu' or 'cuda'."
            )
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise LandscapeError(
            f"Device {name!r} is not available ({cause(error)}). Try 'cpu'."
        ) from error


@contextmanager
def default_device(device: Device) -> Iterator[None]:
    """Have the games that are built in this block, and name no device, use this one."""
    token = _default_device.set(device or _default_device.get())
    try:
        yield
    finally:
        _default_device.reset(token)


class Stream(IntEnum):
    """The uses of a game's seed. Stored runs depend on these numbers."""

    SAMPLE = 0
    TRAINING_ORDER = 1
    TRAINING_STEP = 2
    SOLVER = 3
    PATH = 4
    NEW_DRAW = 5
    BATCH = 6


def derive_seed(seed: int, stream: Stream, *numbers: int) -> int:
    """An independent seed for one use of `seed`."""
    entropy = [seed % 2**64, stream, *numbers]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


def reseed(seed: int, device: torch.device) -> None:
    """Seed every global generator that a user's networks or losses might draw from."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def private_randomness(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators for a block, and hand the caller's states back afterwards."""
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            reseed(derive_seed(seed, Stream.SAMPLE), device)
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


@contextmanager
def recording_gradients(device: torch.device) -> Iterator[None]:
    """Undo any `no_grad`, `inference_mode` or `autocast` that the caller is in."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        yield


@contextmanager
def float32_precision(device: torch.device, tf32: bool) -> Iterator[None]:
    """Keep every bit of float32 in products and convolutions, or on CUDA allow TensorFloat-32.

    A setting that inherits from its parent stops doing so once it is written to. So the settings
    are visited from the root down, and only those that still differ are changed and put back.
    """
    backends: Any = torch.backends
    on_gpu = device.type == "cuda"
    if on_gpu:
        settings = [backends.cudnn, backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul]
    else:
        settings = [backends.mkldnn, backends.mkldnn.conv, backends.mkldnn.matmul]
    wanted = "tf32" if tf32 and on_gpu else "ieee"
    with ExitStack() as stack:
        if on_gpu or any(s.fp32_precision not in ("none", "ieee") for s in settings):
            stack.enter_context(ignoring_cudnn_flags())
            for setting in (backends, *settings):
                if setting.fp32_precision != wanted:
                    stack.enter_context(overriding(setting, "fp32_precision", wanted))
        yield
