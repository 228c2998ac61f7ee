"""Runs: their contents, and that nothing is lost."""

import json
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import command, digits

import landscape as ls
from landscape.experiments.build import build_game
from landscape.experiments.settings import resolve
from landscape.experiments.training.trainer import Trainer
from landscape.gans.losses import LOSSES
from landscape.optim import RULES

pytestmark = pytest.mark.filterwarnings("ignore:FID and KID")


SMALL = {
    "points": 64,
    "latent": 4,
    "width": 8,
    "tail": 0,
    "checkpoint_every": 1000,
    "score": "none",
}


@pytest.fixture
def images():
    np.savez("digits.npz", *digits(120))
    return {
        "data": "digits.npz",
        "width": 2,
        "batch_size": 8,
        "tail": 0,
        "checkpoint_every": 1000,
        "score_samples": 40,
    }


def stored(run, step=None):
    content = torch.load(run.checkpoint(run.steps[-1] if step is None else step), weights_only=True)
    return [
        content["weights"],
        content["averages"],
        [own["state"] for own in content["optimizers"].values()],
    ]


def assert_same_state(one, other):
    torch.testing.assert_close(stored(one), stored(other), rtol=0, atol=0)


def test_a_step_follows_the_field_that_the_analyses_see():
    run = ls.train(
        "mog", "run", loss="wgan-gp", optimizer="sim-gda", lr_g=0.1, lr_d=0.3, steps=1, **SMALL
    )
    game = run.game()
    start, end = ls.load(game, run, step=0), ls.load(game, run)
    for name, rate in (("generator", 0.1), ("discriminator", 0.3)):
        moved = torch.cat(
            [(start.weights[name][k] - t).flatten() for k, t in end.weights[name].items()]
        )
        field = ls.field(game, start, layers=name).cpu()
        torch.testing.assert_close(moved, rate * field)
        assert run.log()[-1][f"norm/{name}"] == pytest.approx(float(field.norm()), rel=1e-5)
    average = ls.load(game, run, averaged="uniform").weights["generator"]["2.bias"]
    torch.testing.assert_close(
        average, (start.weights["generator"]["2.bias"] + end.weights["generator"]["2.bias"]) / 2
    )


