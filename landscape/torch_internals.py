"""Every private name of PyTorch that the package uses, and every patch that it applies.

Each has its reason here, and a test in tests/test_torch_internals.py that fails when PyTorch
changes it. A patch lasts for one `with` block.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn, overrides
from torch.autograd.graph import Node
from torch.nn.utils import parametrizations
from torch.utils import _pytree, checkpoint

# Batches nest tensors in any container that has been registered with PyTorch's own tree functions.
tree_leaves = _pytree.tree_leaves
tree_map = _pytree.tree_map

# One kernel launch for a list of tensors, as in torch.optim. A loop would take one for each.
foreach_add_ = torch._foreach_add_
foreach_addcmul_ = torch._foreach_addcmul_
foreach_div = torch._foreach_div
foreach_lerp_ = torch._foreach_lerp_
foreach_mul_ = torch._foreach_mul_
foreach_sqrt = torch._foreach_sqrt

# Both weight-norm APIs call this kernel, whose second derivative is wrong.
fused_weight_norm = torch._weight_norm

# GradScaler divides its loss scale out of the gradients with this call, and offers no hook.
unscale_gradients = torch._amp_foreach_non_finite_check_and_unscale_

# `reshape` is traced as this operation, which fails on the layouts that vmap chooses.
unsafe_view = torch.ops.aten._unsafe_view.default

# The class behind `parametrizations.spectral_norm`, which has no public name.
SpectralNormParametrization = parametrizations._SpectralNorm

# Runs a block out of sight of every TorchFunctionMode, for bookkeeping inside autograd's hooks.
outside_modes = torch._C.DisableTorchFunction

# torch.save writes these functions' names into every file, so they are part of its format.
# They are only compared with what a file names, and never imported.
REBUILD_TENSOR = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2")
REBUILD_TENSOR_WITH_DTYPE = "torch._utils._rebuild_tensor_v3"
REBUILD_PARAMETER = (
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
)
REBUILD_SUBCLASS = "torch._tensor._rebuild_from_type_v2"
LOAD_STORAGE = "torch.storage._load_from_bytes"

# FSDP's local state dicts keep a network under one of these keys; the second is the older one.
FLAT_PARAMETER_KEYS = ("_flat_param", "flat_param")


def untyped_storage(storage: torch.TypedStorage) -> torch.UntypedStorage:
    """The bytes of a storage that torch.load hands to an unpickler.

    The public `untyped()` warns that TypedStorage is deprecated, though torch.load still makes it.
    """
    return storage._untyped_storage


def pickled_module_members(attributes: Mapping[Any, Any]) -> list[object] | None:
    """The parameters, saved buffers and submodules of a pickled module, each by name.

    `torch.save(module)` stores the module's private attributes. Its class is never imported, so
    there is no `state_dict()` to call. None means that these are not a module's attributes.
    """
    if "_parameters" not in attributes or "_modules" not in attributes:
        return None
    unsaved = attributes.get("_non_persistent_buffers_set", ())
    buffers: dict[str, Tensor] = {}
    for name, buffer in attributes.get("_buffers", {}).items():
        if name not in unsaved:
            buffers[name] = buffer
    return [attributes["_parameters"], buffers, attributes["_modules"]]


def spectral_norm_vectors(parametrization: nn.Module) -> tuple[Tensor, Tensor] | None:
    """The stored power iterates u and v. A weight of one dimension has none."""
    if not hasattr(parametrization, "_u"):
        return None
    return parametrization.get_buffer("_u"), parametrization.get_buffer("_v")


def forward_pre_hooks(module: nn.Module) -> list[Callable[..., Any]]:
    """The older spectral norm is one of these, and a module has no public list of them."""
    return list(getattr(module, "_forward_pre_hooks", {}).values())


def tensor_tables(module: nn.Module) -> tuple[Any, Any]:
    """The module's own parameters and buffers, as tables that accept any tensor.

    `setattr` would run the module's code. `torch.func.functional_call` writes to the same tables,
    but only for the length of one call to one module.
    """
    return module._parameters, module._buffers


def compiled_original(module: nn.Module) -> nn.Module | None:
    """The module inside the wrapper that `torch.compile` returns."""
    return getattr(module, "_orig_mod", None)


def has_gradient_hooks(parameter: Tensor) -> bool:
    """Whether `register_hook` was used on it. Such a hook may change the gradient."""
    return bool(parameter._backward_hooks)


def write_count(tensor: Tensor) -> int:
    """How often the tensor has been changed in place: the test for a write that reads no values."""
    return tensor._version


def is_awaited(node: Node | None) -> bool:
    """Whether the running backward pass wants the gradient that would go to `node`.

    `ctx.needs_input_grad` is fixed at the forward pass. Going by it, a convolution would compute
    weight gradients for the opponent, which nobody asked for.
    """
    return node is not None and torch._C._will_engine_execute_node(node)


def remove_mode(mode: overrides.TorchFunctionMode) -> None:
    """Leave a mode wherever it is on the stack: the user's own blocks may lie above it."""
    stack = overrides._get_current_function_mode_stack()
    above = stack[stack.index(mode) + 1 :]
    for _ in range(len(above) + 1):
        overrides._pop_mode()
    for other in above:
        overrides._push_mode(other)


