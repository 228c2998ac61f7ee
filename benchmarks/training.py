"""A training step beside a plain PyTorch loop with the same networks, loss, batch and rule."""

import copy
import statistics

import torch
from baseline import critic_loss, generator_loss
from common import begin, header, parser, row, timed, without_sigmoid

from landscape.experiments.build import build_game
from landscape.experiments.settings import resolve
from landscape.experiments.training.trainer import Trainer

CASES = [
    {"dataset": "mog", "loss": "nsgan"},
    {"dataset": "mog", "loss": "wgan-gp", "penalty": 10, "penalty_at": "between", "lr": 1e-3},
    {"dataset": "mnist", "loss": "nsgan"},
    {"dataset": "mnist", "loss": "wgan-gp", "width": 32, "critic_steps": 1},
    {"dataset": "mnist", "loss": "nsgan", "width": 24, "norm": "batch", "optimizer": "alt-adam"},
    {"dataset": "cifar10", "loss": "wgan-gp", "width": 16},
]


def plain_loop(game, settings):
    """One step of the usual script. Its data is a tensor on the device already, as ours is."""
    generator, critic = (
        without_sigmoid(copy.deepcopy(getattr(game, name))).to(game.device) for name in game.players
    )
    data = game.source.read(torch.arange(game.source.size))[0].to(game.device)
    kind = torch.optim.Adam if "adam" in settings.optimizer else torch.optim.SGD
    optimizers = (
        kind(generator.parameters(), settings.lr_g),
        kind(critic.parameters(), settings.lr_d),
    )
    parameters = [*generator.parameters(), *critic.parameters()]

    def batch():
        if settings.batch_size is None:
            return game.batches[0][:2]
        rows = torch.randint(len(data), (settings.batch_size,), device=game.device)
        return data[rows], torch.randn(settings.batch_size, settings.latent, device=game.device)

    def gradients(players):
        real, latent = batch()
        fake = generator(latent)
        if 0 in players:
            optimizers[0].zero_grad()
            generator_loss(critic, fake, settings.loss).backward()
        if 1 in players:
            optimizers[1].zero_grad()
            critic_loss(critic, real, fake.detach(), settings.loss).backward()

    def alternating():
        for player in (0, 1):
            gradients([player])
            optimizers[player].step()

    def extragradient():
        anchor = [p.detach().clone() for p in parameters]
        for look_ahead in (True, False):
            gradients([0, 1])
            for p, saved in () if look_ahead else zip(parameters, anchor, strict=True):
                p.data.copy_(saved)
            for optimizer in optimizers:
                optimizer.step()

    return alternating if settings.optimizer == "alt-adam" else extragradient


def compare(settings, device, rounds=5):
    """Median seconds for a step. The two sides take turns, so that both meet the same load."""
    game = build_game(settings, device)
    sides = plain_loop(game, settings), Trainer(game, settings).advance
    for step in sides:
        step()
    steps = max(1, round(0.5 / timed(sides[0])[0]))

    def repeat(step):
        for _ in range(steps):
            step()

    times = [[timed(repeat, step)[0] / steps for step in sides] for _ in range(rounds)]
    return map(statistics.median, zip(*times, strict=True))


def main():
    options = parser(__doc__).parse_args()
    begin(options)
    header("Training step", "Plain loop", "Ours", "Ratio")
    for case in CASES:
        settings = resolve(case | {"data": vars(options).get(case["dataset"])})
        theirs, ours = compare(settings, options.device)
        name = f"{settings.dataset}, {settings.loss}, {settings.network} of width {settings.width}"
        times = (f"{1000 * value:,.0f} ms" for value in (theirs, ours))
        row(f"{name}, {settings.optimizer}", *times, f"{theirs / ours:.2f}×")


if __name__ == "__main__":
    main()
