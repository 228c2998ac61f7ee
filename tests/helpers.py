"""Small games, and oracles that share no code with the package."""

import os
import socket
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn

import landscape as ls

ROOT = Path(__file__).parent.parent


def parameter(*values):
    return nn.Parameter(torch.tensor(values, dtype=torch.float64))


def linear_game(matrix, centre=None):
    """One player for each half of the coordinates, with the field A·(w − centre)."""
    matrix = torch.as_tensor(matrix, dtype=torch.float64)
    half = len(matrix) // 2
    x, y = parameter(*[0] * half), parameter(*[0] * (len(matrix) - half))
    centre = torch.zeros(len(matrix)) if centre is None else torch.as_tensor(centre)

    def losses(_):
        w = torch.cat([x, y]) - centre.to(x)
        v = (matrix.to(x) @ w).detach()
        return {"x": v[:half] @ x, "y": v[half:] @ y}

    return ls.Game({"x": x, "y": y}, losses)


def point(*values):
    half = len(values) // 2
    values = torch.tensor(values, dtype=torch.float64)
    return {"x": values[:half], "y": values[half:]}


def dirac_gan(gamma=0.0, at=(0.0, 0.0)):
    theta, psi = parameter(at[0]), parameter(at[1])
    softplus = nn.functional.softplus

    def losses(_):
        return {
            "generator": softplus(-psi * theta),
            "discriminator": softplus(psi * theta.detach()) + gamma * psi**2 / 2,
        }

    return ls.Game({"generator": theta, "discriminator": psi}, losses)


def example_one():
    theta, phi = parameter(1, 1), parameter(0)

    def losses(_):
        a, b = theta
        return {
            "generator": (b - phi * a - 1) ** 2 - (a + phi * b - 1) ** 2 / 2,
            "discriminator": phi * (5 * a + 4 * b - 9),
        }

    return ls.Game({"generator": theta, "discriminator": phi}, losses)


def mlp(*sizes, activation=nn.Tanh):
    layers = [layer for a, b in pairwise(sizes) for layer in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1]).double()


def small_gan(discriminator=None, generator=None, rows=12, **options):
    generator, discriminator = generator or mlp(3, 5, 4), discriminator or mlp(4, 6, 1)
    data = torch.randn(rows, 4, generator=torch.Generator().manual_seed(1))
    return ls.gan(
        generator.double(), discriminator.double(), data, **{"latent": 3, "batch_size": 7} | options
    )


def shifted(game, direction, step=1.0):
    """The present weights plus step·direction, as a checkpoint."""
    weights = {name: dict(own) for name, own in game.snapshot().weights.items()}
    rest = torch.as_tensor(direction)
    for slot in game.select():
        value = weights[slot.player][slot.name]
        weights[slot.player][slot.name] = value + step * rest[: value.numel()].view(value.shape).to(
            value
        )
        rest = rest[value.numel() :]
    return ls.Checkpoint(weights)


def direction(game, seed=0):
    return np.random.default_rng(seed).normal(size=game.layout().size)


def finite_difference(game, vector, step=1e-6):
    ahead, behind = (ls.field(game, shifted(game, vector, s)).cpu().numpy() for s in (step, -step))
    return (ahead - behind) / (2 * step)


def plain_gradients(losses, networks):
    """Each loss's gradient for its own network, by nothing but autograd, as one vector."""
    pieces = []
    for loss, network in zip(losses, networks, strict=True):
        parameters = [p for p in network.parameters() if p.requires_grad]
        gradients = torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            pieces.append(torch.zeros_like(parameter) if gradient is None else gradient.to_dense())
    return torch.cat([piece.flatten() for piece in pieces])


def plain_field(generator, discriminator, batch, loss):
    """NSGAN's or WGAN-GP's field on one batch, from the textbook."""
    real, fake = batch.real.cpu(), generator(batch.latent.cpu())
    on_real, on_fake = discriminator(real.clone()), discriminator(fake.clone())
    if loss == "nsgan":
        log = nn.functional.logsigmoid
        losses = -log(on_fake).mean(), -(log(on_real) + log(-on_fake)).mean()
    else:
        mix = batch.mix.cpu().view(-1, *[1] * (real.ndim - 1))
        between = (fake + mix * (real - fake)).detach().requires_grad_()
        (slope,) = torch.autograd.grad(
            discriminator(between.clone()).sum(), between, create_graph=True
        )
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        losses = -on_fake.mean(), (on_fake - on_real).mean() + 10 * penalty
    return plain_gradients(losses, (generator, discriminator))


def difference_matrix(game):
    return np.stack([finite_difference(game, unit) for unit in np.eye(game.layout().size)], axis=1)


def relative_error(found, expected):
    found, expected = (
        np.asarray(x.cpu() if isinstance(x, torch.Tensor) else x) for x in (found, expected)
    )
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def assert_jacobian_is_right(game):
    u, w = direction(game, 1), direction(game, 2)
    expected, operator = finite_difference(game, u), ls.jacobian(game)
    assert relative_error(operator.matvec(u), expected) < 1e-6
    assert abs(operator.rmatvec(w) @ u - w @ expected) < 1e-6 * np.linalg.norm(w * expected)


def assert_same_values(found, expected, tolerance=1e-6):
    """Each of the two sets of eigenvalues lies within the other."""
    distances = np.abs(np.asarray(found)[:, None] - np.asarray(expected)[None])
    assert max(distances.min(0).max(), distances.min(1).max()) < tolerance


def command(*arguments):
    return [sys.executable, "-m", "landscape", *map(str, arguments)]


def run_command(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True, check=False)


def run_on_two_processes(script, *arguments):
    """Start the Python text `script` under torchrun, on this machine's loopback only."""
    Path("script.py").write_text(script)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = "lo" if sys.platform == "linux" else "lo0"
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *options, "script.py", *arguments],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return done


def digits(count=60, side=28):
    """Labelled pictures that a classifier can tell apart: noise with a bright row."""
    labels = np.arange(count) % 3
    images = np.random.default_rng(0).integers(0, 60, (count, side, side), dtype=np.uint8)
    images[np.arange(count), 4 + 8 * labels] = 255
    return images, labels
