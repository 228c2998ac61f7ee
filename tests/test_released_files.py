"""Files that version 0.1 stored open whole. They are kept, unchanged, in released/v1."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

import landscape as ls

RELEASED = Path(__file__).parent / "released" / "v1"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


@pytest.fixture(autouse=True)
def _copies():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)


def assert_whole(stored, value, arrays):
    """Everything in the file's own header is there, unchanged."""
    match stored:
        case {"record": kind, "fields": fields}:
            assert value.kind == kind
            for name, item in fields.items():
                assert_whole(item, getattr(value, name), arrays)
        case {"mapping": items}:
            assert list(items) == list(value)
            for name, item in items.items():
                assert_whole(item, value[name], arrays)
        case {"array": index}:
            np.testing.assert_array_equal(value, arrays[f"arr_{index}"])
        case list():
            for item, found in zip(stored, value, strict=True):
                assert_whole(item, found, arrays)
        case _:
            np.testing.assert_equal(value, stored)


@pytest.mark.parametrize("name", sorted(path.name for path in (RELEASED / "results").iterdir()))
def test_a_result_opens_whole_and_is_printed_and_drawn(name):
    result = ls.load_result(f"results/{name}")
    with np.load(f"results/{name}") as archive:
        header = json.loads(str(archive["header"]))
        assert header["version"] == 1
        assert_whole(header["content"], result, archive)
    assert result.summary()
    assert result.plot(Figure().subplots()).has_data()


def test_old_results_make_reports():
    for name in ("diagnosis", "comparison"):
        ls.report(ls.load_result(f"results/{name}.npz"), f"{name}.html")
        assert "<table>" in Path(f"{name}.html").read_text()


def test_a_run_gives_the_same_field_and_resumes_as_it_would_have():
    run = ls.Run("run")
    game = run.game(device="cpu")
    assert float(ls.field(game, run).norm()) == pytest.approx(EXPECTED["field_norm"], rel=1e-5)
    ls.train(out="run", resume=True, steps=6, device="cpu")
    expected = torch.tensor(EXPECTED["weights_after_six_steps"])
    torch.testing.assert_close(game.flatten(ls.load(game, "run")), expected)


def test_a_run_still_knows_its_data():
    run = ls.Run("own-data")
    assert run.was_trained_on(run.game(data="points.npy"))


@pytest.mark.parametrize("name", ["run", "export"])
def test_a_stored_analysis_is_drawn_without_computing(name, monkeypatch):
    monkeypatch.setattr(ls.Run, "game", lambda *_, **__: pytest.fail("the game was built"))
    assert "jacobian.pdf" in [
        file.name for file in ls.write_figures({name: ls.analyse(name)}, "out")
    ]


def test_a_monitored_run_keeps_its_history():
    run = ls.Run("monitored")
    assert run.steps == ls.load_result("monitored/results/history.npz").step.tolist() == [0, 1]
    assert [row["step"] for row in run.log()] == [0, 1]