@pytest.mark.parametrize(("rule", "loss"), list(zip(RULES, [*LOSSES, *LOSSES], strict=False)))
def test_five_steps_and_five_more_equal_ten(rule, loss, images):
    options = images | {
        "optimizer": rule,
        "loss": loss,
        "critic_steps": 2,
        "score": "none",
        "device": "cpu",
    }
    ls.train("mnist", "parts", steps=5, **options)
    assert_same_state(
        ls.train(out="parts", resume=True, steps=10, device="cpu"),
        ls.train("mnist", "whole", steps=10, **options),
    )


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_bit_for_bit(stop):
    options = SMALL | {
        "steps": 600,
        "batch_size": 16,
        "optimizer": "past-extra-adam",
        "checkpoint_every": 150,
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    with subprocess.Popen(
        command("train", "ring", "--out=stopped", "--device=cpu", *flags), stderr=subprocess.PIPE
    ) as child:
        while not Path("stopped/checkpoints/step-0000150.pt").exists():
            assert child.poll() is None, child.stderr.read()
            time.sleep(0.005)
        child.send_signal(signal.SIGSTOP)
        with pytest.raises(ls.LandscapeError, match="Another process"):
            ls.train(out="stopped", resume=True)
        child.send_signal(stop), child.send_signal(signal.SIGCONT)
        message = child.stderr.read().decode()
    last = ls.Run("stopped").steps[-1]
    assert 150 <= last < 600
    if stop == signal.SIGINT:
        assert (child.returncode, f"Stopped after step {last}" in message) == (130, True)
    resumed, whole = (
        ls.train(out="stopped", resume=True, device="cpu"),
        ls.train("ring", "whole", device="cpu", **options),
    )
    assert_same_state(resumed, whole)
    assert resumed.log() == whole.log()


def test_a_write_that_fails_half_way_leaves_the_run_whole(monkeypatch):
    run = ls.train("mog", "run", steps=2, **SMALL)

    def full_disk(content, stream):
        stream.write(b"PK")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(torch, "save", full_disk)
    with pytest.raises(ls.LandscapeError, match="No space"):
        ls.train(out="run", resume=True, steps=4)
    assert sorted(path.name for path in Path("run/checkpoints").iterdir()) == [
        "step-0000000.pt",
        "step-0000002.pt",
    ]
    assert ls.load(run.game(), run).step == 2


def test_nothing_is_overwritten(images):
    ls.train("mnist", "run", steps=2, **images, score="none")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for options, message in [
        ({"dataset": "mog", "out": "run"}, "already holds a run"),
        ({"dataset": "mog", "out": ".", "resume": True}, "not an empty folder"),
        ({"out": "run", "resume": True, "lr_g": 1}, "lr_g = 0.0002"),
        ({"out": "run", "resume": True, "steps": 1}, "already at step 2"),
    ]:
        with pytest.raises(ls.LandscapeError, match=message):
            ls.train(**options)
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
    np.savez("digits.npz", *digits(90))
    for use in (lambda: ls.train(out="run", resume=True, steps=3), ls.Run("run").game):
        with pytest.raises(ls.LandscapeError, match=r"digits\.npz"):
            use()


def test_divergence_keeps_the_last_good_checkpoint():
    with pytest.raises(ls.DivergenceError, match=r"last good checkpoint is run/checkpoints/step-"):
        ls.train("mog", "run", loss="lsgan", lr=3, steps=100, **SMALL | {"checkpoint_every": 1})
    run = ls.Run("run")
    assert run.steps[-1] < 100
    assert ls.load(run.game(), run).step == run.steps[-1]


def test_wgan_clips_the_critic_alone():
    weights = stored(ls.train("mog", "run", loss="wgan", clip=0.05, steps=2, **SMALL))[0]
    largest = {
        name: max(float(t.abs().max()) for t in own.values()) for name, own in weights.items()
    }
    assert largest["discriminator"] == pytest.approx(0.05)
    assert largest["generator"] > 0.2


def test_the_mixture_is_learnt():
    run = ls.train(
        "mog", "run", steps=700, lr=0.05, **SMALL | {"points": 300, "width": 32, "score": "auto"}
    )
    first, last = run.log()[0], run.log()[-1]
    assert last["distance"] < first["distance"] / 3
    assert last["modes"] == 2


@pytest.mark.parametrize("loss", ["nsgan", "wgan-gp"])
@pytest.mark.parametrize("dataset", ["mnist", "cifar10"])
def test_image_runs_hold_everything(dataset, loss, images):
    with pytest.warns(UserWarning, match="rest on 40 images"):
        run = ls.train(dataset, "run", loss=loss, steps=2, **images)
    assert run.steps == [0, 2]
    assert run.facts["scores"] == {
        "kind": "classifier",
        "real_samples": 40,
        "generated_samples": 40,
        "accuracy": 1,
    }
    assert {"classifier_is", "classifier_fid/ema", "classifier_kid", "loss/generator"} <= set(
        run.log()[-1]
    )
    assert Path("run/samples/step-0000002.png").exists()
    assert any(Path("run/tensorboard").iterdir())
    assert (
        ls.load(run.game(samples=8), run).optimizers["generator"]["options"]["rule"] == "extra-adam"
    )


def test_a_general_game_from_a_model_file_trains():
    Path("xy.py").write_text(
        "import torch, landscape as ls\n"
        "def game(start):\n"
        "    x, y = (torch.tensor(start, requires_grad=True) for _ in 'xy')\n"
        "    return ls.Game({'x': x, 'y': y}, lambda _: {'x': x * y, 'y': -x * y})\n"
    )
    run = ls.train(
        model="xy.py",
        arguments={"start": 2.0},
        out="run",
        optimizer="extragradient",
        lr=0.5,
        steps=10,
    )
    assert float(ls.field(run.game(), run).square().sum()) == pytest.approx(
        8 * (1 - 0.5**2 + 0.5**4) ** 10
    )


def test_checkpoints_are_dense_near_the_end():
    steps = resolve({"dataset": "mog", "steps": 1000}).checkpoint_steps()
    assert sorted(steps) == [*range(0, 901, 100), *range(910, 1001, 10)]


def test_flags_override_a_toml_file_whose_paths_are_its_own():
    Path("conf").mkdir()
    np.save("conf/points.npy", np.random.default_rng(0).normal(size=(50, 2)))
    Path("conf/a.toml").write_bytes(
        b'\xef\xbb\xbfdataset = "mog"\r\ndata = "points.npy"\r\nlr-d = 1e-3\r\nsteps = 9\r\n'
    )
    run = ls.train(config="conf/a.toml", out="run", steps=2, tail=0)
    assert (run.settings.lr_d, run.settings.steps, run.game().samples) == (1e-3, 2, 50)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stpes = 3", "Did you mean 'steps'"),
        ("[train]\nsteps = 3", "Unknown setting 'train'"),
        ("steps = 0", "`steps` is 0"),
        ("steps = true", "`steps` is True"),
        ("lr = nan", "finite"),
        ("lr = 0,1", "not a TOML file.*line 1"),
        ("optimizer = 'adam'", "alt-adam"),
        ("norm = 'batch'", "no effect"),
        ("network = 'resnet'", "does not fit"),
    ],
)
def test_bad_settings_are_named(text, message):
    Path("a.toml").write_text(text)
    with pytest.raises(ls.LandscapeError, match=message):
        ls.train("mog", "run", config="a.toml")
    assert not Path("run").exists()


def test_a_run_of_a_later_format_is_refused():
    Path("run.json").write_text(json.dumps({"version": 3}))
    with pytest.raises(ls.LandscapeError, match="version 3"):
        ls.Run(".")


MIXED_AND_CHECKPOINTED = """
import torch, landscape as ls
from torch import nn
from torch.utils.checkpoint import checkpoint

class Critic(nn.Sequential):
    def layers(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            scores = super().forward(x)
        with open("calls.txt", "a") as calls:
            print(scores.dtype, file=calls)
        return scores.float().square()

    def forward(self, x):
        with open("calls.txt", "a") as calls:
            print("forward", file=calls)
        return checkpoint(self.layers, x, use_reentrant=False)

def game():
    return ls.gan(nn.Linear(2, 2), Critic(nn.Linear(2, 1)), torch.randn(16, 2), "wgan", 2)
"""


def test_a_model_file_trains_with_its_autocast_and_its_checkpointing():
    Path("model.py").write_text(MIXED_AND_CHECKPOINTED)
    settings = resolve({"model": "model.py", "optimizer": "sim-gda"})
    trainer = Trainer(build_game(settings, "cpu"), settings)
    Path("calls.txt").unlink()
    trainer.advance()
    calls = Path("calls.txt").read_text().split()
    assert set(calls) == {"forward", "torch.bfloat16"}
    assert calls.count("torch.bfloat16") > calls.count("forward")
