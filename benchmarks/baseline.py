"""The yardstick: the method of Berard et al. (2020), as a researcher's script would do it.

Every batch is evaluated at each of 100 points with two full backward passes, and ARPACK runs at its
default settings on a graph of the whole sample. Spectral norm keeps its stored vectors, so this is
no oracle.
"""

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigs, eigsh
from torch.nn.functional import softplus
from torch.nn.utils import parameters_to_vector

PAPER_ALPHAS = np.linspace(-0.1, 1.1, 100)


def critic_loss(critic, real, fake, loss):
    if loss == "nsgan":
        return softplus(-critic(real)).mean() + softplus(critic(fake)).mean()
    mix = torch.rand_like(real.flatten(1)[:, 0]).view(-1, *[1] * (real.ndim - 1))
    points = (mix * real + (1 - mix) * fake).requires_grad_()
    slope = (
        torch.autograd.grad(critic(points).sum(), points, create_graph=True)[0]
        .flatten(1)
        .norm(dim=1)
    )
    return critic(fake).mean() - critic(real).mean() + 10 * ((slope - 1) ** 2).mean()


def generator_loss(critic, fake, loss):
    return softplus(-critic(fake)).mean() if loss == "nsgan" else -critic(fake).mean()


def path(nets, start, end, batches, loss, alphas=PAPER_ALPHAS):
    """`nets` has modules and `start` and `end` state dicts, by player. A batch: (real, latent)."""
    generator, critic = nets.values()
    keys = [(player, key) for player, net in nets.items() for key, _ in net.named_parameters()]
    chord = parameters_to_vector(end[player][key] - start[player][key] for player, key in keys)
    curve = []
    for alpha in alphas:
        for player, net in nets.items():
            net.load_state_dict(
                {
                    key: (1 - alpha) * w + alpha * end[player][key]
                    for key, w in start[player].items()
                }
            )
        total = torch.zeros_like(chord)
        for real, latent in batches:
            fake = generator(latent)
            values = (
                generator_loss(critic, fake, loss),
                critic_loss(critic, real, fake.detach(), loss),
            )
            for net, value in zip(nets.values(), values, strict=True):
                net.zero_grad()
                value.backward()
                value.item()
            total += torch.cat(
                [p.grad.flatten() for net in nets.values() for p in net.parameters()]
            ) / len(batches)
        curve.append((-float(total @ chord / total.norm() / chord.norm()), float(total.norm())))
    return tuple(zip(*curve, strict=True))


def spectra(nets, batches, loss, k=20):
    generator, critic = nets.values()
    groups = {player: list(net.parameters()) for player, net in nets.items()}
    fields = {player: [] for player in nets}
    for real, latent in batches:
        fake = generator(latent)
        values = generator_loss(critic, fake, loss), critic_loss(critic, real, fake, loss)
        for player, value in zip(nets, values, strict=True):
            pieces = torch.autograd.grad(value / len(batches), groups[player], create_graph=True)
            fields[player].append(torch.cat([piece.flatten() for piece in pieces]))
    fields = {player: sum(parts) for player, parts in fields.items()}
    fields["game"], groups["game"] = (
        torch.cat(list(fields.values())),
        [p for own in groups.values() for p in own],
    )

    def solve(name):
        def product(u):
            u = torch.from_numpy(u).to(fields[name]).view(-1)
            pieces = torch.autograd.grad(
                fields[name], groups[name], u, retain_graph=True, materialize_grads=True
            )
            return torch.cat([piece.flatten() for piece in pieces]).cpu().numpy()

        operator = LinearOperator((len(fields[name]),) * 2, product, dtype=np.float32)
        return (eigs if name == "game" else eigsh)(operator, k)[0]

    return {name: solve(name) for name in fields}
