"""The commands, and the model files, as a user runs them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    ROOT,
    command,
    digits,
    run_command,
    small_gan,
)
from matplotlib.figure import Figure
from PIL import Image
from typer.testing import CliRunner

import landscape as ls
from landscape import progress
from landscape.cli import app

MODEL = """
import argparse, torch, landscape as ls
from torch import nn

argparse.ArgumentParser().parse_args()

def game(width=4):
    G = nn.Sequential(nn.Linear(3, width), nn.Tanh(), nn.Linear(width, 2))
    D = nn.Sequential(nn.Linear(2, width), nn.Tanh(), nn.Linear(width, 1))
    return ls.gan(G, D, torch.linspace(-1, 1, 12000).view(-1, 2), latent=3, batch_size=500)
"""


def result_of(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


@pytest.fixture
def own():
    Path("model.py").write_text(MODEL)
    Path("saved").mkdir()
    for epoch in (9, 10):
        weights = ls.game_from_file("model.py").snapshot().weights
        torch.save({"net": weights["generator"]}, f"saved/G_{epoch}.pt")
        torch.save(weights["discriminator"], f"saved/D_{epoch}.pt")
    return ls.game_from_file("model.py")


def test_help_does_not_import_torch():
    code = (
        "import sys, atexit, landscape.cli as c; "
        "atexit.register(lambda: print('torch' in sys.modules)); c.main()"
    )
    for words in ([], ["train"], ["spectrum"]):
        done = subprocess.run(
            [sys.executable, "-c", code, *words, "--help"],
            capture_output=True,
            text=True,
            check=True,
        )
        assert done.stdout.startswith("Usage: landscape")
        assert done.stdout.endswith("False\n")


def test_the_demo_draws_a_landscape_and_mends_a_broken_run():
    done = run_command("demo")
    assert done.returncode == 0, done.stderr
    for phrase in ("It dips at the end", "Bump of", "Sign switch at", "Complex pairs"):
        assert phrase in done.stdout
    for name in ("path", "jacobian", "hessians"):
        with Image.open(f"runs/demo/results/{name}.png") as picture:
            assert picture.width >= 1000
    assert ls.load_result("runs/demo/results/path.npz").bump.width < 0.1
    broken, mended = (ls.Run(f"runs/demo/{name}") for name in ("broken", "mended"))
    assert "collapse" in ls.load_result(broken.path / "results/health.npz").problems
    assert ls.load_result(mended.path / "results/health.npz").problems == ()
    assert mended.log()[-1]["distance"] < broken.log()[-1]["distance"] / 4


def test_a_run_is_analysed_with_no_further_arguments():
    trained = result_of(
        "train",
        "mog",
        "--loss",
        "wgan-gp",
        "--steps",
        4,
        "--points",
        50,
        "--tail",
        0,
        "--checkpoint-every",
        2,
    )
    run = ls.Run(trained["run"])
    path = result_of("path", run.path)
    assert path["norm"][path["alpha"].index(1)] == pytest.approx(
        float(ls.field(run.game(), run).norm()), rel=1e-5
    )
    assert result_of("path", run.path, "--end", 2, "--points", 3)["settings"]["end_step"] == 2
    spectra = result_of("spectrum", run.path, "-k", 2)
    assert list(spectra["start"]) == list(spectra["end"]) == ["game", "generator", "discriminator"]
    assert list(result_of("compare", run.path, "--out", "both")["runs"]) == [run.path.name]
    assert Path("both/comparison.png").exists()


@pytest.mark.parametrize(
    "where",
    [
        ["saved"],
        ["--start", "saved/G_9.pt", "--start", "saved/D_9.pt", "--end", "saved"],
        ["--start", "generator=saved/G_9.pt:net,discriminator=saved/D_9.pt", "--end", "saved"],
        ["saved", "--start", "saved/D_9.pt", "--start", "generator=saved/G_9.pt", "--end", "10"],
    ],
)
def test_ways_to_name_your_own_checkpoints(where, own):
    found = result_of("path", "--model", "model.py", *where, "--points", 2, "--out", "out")
    expected = ls.path_angle(
        own, ["saved/G_9.pt", "saved/D_9.pt"], ["saved/G_10.pt", "saved/D_10.pt"], found["alpha"]
    )
    assert found["cosine"] == pytest.approx(expected.cosine)
    assert found["settings"]["samples"] == 5000


def test_spectra_take_a_thousand_samples_and_chosen_layers(own):
    found = result_of(
        "spectrum",
        "--model",
        "model.py",
        "--end",
        "saved",
        "--layers",
        "generator.2",
        "--out",
        "out",
    )
    assert list(found["end"]) == ["game", "generator"]
    expected = ls.spectrum(own.replace(samples=1000), "saved", layers="generator.2").eigenvalues
    assert found["end"]["generator"]["eigenvalues"] == pytest.approx(expected.real, abs=1e-6)


def test_inspect_shows_groups_and_how_to_name_them(own):
    optimizer = torch.optim.Adam(own.generator.parameters(), lr=0.25)
    states = {
        "G": own.generator.state_dict(),
        "G_ema": own.generator.state_dict(),
        "opt": optimizer.state_dict(),
    }
    torch.save(states | {"epoch": 7}, "c.pt")
    (found,) = result_of("inspect", "c.pt")
    assert [(g["name"], g["values"], g["averaged"]) for g in found["groups"]] == [
        ("c.pt:G", 26, False),
        ("c.pt:G_ema", 26, True),
    ]
    assert (found["step"], found["optimizers"][0]["lr"]) == (7, 0.25)
    assert "--end PLAYER=c.pt:G" in CliRunner().invoke(app, ["inspect", "c.pt"]).stdout


def test_a_mistake_is_one_message_and_no_traceback(own):
    done = run_command("path", "saved", "--model", "model.py", "--arg", "width=5")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "(4, 3) in the file and (5, 3) here" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["path"], "Name a run folder"),
        (["path", "saved"], "--model"),
        (["path", "saved", "--model", "absent.py"], "no Python file"),
        (
            ["path", "saved", "--model", "model.py", "--arg", "width=x"],
            r"model\.py, line 8: TypeError",
        ),
        (
            ["path", "saved", "--model", "model.py", "--data", "x"],
            "unexpected keyword argument 'data'",
        ),
        (["path", "saved", "--model", "model.py", "--start", "10"], "same weights"),
        (["path", "saved", "--model", "model.py", "--out", "model.py/x"], "Cannot write"),
        (["spectrum", "saved", "--model", "model.py", "-k", "99"], "too large"),
        (["inspect", "model.py"], "not a torch.save"),
    ],
)
def test_mistakes_are_named(arguments, message, own):
    with pytest.raises(ls.LandscapeError, match=message):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("name", "arguments", "key"),
    [
        ("mnist_dcgan", {}, "9.weight"),
        ("pytorch_dcgan", {"ngf": 2, "ndf": 2}, "main.12.weight"),
        ("berard_mnist", {"width": 2, "loss": "wgan-gp"}, "main.9.bias"),
        ("conditional_mnist", {"width": 8}, "embedding.weight"),
    ],
)
def test_model_files_train_and_are_analysed(name, arguments, key):
    np.savez("digits.npz", *digits(6))
    flags = [f"--arg={name}={value}" for name, value in arguments.items()]
    model = ROOT / "models" / f"{name}.py"
    result_of(
        "train",
        "--model",
        model,
        *flags,
        "--data=digits.npz",
        "--steps=1",
        "--score=none",
        "--out=run",
    )
    assert np.isfinite(result_of("path", "run", "--points", 2)["cosine"]).all()
    assert (
        result_of("spectrum", "run", "--end-only", "--player=game", "--max-products=2")["end"][
            "game"
        ]["products"]
        == 2
    )
    assert key in ls.load(ls.Run("run").game(), "run").weights["generator"]


def test_the_commands_write_records_that_open_and_plot():
    run = ls.train(
        "mog", "run", optimizer="extra-adam", steps=3, points=32, width=4, latent=2, score="none"
    )
    records = [ls.spread(run.game(), run, k=2, draws=2)]
    for word, name in (("diagnose", "diagnosis"), ("history", "history"), ("bands", "bands")):
        done = CliRunner().invoke(
            app,
            [word, "run", "--json", *["--ends=3"] * (word == "bands")],
            catch_exceptions=False,
        )
        records.append(ls.load_result(f"run/results/{name}.npz"))
        assert records[-1].to_dict() == json.loads(done.stdout)
        assert (run.path / "results" / f"{name}.png").exists()
    assert len(records[1].headroom) == 10
    assert len(records[-1].paths) == 3
    for record in [
        *records,
        records[1].attribution,
        *records[1].densities.values(),
        records[1].headroom["sim-adam"],
    ]:
        assert record.plot(Figure().subplots()).has_data()
        assert record.summary()


def test_a_long_job_states_its_time_and_memory(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    ls.spectrum(small_gan(), k=2)
    captured = capsys.readouterr()
    assert captured.out == ""
    assert re.search(r"game spectrum \(up to [\d.]+ GiB\).* left", captured.err)


def test_output_that_is_redirected_under_cp1252_is_whole():
    done = subprocess.run(
        command("path", "--help"),
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert "α" in done.stdout.decode()
