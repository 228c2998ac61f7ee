"""Every public entry on CUDA: on the GPU if there is one, and otherwise on a pretend one."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import digits, direction, mlp, relative_error, shifted
from layer_table import Apply
from loops import Tutorial
from pretend_gpu import pretend_gpu
from torch import nn
from typer.testing import CliRunner

import landscape as ls
from landscape.cli import app
from landscape.experiments.build import build_game
from landscape.experiments.settings import resolve
from landscape.experiments.training.trainer import Trainer

HAS_GPU = torch.cuda.is_available()
TINY = {"points": 32, "width": 4, "latent": 2, "steps": 2, "tail": 0, "score_samples": 32}


@pytest.fixture(autouse=True)
def _gpu():
    torch.optim.SGD([nn.Parameter(torch.ones(1))])  # its lazy imports must see the real machine
    with contextlib.nullcontext() if HAS_GPU else pretend_gpu():
        yield


def test_tensors_on_two_devices_cannot_meet():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device="cuda") + torch.ones(2)


@pytest.mark.parametrize(("loss", "norm"), [("nsgan", "batch"), ("wgan-gp", "spectral")])
def test_results_equal_the_cpus_and_the_modules_stay_there(loss, norm):
    pair = (
        ls.networks.DCGANGenerator(1, 2, 4).double(),
        ls.networks.DCGANDiscriminator(1, 2, norm).double(),
    )
    gpu = ls.gan(*pair, torch.rand(8, 1, 32, 32), loss, 4, batch_size=4)
    cpu = gpu.replace(device="cpu")
    end, u = shifted(cpu, direction(cpu), 0.01), direction(cpu)
    assert ls.field(gpu).is_cuda
    assert relative_error(ls.field(gpu), ls.field(cpu)) < 1e-9
    assert relative_error(*(ls.jacobian(game, kinks=True) @ u for game in (gpu, cpu))) < 1e-9
    assert (
        relative_error(*(ls.path_angle(game, None, end, [0, 1]).cosine for game in (gpu, cpu)))
        < 1e-7
    )
    assert all(parameter.is_cpu for network in pair for parameter in network.parameters())


def written_for_the_cpu(device):
    generator = Apply(lambda z, net: net(z + torch.randn(z.shape, dtype=z.dtype)), mlp(5, 4, 2))
    critic, scale = mlp(2, 4, 1, activation=nn.ReLU), torch.tensor([1.0, 2.0], dtype=torch.float64)

    def losses(real):
        classes = torch.zeros(len(real), 2).scatter_(1, torch.randint(2, (len(real), 1)), 1)
        fake = generator(torch.cat([torch.randn(len(real), 3), classes], 1).double()) * scale
        real.requires_grad_()
        scores = critic(real)
        (slope,) = torch.autograd.grad(scores, real, torch.ones(scores.shape), create_graph=True)
        loss = nn.functional.binary_cross_entropy_with_logits
        ones = torch.ones(len(real), 1, dtype=torch.float64)
        return {
            "g": loss(critic(fake), ones),
            "d": loss(scores - critic(fake), ones) + slope.square().mean(),
        }

    return ls.Game({"g": generator, "d": critic}, losses, list(torch.randn(2, 6, 2)), device=device)


def test_code_that_makes_cpu_tensors_runs_on_the_gpu():
    game = written_for_the_cpu(None)
    assert relative_error(ls.field(game), ls.field(game.replace(device="cpu"))) < 1e-9
    assert ls.spectrum(game, k=2, kinks=True).converged


def test_a_run_is_trained_resumed_and_taken_through_every_command():
    ls.train("mog", "run", optimizer="extra-adam", batch_size=16, **TINY)
    run = ls.train(out="run", resume=True, steps=4)
    assert run.game().device.type == "cuda"
    for line in (
        "diagnose run -k 2",
        "spectrum run -k 2 --step-sizes --player game",
        "spectrum run -k 2 --solver arpack --end-only --player game",
        "portrait run --displacements",
        "history run -k 1 --most 1",
        "figures run -k 1 --ends 1",
        "compare run",
        "export run --out copy",
    ):
        assert CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code == 0
    assert ls.density(run.game(), run, "generator", steps=3, probes=1).size == 17
    assert ls.spread(run.game(), run, k=1, draws=2).converged


@pytest.mark.filterwarnings("ignore:FID and KID")
def test_images_are_trained_scored_and_checked():
    np.savez("digits.npz", *digits(30))
    options = {"data": "digits.npz", "width": 2, "batch_size": 8, "tail": 0, "score_samples": 20}
    run = ls.train("mnist", "run", steps=1, **options)
    assert "classifier_fid" in run.log()[-1]
    assert ls.health(run.game(samples=16), run).samples.shape == (16, 1, 32, 32)


def test_device_cpu_never_builds_a_model_files_game_on_the_gpu():
    Path("model.py").write_text(
        "import helpers\n"
        "def game():\n"
        "    built = helpers.small_gan()\n"
        "    assert built.device.type == 'cpu'\n"
        "    return built\n"
    )
    ls.train(model="model.py", out="run", steps=1, score="none", device="cpu")
    words = ["path", "run", "--device", "cpu", "--points", "2"]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0


def test_a_recording_from_the_cpu_opens_on_the_gpu():
    recorded = ls.record(Tutorial(), 2, device="cpu")
    recorded.save("game.rec")
    game = ls.game_from_file("game.rec")
    assert game.device.type == "cuda"
    assert relative_error(ls.field(game), ls.field(recorded)) < 1e-9
    assert "collapse" not in ls.health(game).unchecked


def test_a_loop_on_the_gpu_is_watched_and_monitored_and_opens_on_the_cpu():
    generator, critic = mlp(3, 4, 2).cuda(), mlp(2, 4, 1).cuda()
    optimizers = [torch.optim.Adam(net.parameters(), foreach=False) for net in (generator, critic)]
    real = torch.randn(8, 2, dtype=torch.float64, device="cuda")
    monitor = ls.Monitor(
        ls.gan(generator, critic, real, "wgan", 3), "monitored", 4, optimizers, k=1
    )
    with ls.watch("watched", every=4, iterations=2):
        for _ in range(4):
            for sign, optimizer in zip((1, -1), optimizers, strict=True):
                fake = generator(torch.randn(8, 3, dtype=torch.float64, device="cuda"))
                optimizer.zero_grad()
                (sign * (critic(real) - critic(fake)).mean()).backward()
                optimizer.step()
            monitor.step()
    assert monitor.run.steps == ls.Run("watched").steps == [0, 4]
    on_gpu, on_cpu = (ls.Run("watched").game(device=device) for device in ("cuda", "cpu"))
    assert relative_error(ls.field(on_gpu, "watched"), ls.field(on_cpu, "watched")) < 1e-9


def test_the_small_games_are_solved():
    assert ls.solve(ls.named_game("saddle"), "ridge").stopped == "solved"
    assert ls.local_minmax(ls.named_game("saddle"), np.zeros(2), 0.01, 0.05).answer == "yes"
    blotto = ls.blotto()
    ls.solve(blotto, "sim-adam", 1e-3, 2, stochastic=True)
    assert blotto.exploitability(ls.simplex_grid(3, 4), count=10) > 0
    classifier, inputs, labels = ls.networks.mlp(3, 2, 4), torch.randn(8, 3), torch.arange(8) % 2
    ls.solve(ls.adversarial_game(classifier, inputs, labels, 0.1), "alt-adam", 0.01, 2)
    assert 0 <= ls.attacked_accuracy(classifier, inputs, labels, 0.1) <= 1


@pytest.mark.skipif(not HAS_GPU, reason="only a real GPU has a queue")
def test_a_training_step_does_not_wait_for_the_device():
    np.save("images.npy", digits(256, 32)[0])
    options = {"data": "images.npy", "width": 4, "batch_size": 8, "loss": "wgan-gp"}
    settings = resolve({"dataset": "mnist", **options})
    trainer = Trainer(build_game(settings, "cuda"), settings)
    trainer.advance()
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert trainer.advance(measure=True)["loss/generator"].is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")
