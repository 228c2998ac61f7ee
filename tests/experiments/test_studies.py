"""The paper's figures, studies, exported runs and the shipped ones."""

import csv
import os
import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch
from helpers import ROOT, direction, shifted, small_gan
from typer.testing import CliRunner

import landscape as ls
from landscape.cli import app
from landscape.experiments.studies.archetypes import KINDS, START, archetypes
from landscape.experiments.studies.publish import pool_seeds
from landscape.figures import paper

SHIPPED = sorted(path for path in (ROOT / "checkpoints").iterdir() if path.is_dir())


TINY = {
    "points": 40,
    "width": 4,
    "latent": 2,
    "steps": 10,
    "checkpoint_every": 1,
    "tail": 0,
    "progress": False,
}


def invoke(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def forbid(monkeypatch, name):
    monkeypatch.setattr(name, lambda *args, **kwargs: pytest.fail(f"{name} was called"))


@pytest.fixture(scope="module")
def shipped():
    return {path.name: ls.analyse(path) for path in SHIPPED}


def test_the_shipped_runs_are_drawn_with_no_dataset(monkeypatch, shipped):
    forbid(monkeypatch, "landscape.experiments.run.Run.game")
    before = dict(matplotlib.rcParams)
    invoke("figures", *SHIPPED, "--out", "out")
    assert dict(matplotlib.rcParams) == before
    for name in (
        "archetypes",
        "path-angle",
        "jacobian",
        "hessian-generator",
        "hessian-discriminator",
        "samples",
    ):
        pdf = Path(f"out/{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == 6.75 * 72
        assert Path(f"out/{name}.png").exists()
    rows = [
        row
        for row in rows_of("out/jacobian.csv")
        if (row["run"], row["at"]) == ("mnist-nsgan", "end")
    ]
    found = [complex(float(row["real"]), float(row["imaginary"])) for row in rows]
    assert found == pytest.approx(shipped["mnist-nsgan"].jacobian["end"].eigenvalues, rel=1e-6)


def test_six_runs_are_shipped_within_their_budget():
    assert [path.name for path in SHIPPED] == [
        f"{dataset}-{loss}"
        for dataset in ("cifar10", "mnist", "mog")
        for loss in ("nsgan", "wgan-gp")
    ]
    assert (
        sum(path.stat().st_size for path in (ROOT / "checkpoints").rglob("*") if path.is_file())
        < 16e6
    )


def test_exported_runs_hold_no_real_images(shipped):
    assert [name for name, one in shipped.items() if one.walk.real is not None] == [
        "mog-nsgan",
        "mog-wgan-gp",
    ]


def test_a_dip_is_reported_though_the_start_is_lower(shipped):
    path = shipped["mnist-nsgan"].bands.paths[-1]
    assert path.alpha[path.norm.argmin()] < 0.1
    assert "It dips at the end" in path.summary()


def test_shipped_results_belong_to_the_shipped_weights(shipped):
    run, path = ls.Run(ROOT / "checkpoints/mog-nsgan"), shipped["mog-nsgan"].bands.paths[-1]
    again = ls.path_angle(run.game(), run.checkpoint(0), run, path.alpha[::6])
    assert again.cosine == pytest.approx(path.cosine[::6], abs=2e-3)
    assert again.norm == pytest.approx(path.norm[::6], rel=5e-3)


def test_the_grid_is_losses_by_datasets_and_a_narrow_bump_has_an_inset(shipped):
    panels = [ax for ax in paper.paths_figure(shipped).axes if ax.get_title()]
    assert [ax.get_title().split("\n")[0] for ax in panels] == [
        f"{loss}, {dataset}"
        for loss in ("NSGAN", "WGAN-GP")
        for dataset in ("MoG", "MNIST", "CIFAR-10")
    ]
    low, high = panels[0].child_axes[0].get_xlim()
    assert low < shipped["mog-nsgan"].bands.paths[-1].bump.alpha < high < low + 0.2


def test_the_archetypes_follow_their_closed_form():
    for name, (*_, path) in archetypes().items():
        (a, b), x, y = KINDS[name], START[0] * (1 - path.alpha), START[1]
        assert path.cosine == pytest.approx(
            -(a * x + b * y) / np.hypot(a, b) / np.hypot(x, y), abs=1e-6
        )


def test_an_analysis_is_kept_until_its_weights_or_options_change(monkeypatch):
    run = ls.train("mog", "run", **TINY)
    first = ls.analyse(run, k=2, ends=2)
    assert [path.settings["end_step"] for path in first.bands.paths] == [9, 10]
    assert first.hessians["generator"].eigenvalues == pytest.approx(
        ls.spectrum(run.game(), run, 2, "generator").eigenvalues
    )
    assert first.walk.at_end("distance") == pytest.approx(run.log()[-1]["distance"], rel=1e-5)
    with monkeypatch.context() as patch:
        forbid(patch, "landscape.experiments.run.Run.game")
        assert ls.analyse(run).to_dict() == first.to_dict()
    assert len(ls.analyse(run, k=3).hessians["generator"].eigenvalues) == 3
    shutil.copy(run.checkpoint(1), run.checkpoint(0))
    moved = ls.analyse(run)
    assert (moved.settings["k"], moved.settings["ends"]) == (3, 2)
    assert moved.jacobian["start"].eigenvalues[0] != first.jacobian["start"].eigenvalues[0]


def test_your_own_checkpoints_are_drawn_under_their_names():
    game = small_gan()
    for step in (0, 5):
        shifted(game, direction(game), 0.02 * step).save(f"own/step_{step}.pt")
    name = r"=1+$\frac$ <b>"
    ls.write_figures({name: ls.analyse("own", game, k=2)}, "out")
    assert {row["run"] for row in rows_of("out/path-angle.csv")} == {"'" + name}
    assert re.search(rb"/MediaBox \[ 0 0 234 ", Path("out/path-angle.pdf").read_bytes())


def test_seeds_are_pooled_into_one_panel():
    changes = {"a-0": {}, "a-1": {"seed": 1}, "b": {"lr": 0.01}}
    found = {
        name: ls.analyse(ls.train("mog", name, **TINY | own), k=1, ends=1)
        for name, own in changes.items()
    }
    pooled, alone = pool_seeds(found).values()
    assert (len(pooled.bands.paths), len(alone.bands.paths)) == (2, 1)


def test_an_export_keeps_its_results_and_its_command_remakes_it(monkeypatch):
    run = ls.train("mog", "run", **TINY | {"optimizer": "extra-adam", "betas": (0.5, 0.8)})
    analysis, copy = ls.analyse(run, k=1, ends=1), ls.export(run, "copy")
    assert copy.steps == [0, 10]
    assert str(Path.cwd()).encode() not in b"".join(
        p.read_bytes() for p in copy.path.rglob("*") if p.is_file()
    )
    invoke(*shlex.split((copy.path / "commands.txt").read_text().splitlines()[0])[1:])
    game = run.game()
    assert torch.equal(*(game.flatten(ls.load(game, folder)) for folder in ("runs/copy", copy)))
    with pytest.raises(ls.LandscapeError):
        ls.export(run, "copy")
    forbid(monkeypatch, "landscape.experiments.run.Run.game")
    assert ls.analyse(copy).to_dict() == analysis.to_dict()


def test_an_export_leaves_out_your_data():
    np.save("points.npy", np.linspace(-1, 1, 40)[:, None])
    run = ls.train("mog", "run", data="points.npy", **TINY)
    assert ls.analyse(run, k=1, ends=1).walk.real is not None
    assert ls.analyse(ls.export(run, "copy")).walk.real is None
    assert not list(Path("copy").rglob("*.png"))


def test_an_exports_bands_are_never_lost():
    run = ls.train("mog", "run", **TINY)
    ls.analyse(run, k=1, ends=2)
    copy = ls.export(run, "copy")
    assert len(ls.analyse(copy, k=2).bands.paths) == 2
    with pytest.raises(ls.LandscapeError, match="no longer has"):
        ls.analyse(copy, samples=5000)


def test_an_export_does_not_take_a_strangers_model_file_for_its_own():
    Path("model.py").write_text("import helpers\ngame = helpers.small_gan")
    copy = ls.export(ls.train(model="model.py", out="run", steps=1, score="none"), "copy")
    with pytest.raises(ls.LandscapeError, match=r"copy/model\.py"):
        copy.game()
    shutil.copy("model.py", "copy")
    assert copy.game().samples == 12


def test_a_study_goes_on_from_where_it_stopped(monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    options = TINY | {"only": "mog-nsgan", "steps": 2}
    with monkeypatch.context() as patch:
        patch.setattr("landscape.experiments.studies.analyse.spectrum", interrupt)
        with pytest.raises(KeyboardInterrupt):
            ls.study(out="s", **options)
    trained = Path("s/mog-nsgan/checkpoints/step-0000002.pt").stat().st_mtime_ns
    forbid(monkeypatch, "landscape.experiments.studies.walk.generate_at")
    (run,) = ls.study(out="s", **options)
    assert run.checkpoint(2).stat().st_mtime_ns == trained
    assert Path("s/figures/path-angle.pdf").exists()


def test_the_optimiser_study_compares_five_rules_with_and_without_averaging():
    runs = ls.study("optimizers", "s", seeds=2, **TINY | {"dataset": "mog", "steps": 2})
    assert len(runs) == 10
    last = [row for row in rows_of("s/figures/comparison.csv") if row["name"] == "distance/uniform"]
    assert [(row["runs"].count("adam"), row["seeds"]) for row in last] == [(1, "2")] * 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["study", "--scale", "papr"], "paper"),
        (["study", "--only", "mnst"], "mnist"),
        (["study", "--data", "absent"], "mnist=PATH"),
        (["study", "--data", "mnist=absent"], "no data at"),
        (["figures", str(SHIPPED[0]), "--width", "170"], "inches"),
        (["figures", str(SHIPPED[0]), "-k", "3"], "no stored results"),
    ],
)
def test_mistakes_are_named_before_any_work(words, message):
    with pytest.raises(ls.LandscapeError, match=message):
        invoke(*words)
    assert not list(Path().rglob("*.pt"))


