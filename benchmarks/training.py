"""A training step beside a plain eager PyTorch loop with the same networks, loss, batch and update rule."""

import copy
import statistics

import torch
from analyses import plain, row
from baseline import critic_loss, generator_loss
from common import hardware, parser, timed

from landscape.experiments.settings import resolve
from landscape.experiments.training.build import build_game
from landscape.experiments.training.trainer import Trainer
from landscape.runtime import reusing_memory

CASES = [
    {"dataset": "mog", "loss": "nsgan"},
    {"dataset": "mog", "loss": "wgan-gp", "penalty": 10, "penalty_at": "between", "lr": 1e-3},
    {"dataset": "mnist", "loss": "nsgan"},
    {"dataset": "mnist", "loss": "wgan-gp", "width": 32, "critic_steps": 1},
    {"dataset": "mnist", "loss": "nsgan", "width": 24, "norm": "batch", "optimizer": "alt-adam"},
    {"dataset": "cifar10", "loss": "nsgan", "width": 48},
    {"dataset": "cifar10", "loss": "wgan-gp", "width": 32},
]


def plain_loop(game, settings):
    """One step of the usual script. Its data is a tensor on the device already, as ours is."""
    generator, critic = (plain(copy.deepcopy(getattr(game, name))).to(game.device) for name in game.players)
    data = game.source.read(torch.arange(game.source.size))[0].to(game.device)
    kind = torch.optim.Adam if "adam" in settings.optimizer else torch.optim.SGD
    optimizers = kind(generator.parameters(), settings.lr_g), kind(critic.parameters(), settings.lr_d)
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


def compare(settings, device, rounds=7):
    """Median seconds per step. The two sides take turns, so that both meet the same load on the machine."""
    game = build_game(settings, device)
    theirs, trainer = plain_loop(game, settings), Trainer(game, settings)
    theirs(), trainer.advance()
    steps = max(2, round(0.7 / timed(theirs)[0]))
    times = [], []
    for _ in range(rounds):
        times[0].append(timed(lambda: [theirs() for _ in range(steps)])[0] / steps)
        with reusing_memory():
            times[1].append(timed(lambda: [trainer.advance() for _ in range(steps)])[0] / steps)
    return map(statistics.median, times)


if __name__ == "__main__":
    options = parser(__doc__).parse_known_args()[0]
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    print(hardware(options.device))
    for case in CASES:
        settings = resolve(case | {"data": vars(options).get(case["dataset"])})
        remark = f"{settings.network} of width {settings.width}, {settings.optimizer}"
        row(f"{settings.dataset} {settings.loss}", *compare(settings, options.device), remark)
