"""A monitor within somebody's own loop."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import direction, mlp, run_on_two_processes, shifted
from torch import nn
from torch.nn.functional import softplus
from typer.testing import CliRunner

import landscape as ls
from landscape.cli import app


def own_loop(monitored):
    torch.manual_seed(0)
    generator = nn.Sequential(mlp(3, 5), nn.BatchNorm1d(5), nn.Tanh(), mlp(5, 4)).double()
    critic = nn.Sequential(
        nn.utils.spectral_norm(nn.Linear(4, 6)), nn.Dropout(), nn.Tanh(), nn.Linear(6, 1)
    ).double()
    data = torch.randn(40, 4).double()
    optimizers = [torch.optim.Adam(network.parameters(), 0.01) for network in (generator, critic)]
    monitor = monitored and ls.Monitor(
        ls.gan(generator, critic, data, "wgan", 3), "watched", 3, optimizers
    )
    for _ in range(7):
        for sign, optimizer in zip((-1, 1), optimizers, strict=True):
            optimizer.zero_grad()
            (
                sign * (critic(generator(torch.randn(8, 3).double())).mean() - critic(data).mean())
            ).backward()
            optimizer.step()
        if monitor:
            monitor.step()
    return monitor, [network.state_dict() for network in (generator, critic)]


def test_the_monitor_records_a_run_and_does_not_change_it():
    monitor, weights = own_loop(monitored=True)
    torch.testing.assert_close(weights, own_loop(monitored=False)[1], rtol=0, atol=0)
    run, game = ls.Run("watched"), monitor.game
    assert run.steps == [row["step"] for row in run.log()] == [0, 3, 6]
    later = ls.history(game, run)
    np.testing.assert_allclose(
        ls.load_result("watched/results/history.npz").eigenvalues, later.eigenvalues
    )
    assert later.norm[-1] == pytest.approx(float(ls.field(game, run).norm()))
    assert ls.stability(game, run).optimizer == "alt-adam"


def test_a_monitor_goes_on_after_a_restart_and_the_command_spares_its_history():
    Path("model.py").write_text("import helpers\ngame = helpers.small_gan")
    game = ls.game_from_file("model.py")
    for _ in range(2):
        monitor = ls.Monitor(game, "run", every=1, k=2, model="model.py")
        for _ in range(2):
            game.restore(shifted(game, direction(game), 0.01))
            monitor.step()
    assert ls.Run("run").steps == monitor.history.step.tolist() == [0, 1, 2, 3, 4]
    done = CliRunner().invoke(app, ["history", "run", "--most", "2"], catch_exceptions=False)
    assert done.exit_code == 0
    assert len(ls.load_result("run/results/history.npz").step) == 5
    assert len(ls.load_result("run/results/history-of-snapshots.npz").step) == 2


def loop_with_a_pool_of_fakes(monitored):
    torch.manual_seed(0)
    random.seed(0)
    generator, critic = (
        mlp(*sizes, activation=nn.ReLU).float() for sizes in ((3, 5, 2), (2, 5, 1))
    )
    data, pool = torch.randn(32, 2), []

    def losses(real):
        fake = generator(torch.randn(len(real), 3))
        pool.append(fake.detach())
        earlier = pool.pop(random.randrange(3)) if len(pool) > 3 else pool[-1]
        judging = softplus(critic(earlier)).mean() + softplus(-critic(real)).mean()
        return {"g": softplus(-critic(fake)).mean(), "d": judging}

    networks = {"g": generator, "d": critic}
    optimizers = {name: torch.optim.Adam(net.parameters(), 0.01) for name, net in networks.items()}
    game = ls.Game(networks, losses, data.split(8))
    monitor = monitored and ls.Monitor(game, "run", every=3, k=2)
    for real in 2 * data.split(8):
        for name, loss in losses(real).items():
            optimizers[name].zero_grad()
            loss.backward(inputs=list(networks[name].parameters()), retain_graph=True)
        for optimizer in optimizers.values():
            optimizer.step()
        if monitor:
            monitor.step()
    return generator.state_dict(), critic.state_dict(), pool


def test_a_loop_with_a_pool_of_fakes_ends_bit_for_bit_as_it_would_have():
    found, expected = loop_with_a_pool_of_fakes(True), loop_with_a_pool_of_fakes(False)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert ls.Run("run").steps == [0, 3, 6]


REPLICAS = """
import torch, landscape as ls
from torch import distributed as dist, nn

dist.init_process_group("gloo")
torch.manual_seed(0)
G, D = (
    nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(2, 5), nn.ReLU(), nn.Linear(5, n)))
    for n in (2, 1)
)
torch.manual_seed(1 + dist.get_rank())
data = torch.randn(48, 2)
optimizers = [torch.optim.SGD(net.parameters(), 0.1) for net in (G, D)]
is_first = dist.get_rank() == 0
monitor = is_first and ls.Monitor(ls.gan(G, D, data, "wgan", 2, batch_size=8), "run", every=2, k=2)
for real in data.split(8):
    for sign, optimizer in zip((-1, 1), optimizers):
        optimizer.zero_grad()
        scores = D(torch.cat([G(torch.randn(8, 2)), real]))
        (sign * (scores[:8] - scores[8:]).mean()).backward()
        optimizer.step()
    if is_first:
        monitor.step()
torch.save([G.state_dict(), D.state_dict()], f"replica-{dist.get_rank()}.pt")
dist.barrier()
dist.destroy_process_group()
"""


def test_two_replicas_stay_equal_while_one_of_them_is_monitored():
    run_on_two_processes(REPLICAS)
    first, second = (torch.load(f"replica-{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert ls.Run("run").steps == [0, 2, 4, 6]
