"""Code whose second derivatives cannot be trusted is refused, and sound code is not."""

import numpy as np
import pytest
import torch
from helpers import (
    assert_jacobian_is_right,
    difference_matrix,
    direction,
    mlp,
    small_gan,
)
from layer_table import Apply, critic
from torch import nn
from torch.nn import functional

import landscape as ls


def cube(second_derivative):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            return grad * 3 * (x if second_derivative == "right" else x.detach()) ** 2

    if second_derivative == "missing":
        Cube.backward = staticmethod(torch.autograd.function.once_differentiable(Cube.backward))
    return Apply(Cube.apply)


@pytest.mark.parametrize("second_derivative", ["wrong", "missing"])
def test_the_self_check_names_a_faulty_layer(second_derivative):
    with pytest.raises(
        ls.DerivativeError, match=r"Cube.*layer discriminator\.2 \(Apply\).*no-check"
    ):
        ls.spectrum(small_gan(critic(nn.LayerNorm(12), cube(second_derivative))))


def test_a_sound_custom_function_passes():
    assert_jacobian_is_right(small_gan(critic(cube("right"))))


def test_a_random_generator_of_the_codes_own_is_seeded_and_put_back():
    own = np.random.default_rng(0)
    assert_jacobian_is_right(small_gan(critic(Apply(lambda x: x * own.uniform(0.5, 1.5)))))
    assert own.random() == np.random.default_rng(0).random()


def test_the_self_check_refuses_randomness_that_the_seed_cannot_fix():
    factors = iter(np.random.default_rng(0).uniform(0.5, 1.5, 10_000))
    game = small_gan(critic(Apply(lambda x: x * next(factors))))
    with pytest.raises(ls.DerivativeError, match="two evaluations"):
        ls.spectrum(game)
    assert not ls.spectrum(game, k=2, cache=0, check=False, max_products=40).converged


def test_a_value_that_leaves_autograd_is_refused():
    game = small_gan(critic(Apply(lambda x: x / x.std().item())))
    with pytest.raises(ls.DerivativeError, match=r"\.item\(\)"):
        ls.spectrum(game)


def test_a_layer_that_asserts_float32_never_sees_anything_else():
    def strict(x):
        assert x.dtype == torch.float32
        return x

    game = ls.gan(mlp(3, 5, 4).float(), critic(Apply(strict)), torch.randn(16, 4), "wgan-gp", 3)
    assert ls.diagnose(game, k=2).answers["stationary"] == "no"


def fused_activation(is_sound):
    """Like StyleGAN2's: a kernel that autograd cannot see, with a backward Function of its own."""

    def kernel(x, gate):
        x, gate = x.detach().numpy(), gate.detach().numpy()
        return torch.from_numpy(np.where(gate > 0, 1.0, 0.2) * x)

    class Backward(torch.autograd.Function):
        @staticmethod
        def forward(ctx, grad, out):
            ctx.save_for_backward(out)
            return kernel(grad, out)

        @staticmethod
        def backward(ctx, grad):
            (out,) = ctx.saved_tensors
            return (Backward.apply if is_sound else kernel)(grad, out), None

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            out = kernel(x, x)
            ctx.save_for_backward(out)
            return out

        @staticmethod
        def backward(ctx, grad):
            return Backward.apply(grad, *ctx.saved_tensors)

    return Apply(Fused.apply)


def test_a_compiled_kernel_is_checked_alone_to_the_order_that_the_game_needs():
    unsound = small_gan(critic(fused_activation(False)), device="cpu")
    exact = np.abs(np.linalg.eigvals(difference_matrix(unsound))).max()
    assert abs(ls.spectrum(unsound, k=2).eigenvalues[0]) == pytest.approx(exact)
    with pytest.raises(ls.DerivativeError, match="Fused"):
        ls.jacobian(unsound) @ direction(unsound)
    assert_jacobian_is_right(small_gan(critic(fused_activation(True)), r1=1, device="cpu"))
    with pytest.raises(ls.DerivativeError, match=r"Fused.*discriminator\.1 \(Apply\)"):
        ls.jacobian(small_gan(critic(fused_activation(False)), r1=1, device="cpu"))


def test_float32_code_with_constants_of_its_own_passes_the_self_check():
    generator, discriminator, mixing = mlp(3, 5, 4).float(), mlp(4, 6, 1).float(), torch.randn(4, 4)

    def losses(real):
        fake = generator(torch.FloatTensor(np.random.randn(8, 3))).float() @ mixing
        loss = functional.binary_cross_entropy_with_logits
        ones = torch.ones(8, 1, dtype=torch.float32)  # the batch size is written into the losses
        return {
            "g": loss(discriminator(fake), ones),
            "d": loss(discriminator(real) - discriminator(fake), ones),
        }

    assert ls.spectrum(
        ls.Game({"g": generator, "d": discriminator}, losses, [torch.randn(8, 4)]), k=3
    ).converged
