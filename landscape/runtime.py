"""Process-wide state that decides the numbers and their speed: device, random generators, precision, allocator."""

import ctypes
import platform
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import psutil
import torch

from landscape.errors import LandscapeError, cause, require_count

Device = str | torch.device | None

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_reusing = threading.Lock()


def choose_device(device: Device) -> torch.device:
    """The named device, or CUDA when there is one, else the CPU."""
    try:
        return torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise LandscapeError(f"Device {device!r} is not available ({cause(error)}). Try 'cpu'.") from error


def total_memory(device: torch.device) -> int:
    """Bytes of memory on the device."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[1]
    return psutil.virtual_memory().total


def stack_width(device: torch.device, each: int, asked: int | None) -> int:
    """How many points or vectors of `each` bytes share a launch: as asked, or to fill half of a GPU's free memory."""
    if asked is not None:
        require_count("`stack`", asked)
        return asked
    return max(1, min(16, torch.cuda.mem_get_info(device)[0] // 2 // max(each, 1))) if device.type == "cuda" else 1


def derive_seed(seed: int, *stream: int) -> int:
    """An independent seed for one use of `seed`."""
    return int(np.random.SeedSequence([seed % 2**64, *stream]).generate_state(1)[0])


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
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            reseed(derive_seed(seed), device)
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


@contextmanager
def overriding(target: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute for the length of a block."""
    before = getattr(target, name)
    setattr(target, name, value)
    try:
        yield
    finally:
        setattr(target, name, before)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Have glibc keep freed activations for the next batch. Faulting them in again costs a fifth of the time."""
    with ExitStack() as stack:
        if _GLIBC and not _reusing.locked():
            stack.enter_context(_reusing)
            # glibc cannot report its thresholds. Afterwards they get the values that it grows them to by itself.
            for option, during, after in ((_TRIM_THRESHOLD, 2**30, 2**26), (_MMAP_THRESHOLD, 2**28, 2**25)):
                _GLIBC.mallopt(option, during)
                stack.callback(_GLIBC.mallopt, option, after)
        yield


@contextmanager
def precision(device: torch.device, tf32: bool) -> Iterator[None]:
    """Record gradients at full precision, whatever context the caller is in."""
    backends: Any = torch.backends
    setting = "tf32" if tf32 else "ieee"
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        overriding(backends.cudnn.conv, "fp32_precision", setting),
        overriding(backends.cudnn.rnn, "fp32_precision", setting),
        overriding(backends.cuda.matmul, "fp32_precision", setting),
        overriding(backends.mkldnn.matmul, "fp32_precision", "ieee"),
    ):
        yield
