"""The faster layers against PyTorch's own."""

import pytest
import torch
from helpers import (
    relative_error,
)
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from landscape.autodiff.layers import convolution
from landscape.autodiff.layers.normalisation import batch_norm


@given(
    st.integers(1, 3),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(0, 2),
    st.integers(4, 7),
    st.booleans(),
)
def test_fast_convolutions_match_torch_to_the_third_derivative(
    channels, kernel, stride, padding, side, transposed
):
    padding = min(padding, kernel - 1)
    x, w = (
        torch.randn(2, channels, side, 4).double(),
        torch.randn(channels, channels, kernel, kernel).double(),
    )

    def derivatives(convolve):
        inputs = [x.clone().requires_grad_(), w.clone().requires_grad_()]
        value = convolve(*inputs, None, stride, padding).sin().sum()
        for _ in range(3):
            found = torch.autograd.grad(value, inputs, create_graph=True)
            value = sum(piece.square().sum() for piece in found)
        return torch.cat([piece.detach().flatten() for piece in found])

    name = "conv_transpose2d" if transposed else "conv2d"
    assert (
        relative_error(
            derivatives(getattr(convolution, name)), derivatives(getattr(functional, name))
        )
        < 1e-9
    )


@pytest.mark.parametrize("shape", [(5, 3), (3, 2, 4), (3, 2, 2, 3)])
def test_batch_norm_is_right_to_the_third_derivative(shape):
    def layer(x, weight, bias):
        return batch_norm(x, None, None, weight, bias, True)

    def gradient(*inputs):
        return torch.autograd.grad(layer(*inputs).sin().sum(), inputs, create_graph=True)

    inputs = [
        torch.randn(size, dtype=torch.float64, requires_grad=True)
        for size in (shape, shape[1], shape[1])
    ]
    assert torch.allclose(
        layer(*inputs), nn.functional.batch_norm(inputs[0], None, None, *inputs[1:], True)
    )
    assert torch.autograd.gradcheck(layer, inputs)
    assert torch.autograd.gradcheck(gradient, inputs)
    assert torch.autograd.gradgradcheck(gradient, inputs, fast_mode=True)