@contextmanager
def overriding(target: object, name: str, value: object) -> Iterator[None]:
    """Set an attribute for the length of a block."""
    before = getattr(target, name)
    setattr(target, name, value)
    try:
        yield
    finally:
        setattr(target, name, before)


@contextmanager
def _adding(target: type, name: str, value: object) -> Iterator[None]:
    """Give a class an attribute that it otherwise inherits."""
    if name in vars(target):
        with overriding(target, name, value):
            yield
        return
    setattr(target, name, value)
    try:
        yield
    finally:
        delattr(target, name)


def inside_custom_function() -> bool:
    """Whether the `forward` of an autograd Function is running, or inference mode is on.

    Gradients are off there as under `no_grad`, but that is no stop-gradient. Only these two also
    switch off forward-mode gradients.
    """
    return not torch._C._is_fwd_grad_enabled()


@contextmanager
def wrapping_custom_functions(
    wrap: Callable[[type, Callable[..., Any]], Callable[..., Any]],
) -> Iterator[None]:
    """Run `wrap(cls, forward)` in place of the `forward` of every autograd Function.

    A mode does not see `apply`, and code often binds it early. But `apply` looks up `forward` on
    the class at each call, and the metaclass can answer.
    """

    def look_up(cls: type, name: str) -> Any:
        value = type.__getattribute__(cls, name)
        return wrap(cls, value) if name == "forward" else value

    with _adding(type(torch.autograd.Function), "__getattribute__", look_up):
        yield


def _make_variable(cls: type, *args: Any, **kwargs: Any) -> Tensor:
    if not args or not isinstance(args[0], Tensor):
        return type.__call__(cls, *args, **kwargs)
    wants_gradient = args[1] if len(args) > 1 else kwargs.get("requires_grad", False)
    variable = args[0].detach()
    return variable.requires_grad_() if wants_gradient else variable


@contextmanager
def variable_as_detach() -> Iterator[None]:
    """Spell `Variable(x)`, with which older code cuts the graph, as a `detach` that modes see."""
    with _adding(type(torch.autograd.Variable), "__call__", _make_variable):
        yield


# The entry to non-reentrant checkpointing. Later releases of torch added the first name.
_CHECKPOINT_ENTRY = next(
    name
    for name in (
        "_checkpoint_without_reentrant_generator_impl",
        "_checkpoint_without_reentrant_generator",
    )
    if hasattr(checkpoint, name)
)
_enter_checkpoint = getattr(checkpoint, _CHECKPOINT_ENTRY)


@contextmanager
def activation_checkpointing(recompute: bool) -> Iterator[None]:
    """Make `torch.utils.checkpoint` work with `autograd.grad` and with modes, or switch it off.

    The reentrant form refuses `autograd.grad`, so it becomes the other form. That one recomputes
    during the backward pass, when no mode is active, so it is given the forward pass's modes.
    Without `recompute`, activations are simply kept, which a graph that serves many products needs.
    """

    def enter(segment: Callable[..., Any], *args: Any, **kwargs: Any) -> Iterator[None]:
        if not recompute:
            return iter([None])
        return _enter_checkpoint(_under_present_modes(segment), *args, **kwargs)

    def not_reentrant(segment: Callable[..., Any], keep_random_state: bool, *inputs: Any) -> Any:
        return checkpoint.checkpoint(
            segment, *inputs, use_reentrant=False, preserve_rng_state=keep_random_state
        )

    with (
        overriding(checkpoint, _CHECKPOINT_ENTRY, enter),
        overriding(checkpoint, "CheckpointFunction", SimpleNamespace(apply=not_reentrant)),
    ):
        yield


def _under_present_modes(segment: Callable[..., Any]) -> Callable[..., Any]:
    modes: Sequence[overrides.TorchFunctionMode] = overrides._get_current_function_mode_stack()

    def run(*args: Any, **kwargs: Any) -> Any:
        active = overrides._get_current_function_mode_stack()
        with ExitStack() as stack:
            for mode in modes:
                if mode not in active:
                    stack.enter_context(mode)
            return segment(*args, **kwargs)

    return run


@contextmanager
def eager_execution() -> Iterator[None]:
    """Run compiled modules eagerly. Their graphs have no second derivative, and hide their calls.

    If the compiler has not been imported nothing is compiled, and importing it takes seconds.
    """
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


@contextmanager
def ignoring_cudnn_flags() -> Iterator[None]:
    """Make `torch.backends.cudnn.flags(...)` do nothing.

    It reads the older TF32 flag, which raises once the newer one is set, and it would switch TF32
    back on. Setting the older flag is no way out, since that cannot be undone.
    """
    cudnn_module = vars(torch.backends.cudnn)["m"]
    with overriding(cudnn_module, "set_flags", lambda *flags, **named: ()):
        yield