MODEL_WITH_ITS_OWN_NETS = """
import helpers, nets

def game():
    return helpers.small_gan(helpers.mlp(4, 6, 1, activation=nets.ACTIVATION))
"""


def test_each_model_file_gets_its_own_imports_and_an_edit_to_them_is_noticed():
    def define(folder, activation):
        Path(folder, "nets.py").write_text(f"from torch.nn import {activation} as ACTIVATION")

    def top_value(folder):
        return ls.analyse(f"{folder}/run", k=1, ends=1).jacobian["end"].eigenvalues[0]

    for folder, activation in (("a", "Tanh"), ("b", "Softplus")):
        Path(folder).mkdir()
        Path(folder, "model.py").write_text(MODEL_WITH_ITS_OWN_NETS)
        define(folder, activation)
        run = ls.train(model=f"{folder}/model.py", out=f"{folder}/run", steps=1, score="none")
        assert type(run.game().discriminator[1]).__name__ == activation
    before = top_value("a")
    define("a", "Sigmoid")
    assert top_value("a") != pytest.approx(before, rel=0.01)


def test_a_read_only_run_is_drawn_elsewhere(monkeypatch):
    run = ls.train("mog", "run", **TINY)
    files = set(run.path.rglob("*"))
    # Permissions do not bind the superuser, so the answer is given here.
    monkeypatch.setattr(
        "os.access", lambda path, mode: mode != os.W_OK or "run" not in Path(path).parts
    )
    invoke("figures", "run", "-k", 1, "--ends", 1, "--out", "elsewhere")
    assert Path("elsewhere/path-angle.pdf").exists()
    assert set(run.path.rglob("*")) == files
