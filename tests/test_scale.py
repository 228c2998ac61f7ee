"""Stacked launches, stored work and several processes: each must give the plain result."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import direction, mlp, relative_error, shifted, small_gan
from torch import nn

import landscape as ls
from landscape import progress
from landscape.analysis.line import Line


def convolutional(loss="wgan-gp", norm="spectral", **options):
    discriminator = ls.networks.DCGANDiscriminator(1, 2, norm)
    discriminator.main.insert(1, nn.Dropout(0.2))
    generator = ls.networks.DCGANGenerator(1, 2, 4)
    return ls.gan(
        generator.double(), discriminator.double(), torch.rand(10, 1, 32, 32), loss, 4, batch_size=4, **options
    )


def assert_same_path(found, expected):
    for name in ("alpha", "cosine", "norm", "samples", "cosine_se"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(("loss", "norm"), [("wgan-gp", "spectral"), ("nsgan", "batch")])
def test_stacked_alphas_equal_single_ones(loss, norm):
    game = convolutional(loss, norm)
    end = shifted(game, direction(game), 0.01)
    stacked, single = (ls.path_angle(game, None, end, [0, 0.2, 0.5, 1, 1.1], stack=stack) for stack in (3, 1))
    assert stacked.settings["stack"] == 3
    assert_same_path(stacked, single)


def test_stacked_alphas_each_stop_on_their_own_batch():
    game = small_gan(rows=3000, batch_size=150)
    end = shifted(game, direction(game), 0.4)
    stacked, single = (ls.path_angle(game, None, end, stack=stack) for stack in (4, 1))
    assert stacked.settings["stack"] == 4
    assert len(set(stacked.samples)) > 2
    assert_same_path(stacked, single)


@pytest.mark.parametrize("change", [lambda x: x * np.random.rand(), lambda x: x if x.sum() > 0 else 2 * x])
def test_code_that_a_trace_would_freeze_is_not_stacked(change):
    discriminator = mlp(4, 6, 1)
    discriminator[0].register_forward_hook(lambda _, inputs, output: change(output))
    game = small_gan(discriminator)
    assert ls.path_angle(game, None, shifted(game, direction(game)), [0, 1], stack=2).settings["stack"] == 1


@pytest.mark.parametrize("transpose", [False, True])
def test_stacked_vectors_equal_single_ones(transpose):
    game = convolutional()
    block = np.stack([direction(game, seed) for seed in range(6)], axis=1)
    stacked, single = (ls.jacobian(game, stack=stack) for stack in (3, 1))
    found, expected = ((operator.T if transpose else operator) @ block for operator in (stacked, single))
    assert stacked._stacks == {transpose: True}
    assert relative_error(found, expected) < 1e-10


@pytest.fixture
def readings(monkeypatch):
    """The α of every finished point. The one numbered `readings.fail_at` is interrupted instead."""

    class Seen(list):
        fail_at = None

    seen, read = Seen(), Line.read

    def counted(*arguments):
        for reading in read(*arguments):
            if len(seen) == seen.fail_at:
                seen.fail_at = None
                raise KeyboardInterrupt
            seen.append(reading.alpha)
            yield reading

    monkeypatch.setattr(Line, "read", counted)
    return seen


def test_an_interrupted_path_resumes_from_its_finished_points(readings):
    game = small_gan(rows=600, batch_size=50)
    end = shifted(game, direction(game))
    expected = ls.path_angle(game, None, end)
    everything, readings.fail_at = list(readings), 17
    readings.clear()
    with pytest.raises(KeyboardInterrupt):
        ls.path_angle(game, None, end, store="kept")
    for _ in range(2):
        assert_same_path(ls.path_angle(game, None, end, store="kept"), expected)
    assert readings == everything
    assert len(list(Path("kept").iterdir())) == 1


@pytest.mark.parametrize("change", ["nothing", "weights", "sample", "seed", "loss", "code", "settings"])
def test_stored_results_are_reused_only_when_all_else_is_equal(change, readings):
    generator, discriminator, data = mlp(3, 5, 4), mlp(4, 6, 1), torch.randn(12, 4)

    def analyse(step=1.0, alpha=0.5, **options):
        game = ls.gan(generator, discriminator, data, latent=3, **options)
        end = shifted(game, direction(game), step)
        ls.path_angle(game, None, end, [alpha], store="kept"), ls.spectrum(game, end, round(4 * alpha), store="kept")

    analyse()
    data[-1, 0] += change == "sample"
    discriminator[1] = nn.Softsign() if change == "code" else nn.Tanh()
    analyse(
        **{"weights": {"step": 1 + 1e-9}, "seed": {"seed": 1}, "loss": {"r1": 1}, "settings": {"alpha": 1}}.get(
            change, {}
        )
    )
    assert (len(readings), len(list(Path("kept").iterdir()))) == ((1, 2) if change == "nothing" else (2, 4))


def test_a_long_job_states_its_time_and_memory(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    ls.spectrum(small_gan(), k=2)
    captured = capsys.readouterr()
    assert captured.out == ""
    assert "game spectrum: expect about" in captured.err
    assert "GiB" in captured.err


SCRIPT = """
import json, os, sys
import landscape as ls
from landscape.cli import app

