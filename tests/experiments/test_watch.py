"""A watched loop trains as it would have, and leaves a run that the commands open."""

import json
import logging
from pathlib import Path

import pytest
import torch
from helpers import run_command, run_on_two_processes
from loops import JointBatch, Loop, PenalisedCritic, Tutorial

import landscape as ls


def state_of(loop):
    optimizers = [optimizer.state_dict()["state"] for optimizer in (loop.opt_g, loop.opt_d)]
    return [loop.G.state_dict(), loop.D.state_dict(), optimizers, torch.get_rng_state()]


def watched(loop, iterations, **options):
    with ls.watch("run", **{"every": 4, "iterations": 3} | options):
        loop(iterations)
    return ls.Run("run")


@pytest.mark.parametrize("kind", [Tutorial, PenalisedCritic, JointBatch])
def test_training_is_unchanged_and_each_snapshot_is_of_its_step(kind):
    loop, plain = kind(lr=0.01), kind(lr=0.01)
    run = watched(loop, 10)
    found = state_of(loop)
    plain(10)
    torch.testing.assert_close(found, state_of(plain), rtol=0, atol=0)

    assert run.steps == [0, 4, 8, 10]
    game = run.game()
    for step in run.steps:
        stopped = kind(lr=0.01)
        stopped(step)
        weights = ls.load(game, run, step=step).weights
        for name in "GD":
            for key, parameter in getattr(stopped, name).named_parameters():
                assert torch.equal(weights[name][key], parameter)
    assert not ls.stability(game, run, k=2).settings["estimated"]
    assert {"norm/G", "loss/D", "spread", "score_real"} <= run.log()[0].keys()
    assert any(Path("run/tensorboard").iterdir())


def test_the_disk_use_is_bounded():
    steps = watched(Loop(lr=0.01), 60, every=2, keep=8).steps
    assert (len(steps), steps[0], steps[-5:]) == (8, 0, [52, 54, 56, 58, 60])


def test_a_restarted_loop_goes_on_in_the_same_run():
    loop = Loop(lr=0.01)
    watched(loop, 8)
    assert watched(loop, 8).steps == [0, 4, 8, 12, 16]


def test_a_failure_of_ours_does_not_stop_training(monkeypatch, caplog):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(torch, "save", full_disk)
    loop, plain = Loop(lr=0.01), Loop(lr=0.01)
    watched(loop, 10), plain(10)
    torch.testing.assert_close(state_of(loop), state_of(plain), rtol=0, atol=0)
    assert "stopped watching" in caplog.text


def test_a_problem_is_logged_when_it_appears(caplog, monkeypatch):
    class Dying(Loop):
        def iteration(self, number):
            super().iteration(number)
            if number >= 6:
                self.D[2].weight.data.zero_()

    monkeypatch.setattr("landscape.experiments.watch.TIME_SHARE", 1e9)
    with caplog.at_level(logging.WARNING):
        run = watched(Dying(lr=0.01), 16)
    assert caplog.text.count("no-gradient") == 1
    assert "at step 8: no-gradient" in caplog.text
    found = ls.health(run.game(), run)
    assert (found.details["no-gradient"].since, found.last_good) == (8, 4)


def test_an_export_leaves_the_recording_out():
    copy = ls.export(watched(Loop(lr=0.01), 4), "copy")
    assert not list(copy.path.rglob("*.rec"))


SCRIPT = """
import argparse, sys
sys.path.insert(0, {tests!r})
from loops import Tutorial
options = argparse.ArgumentParser()
options.add_argument("--out", type=int)
if __name__ == "__main__":
    print("training")
    Tutorial(lr=0.01)(options.parse_args().out)
"""


def test_the_commands_run_a_script_with_its_own_arguments():
    Path("train.py").write_text(SCRIPT.format(tests=str(Path(__file__).parents[1])))
    done = run_command(
        "record", "--out", "game.rec", "--iterations", 3, "--json", "--", "train.py", "--out", 99
    )
    assert json.loads(done.stdout)["players"] == ["D", "G"], done.stderr
    assert len(ls.game_from_file("game.rec").batches) == 3

    done = run_command("watch", "--out", "run", "--every", 5, "--", "train.py", "--out", 7)
    assert (done.stdout, ls.Run("run").steps) == ("training\n", [0, 5, 7])
    before = Path("train.py").read_text()
    assert "is not a recording" in run_command("record", "--out", "train.py", "train.py").stderr
    assert Path("train.py").read_text() == before


FRAMEWORKS = """
import os, torch, landscape as ls
from torch import nn
from torch.nn.functional import softplus

def networks():
    torch.manual_seed(0)
    return [nn.Sequential(nn.Linear(i, 5), nn.ReLU(), nn.Linear(5, o)) for i, o in ((3, 2), (2, 1))]

def iteration(G, D, opt_g, opt_d, real, backward):
    opt_d.zero_grad()
    backward((softplus(D(torch.cat([real, G(torch.randn(8, 3)).detach()])) * SIGNS)).mean())
    opt_d.step()
    opt_g.zero_grad()
    backward(softplus(-D(G(torch.randn(8, 3)))).mean())
    opt_g.step()

SIGNS = torch.tensor([-1.0] * 8 + [1.0] * 8)[:, None]
DATA = torch.randn(80, 2, generator=torch.Generator().manual_seed(int(os.environ["RANK"])))

def plain():
    G, D = (nn.parallel.DistributedDataParallel(net) for net in networks())
    optimizers = [torch.optim.Adam(net.parameters(), 0.01) for net in (G, D)]
    for real in DATA.split(8):
        iteration(G, D, *optimizers, real, torch.Tensor.backward)
    return G, D

def with_accelerate():
    from accelerate import Accelerator
    accelerator, nets = Accelerator(cpu=True), networks()
    optimizers = [torch.optim.Adam(net.parameters(), 0.01) for net in nets]
    G, D, *optimizers = accelerator.prepare(*nets, *optimizers)
    for real in DATA.split(8):
        iteration(G, D, *optimizers, real, accelerator.backward)
    return G, D

def with_lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.G, self.D = networks()
            self.automatic_optimization = False
        def training_step(self, real):
            iteration(self.G, self.D, *self.optimizers(), real, self.manual_backward)
        def configure_optimizers(self):
            return [torch.optim.Adam(net.parameters(), 0.01) for net in (self.G, self.D)]

    module = Module()
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    strategy = "ddp_find_unused_parameters_true"
    trainer = lightning.Trainer(
        accelerator="cpu", strategy=strategy, devices=2, max_epochs=1,
        use_distributed_sampler=False, **options
    )
    trainer.fit(module, torch.utils.data.DataLoader(DATA, 8))
    return module.G, module.D

def weights(nets):
    return torch.cat([p.detach().flatten() for net in nets for p in net.parameters()])

torch.distributed.init_process_group("gloo")
for train in (plain, with_accelerate, with_lightning):
    expected = weights(train())
    with ls.watch(train.__name__, every=4, iterations=3):
        found = weights(train())
    assert torch.equal(found, expected), train.__name__
"""


def test_two_replicas_under_ddp_accelerate_and_lightning_train_as_they_would_have():
    run_on_two_processes(FRAMEWORKS)
    for name in ("plain", "with_accelerate", "with_lightning"):
        run = ls.Run(name)
        assert run.steps == [0, 4, 8, 10]
        assert len(ls.health(run.game(), run).scores["real"]) == 24
