"""The HTML reports, and comparisons of runs."""

import base64
import io
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import landscape as ls
from landscape.cli import app

NAME = r"<script>$\x$ & 'é'"


TINY = {"points": 40, "width": 4, "latent": 2, "steps": 2, "tail": 0, "progress": False}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        for address in (value for name, value in attrs if name in ("src", "href")):
            png = re.fullmatch(r"data:image/png;base64,(.*)", address)[1]
            self.pictures.append(Image.open(io.BytesIO(base64.b64decode(png))))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("words", "page", "pictures"),
    [
        (["diagnose", NAME, "-k", "2"], "diagnosis", 7),
        (["compare", NAME, "other"], "comparison", 4),
    ],
)
def test_a_report_stands_alone_and_names_stay_text(words, page, pictures):
    ls.train("mog", NAME, **TINY), ls.train("mog", "other", lr=0.01, **TINY)
    assert CliRunner().invoke(app, [*words, "--out", "out"], catch_exceptions=False).exit_code == 0
    found = Page(f"out/{page}.html")
    assert "script" not in found.tags
    assert len(found.pictures) == pictures
    for phrase in (NAME, "Samples", "Settings", "Versions"):
        assert phrase in found.text
    assert str(Path.cwd()) not in found.text


def test_the_verdict_ranks_only_runs_on_the_same_data_and_weighs_the_seeds():
    runs = [
        ls.train("mog", f"{lr}-{seed}", **TINY, lr=lr, seed=seed)
        for lr in (0.01, 0.02)
        for seed in (0, 1)
    ]
    ranking, alone = ls.compare(*runs, ls.train("ring", "ring", steps=1, width=4, tail=0)).verdict()
    assert "do not bear that gap out" in ranking
    assert "no other run was scored alike" in alone
    assert "One seed cannot tell" in ls.compare(runs[0], runs[2]).verdict()[0]


SMALL = {
    "points": 64,
    "latent": 4,
    "width": 8,
    "tail": 0,
    "checkpoint_every": 1000,
    "score": "none",
}


def test_compare_averages_over_seeds():
    runs = [ls.train("mog", f"eg{seed}", steps=4, seed=seed, **SMALL) for seed in range(3)]
    other = ls.train("mog", "_$gda", steps=2, optimizer="sim-gda", **SMALL)
    result = ls.compare(runs, other)
    last = [run.log()[-1]["loss/generator"] for run in runs]
    assert list(result.runs) == ["eg{0,1,2}", "_$gda"]
    assert result.mean["eg{0,1,2}"]["loss/generator"][-1] == pytest.approx(np.mean(last))
    assert result.spread["eg{0,1,2}"]["loss/generator"][-1] == pytest.approx(np.std(last, ddof=1))
    assert len(result.plot().get_legend().get_texts()) == 2


def test_the_verdict_finds_a_real_gap():
    settings = TINY | {
        "points": 200,
        "width": 16,
        "steps": 80,
        "optimizer": "alt-adam",
        "checkpoint_every": 80,
    }
    runs = [
        ls.train("mog", f"{name}-{seed}", **settings, lr=lr, seed=seed)
        for name, lr in (("learns", 0.02), ("idle", 1e-6))
        for seed in range(3)
    ]
    (ranking,) = ls.compare(*runs, health=False).verdict()
    assert ranking.startswith("learns")
    assert "do not bear" not in ranking