written = []
sys.addaudithook(lambda event, args: written.append(str(args[1])) if event == "os.rename" else None)
with ls.sharded():
    for line in json.loads(sys.argv[1]):
        app(line.split(), standalone_mode=False)
    if os.environ["RANK"] == "1":
        run = ls.Run("two")
        assert not [path for path in written if "two" in path], written
"""


def test_two_processes_equal_one_and_only_the_first_writes():
    small = "--points 301 --width 8 --latent 4 --tail 0 --checkpoint-every 4 --device cpu"
    analyse = "two --batch-size 20 --device cpu --json"
    lines = [
        f"train mog --steps 4 {small} --out two",
        "train --steps 8 --resume --out two --device cpu",
        f"train ring --steps 4 --batch-size 16 {small} --out two-ring",
        f"path {analyse}",
        f"spectrum {analyse} -k 3 --end-only --player game",
    ]
    Path("script.py").write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "script.py", json.dumps(lines)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        done = subprocess.run(
            [sys.executable, "-m", "torch.distributed.run", *launch], capture_output=True, text=True, timeout=280
        )
    assert done.returncode == 0, done.stderr
    path, spectra = (json.loads(line) for line in done.stdout.splitlines() if line.startswith("{"))
    alone = ls.train("mog", "one", steps=8, points=301, width=8, latent=4, tail=0, score="none", device="cpu")
    game = alone.game(batch_size=20, device="cpu")
    torch.testing.assert_close(ls.load(game, "two").weights, ls.load(game, alone).weights)
    expected = ls.path_angle(game, "two", "two")
    assert path["samples"] == expected.samples.tolist()
    np.testing.assert_allclose([path["cosine"], path["norm"]], [expected.cosine, expected.norm], atol=1e-5)
    values = spectra["end"]["game"]["eigenvalues"]
    np.testing.assert_allclose(
        np.array(values["real"]) + 1j * np.array(values["imag"]), ls.spectrum(game, "two", 3).eigenvalues, rtol=1e-3
    )
    with pytest.raises(ls.LandscapeError, match="2 processes"):
        ls.train(out="two-ring", resume=True, steps=8)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
class TestCuda:
    @pytest.mark.parametrize("loss", ["nsgan", "wgan-gp"])
    def test_analyses_equal_the_cpus_and_leave_the_modules_there(self, loss):
        pair = ls.networks.DCGANGenerator(1, 4, 4).double(), ls.networks.DCGANDiscriminator(1, 4).double()
        cpu = ls.gan(*pair, torch.rand(24, 1, 32, 32), loss, 4, batch_size=8, device="cpu")
        cuda, end = cpu.replace(device="cuda"), shifted(cpu, direction(cpu), 0.01)
        assert relative_error(ls.field(cuda), ls.field(cpu)) < 1e-9
        assert_same_path(*(ls.path_angle(game, None, end, [0, 0.5, 1], stack=s) for game, s in ((cuda, 3), (cpu, 1))))
        np.testing.assert_allclose(*(ls.spectrum(game, k=4, tol=1e-6).eigenvalues for game in (cuda, cpu)), rtol=1e-4)
        assert all(p.is_cpu for network in pair for p in network.parameters())

    def test_a_training_step_does_not_wait_for_the_device(self):
        from landscape.experiments.settings import resolve
        from landscape.experiments.training.build import build_game
        from landscape.experiments.training.trainer import Trainer

        np.save("images.npy", np.random.default_rng(0).integers(0, 256, (256, 32, 32), dtype=np.uint8))
        settings = resolve({"dataset": "mnist", "data": "images.npy", "width": 4, "batch_size": 8, "loss": "wgan-gp"})
        trainer = Trainer(build_game(settings, "cuda"), settings)
        trainer.advance()
        torch.cuda.set_sync_debug_mode("error")
        try:
            assert trainer.advance(measure=True)["loss/generator"].is_cuda
        finally:
            torch.cuda.set_sync_debug_mode("default")
