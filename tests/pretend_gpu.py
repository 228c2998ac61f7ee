"""A pretend GPU: real numbers on the CPU, under CUDA's rules about where tensors may meet.

Each storage carries its place, so views follow it. One mode answers `.device` and moves tensors,
and another checks every operation, backward passes included. It cannot show cuDNN, NCCL or memory.
"""

import contextlib
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
GPU, HOST = "cuda", "cpu"
UNKNOWN = "unknown"  # made inside PyTorch from another tensor's options, which no mode sees
INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default}
INDEXING |= {aten._index_put_impl_.default}


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return tensor.untyped_storage() if tensor.layout == torch.strided else None


def _place_of(tensor):
    return getattr(_storage(tensor), "place", HOST)


def _put(tensor, place):
    if _storage(tensor) is not None:
        _storage(tensor).place = place
    return tensor


def _named_place(device):
    return GPU if isinstance(device, int) or torch.device(device).type == "cuda" else HOST


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class _PlacementRules(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation is aten.copy_.default:
            return operation(*args, **kwargs)
        inputs = _tensors(args, kwargs)
        if operation in INDEXING and _place_of(args[0]) != HOST:  # indices may be on the host
            inputs = _tensors(args[0], args[2:])
        places = {_place_of(tensor) for tensor in inputs}
        has_host_array = any(_place_of(tensor) == HOST and tensor.ndim for tensor in inputs)
        writes_to_host = operation._schema.is_mutable and inputs and _place_of(inputs[0]) == HOST
        if GPU in places and (has_host_array or writes_to_host):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")

        result = operation(*args, **kwargs)
        place = HOST if has_host_array or places == {HOST} else UNKNOWN
        settled = {id(_storage(tensor)) for tensor in inputs if _place_of(tensor) != UNKNOWN}
        for tensor in _tensors(result):
            if id(_storage(tensor)) not in settled:
                _put(tensor, GPU if GPU in places else place)
        return result


def _move(tensor, place, dtype=None, copy=False, **options):
    crosses = _place_of(tensor) not in (place, UNKNOWN)
    return _put(tensor.to(dtype or tensor.dtype, copy=copy or crosses, **options), place)


def _to(tensor, *args, copy=False, **kwargs):
    options = {"memory_format": kwargs.pop("memory_format")} if "memory_format" in kwargs else {}
    if args and isinstance(args[0], Tensor):
        return _move(tensor, _place_of(args[0]), args[0].dtype, copy, **options)
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    place = _place_of(tensor) if device is None else _named_place(device)
    return _move(tensor, place, dtype, copy, **options)


_MOVES = {
    Tensor.to: _to,
    Tensor.cpu: lambda tensor: _move(tensor, HOST),
    Tensor.cuda: lambda tensor, *_, **__: _move(tensor, GPU),
    Tensor.type_as: lambda tensor, other: _move(tensor, _place_of(other), other.dtype),
    Tensor.device.__get__: lambda tensor: torch.device("cuda:0" if tensor.is_cuda else "cpu"),
}


class _Devices(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in _MOVES:
            return _MOVES[function](*args, **kwargs)
        if function in (Tensor.numpy, Tensor.__array__) and args[0].is_cuda:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if function is torch.autograd.grad:
            for output, seed in zip(
                _tensors(args[0]), _tensors(kwargs.get("grad_outputs")), strict=False
            ):
                if seed.ndim and {_place_of(output), _place_of(seed)} == {GPU, HOST}:
                    raise RuntimeError("invalid gradient: it is on another device")
        if function is torch._C._nn._parse_to or isinstance(function, torch._ops.OpOverload):
            return function(*args, **kwargs)

        inputs = _tensors(args, kwargs)
        place = None if inputs else HOST
        if kwargs.get("device") is not None:
            place, kwargs["device"] = _named_place(kwargs["device"]), HOST
        elif function is Tensor.new_tensor:
            place = _place_of(args[0])
        result = function(*args, **kwargs)
        if not isinstance(result, Tensor):
            return result
        if place is not None:
            is_shared = any(
                _storage(x) is _storage(result) and _place_of(x) != place for x in inputs
            )
            result = _put(result.clone() if is_shared else result, place)
        generator = kwargs.get("generator")
        if generator is not None and _place_of(result) not in (generator.device.type, UNKNOWN):
            raise RuntimeError("The generator is on another device")
        return result


class _Generator(torch.Generator):
    def __new__(cls, device=HOST):
        return super().__new__(cls)

    def __init__(self, device=HOST):
        self.place = _named_place(device)

    @property
    def device(self):
        return torch.device(self.place)


@contextlib.contextmanager
def pretend_gpu(free_bytes=20 * 2**30):
    generator = torch.Generator()
    patches = {
        "torch.cuda.is_available": lambda: True,
        "torch.cuda._lazy_init": lambda: None,
        "torch.cuda.current_device": lambda: 0,
        "torch.cuda.mem_get_info": lambda device=None: (free_bytes, 2 * free_bytes),
        "torch.cuda.memory_reserved": lambda device=None: 0,
        "torch.cuda.memory_allocated": lambda device=None: 0,
        "torch.cuda.is_bf16_supported": lambda *_, **__: True,
        "torch.cuda.default_generators": (generator,),
        "torch.cuda.get_rng_state": lambda device=None: generator.get_state(),
        "torch.cuda.set_rng_state": lambda state, device=None: generator.set_state(state),
        "torch.cuda.is_current_stream_capturing": lambda: False,
        "torch.Generator": _Generator,
    }
    with contextlib.ExitStack() as stack:
        for name, value in patches.items():
            stack.enter_context(mock.patch(name, value))
        # These are set on the class, since backward passes run outside the modes.
        for name, is_gpu in (("is_cuda", True), ("is_cpu", False)):
            answer = property(lambda tensor, is_gpu=is_gpu: (_place_of(tensor) == GPU) == is_gpu)
            stack.enter_context(mock.patch.object(Tensor, name, answer))
        stack.enter_context(_PlacementRules())
        stack.enter_context(_Devices())
        yield
