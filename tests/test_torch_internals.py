"""Each private name and patch still does what the package relies on."""

import io
import pickletools
import zipfile

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils import parametrizations
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.utils.checkpoint import checkpoint

from landscape import torch_internals as internals
from landscape.autodiff.calls import Interceptor


class Calls(Interceptor):
    def __init__(self):
        super().__init__()
        self.seen = []

    def intercept(self, function, args, kwargs):
        self.seen.append(function)
        return function(*args, **kwargs)


def names_in_file(value):
    stream = io.BytesIO()
    torch.save(value, stream)
    with zipfile.ZipFile(stream) as archive:
        (pickled,) = (archive.read(name) for name in archive.namelist() if name.endswith(".pkl"))
    operations = pickletools.genops(pickled)
    return {text.replace(" ", ".") for code, text, _ in operations if code.name == "GLOBAL"}


def test_trees():
    assert internals.tree_leaves(internals.tree_map(abs, {"a": [-1, (2,)]})) == [1, 2]


def test_operations_on_lists():
    x, two = [torch.tensor([4.0])], [torch.tensor([2.0])]
    internals.foreach_add_(x, two, alpha=2)
    internals.foreach_addcmul_(x, two, two, 2)
    internals.foreach_lerp_(x, two, 0.5)
    internals.foreach_mul_(x, 4)
    assert internals.foreach_div(internals.foreach_sqrt(x), two)[0].item() == 3


def test_weight_norm_and_the_loss_scaler_make_the_calls_that_are_looked_for():
    layer, scaler = parametrizations.weight_norm(nn.Linear(2, 2)), torch.amp.GradScaler("cpu")
    with Calls() as calls:
        scaler.scale(layer(torch.ones(2)).sum()).backward()
        scaler.unscale_(torch.optim.SGD(layer.parameters()))
    assert {internals.fused_weight_norm, internals.unscale_gradients} <= set(calls.seen)


def test_reshape_is_traced_as_an_unsafe_view():
    graph = make_fx(lambda x: x.T.reshape(-1))(torch.ones(2, 3)).graph
    assert internals.unsafe_view in {node.target for node in graph.nodes}


def test_both_kinds_of_spectral_norm_are_found():
    (new,) = parametrizations.spectral_norm(nn.Linear(2, 3)).parametrizations.weight
    (hook,) = internals.forward_pre_hooks(nn.utils.spectral_norm(nn.Linear(2, 3)))
    assert isinstance(new, internals.SpectralNormParametrization)
    assert [len(vector) for vector in internals.spectral_norm_vectors(new)] == [3, 2]
    assert isinstance(hook, SpectralNorm)


def test_a_block_can_hide_from_modes_and_a_mode_can_leave_from_below():
    lower, upper = Calls(), Calls()
    lower.__enter__()
    with upper:
        with internals.outside_modes():
            torch.zeros(1)
        internals.remove_mode(lower)
        torch.ones(1)
    assert (lower.seen, upper.seen) == ([], [torch.ones])


def test_saved_files_name_the_known_functions():
    subclass = torch.ones(1)
    subclass.note = 1
    assert internals.REBUILD_TENSOR[1] in names_in_file(torch.ones(1))
    assert internals.REBUILD_TENSOR_WITH_DTYPE in names_in_file(torch.ones(1, dtype=torch.uint16))
    assert internals.REBUILD_PARAMETER[0] in names_in_file(nn.Parameter(torch.ones(1)))
    assert internals.REBUILD_SUBCLASS in names_in_file(subclass)


@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_a_storages_bytes_and_fsdps_key():
    from torch.distributed.fsdp.fully_sharded_data_parallel import FLAT_PARAM

    assert internals.untyped_storage(torch.ones(3).storage()).nbytes() == 12
    assert internals.FLAT_PARAMETER_KEYS[0] == FLAT_PARAM


def test_a_modules_tables():
    norm = nn.BatchNorm1d(2)
    norm.register_buffer("unsaved", torch.ones(1), persistent=False)
    parameters, buffers, _ = internals.pickled_module_members(vars(norm))
    assert {*parameters, *buffers} == set(norm.state_dict())
    internals.tensor_tables(norm)[0]["weight"] = replacement = torch.zeros(2)
    assert norm.weight is replacement


def test_hooks_and_writes_are_noticed():
    x = nn.Parameter(torch.ones(1))
    before = internals.write_count(x), internals.has_gradient_hooks(x)
    x.detach().add_(1), x.register_hook(abs)
    assert before == (0, False)
    assert (internals.write_count(x), internals.has_gradient_hooks(x)) == (1, True)


def test_a_function_knows_where_it_runs_and_which_gradients_are_wanted():
    seen = []

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, y):
            seen.append(internals.inside_custom_function())
            return x * y

        @staticmethod
        def backward(ctx, grad):
            seen.extend(internals.is_awaited(node) for node, _ in ctx.next_functions)
            return grad, grad

    x, y = (torch.ones((), requires_grad=True) for _ in range(2))
    apply = Product.apply
    with internals.wrapping_custom_functions(lambda cls, forward: seen.append(cls) or forward):
        product = apply(2 * x, 2 * y)
    torch.autograd.grad(product, x)
    with torch.no_grad():
        assert not internals.inside_custom_function()
    assert (seen[0], seen[-3:]) == (Product, [True, True, False])


def test_variable_becomes_a_call_that_modes_see():
    with internals.variable_as_detach(), Calls() as calls:
        variable = torch.autograd.Variable(torch.ones(1), requires_grad=True)
    assert variable.requires_grad
    assert torch.Tensor.detach in calls.seen


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("recompute", [False, True])
def test_checkpointing_works_with_grad_and_under_modes(reentrant, recompute):
    x = torch.ones(2, requires_grad=True)
    with internals.activation_checkpointing(recompute), Calls() as calls:
        y = checkpoint(lambda z: torch.sin(2 * z), x, use_reentrant=reentrant)
        (gradient,) = torch.autograd.grad(y.sum(), x)
    torch.testing.assert_close(gradient, 2 * torch.cos(2 * x))
    assert calls.seen.count(torch.sin) == 1 + recompute


def test_compiled_modules_run_eagerly():
    layer = nn.Linear(1, 1)
    compiled = torch.compile(layer, backend=lambda *_: pytest.fail("it was compiled"))
    with internals.eager_execution():
        compiled(torch.ones(1))
    assert internals.compiled_original(compiled) is layer


def test_cudnn_flags_can_be_ignored():
    with internals.ignoring_cudnn_flags(), torch.backends.cudnn.flags(enabled=False):
        assert torch.backends.cudnn.enabled
