"""Results as files, copies and figures."""

import copy
import dataclasses
import json
import pickle

import matplotlib
import numpy as np
import pytest
import torch
from helpers import example_one, shifted
from matplotlib.figure import Figure
from torch import nn

import landscape as ls


@pytest.fixture(params=["path", "game", "player"])
def result(request):
    game = example_one()
    if request.param == "path":
        return ls.path_angle(game, shifted(game, [0.3, -0.2, 0.1]), None, layers=["*"])
    return ls.spectrum(game, player="generator" if request.param == "player" else None)


def test_results_survive_saving_and_copying(result):
    result.save("folder/result.npz")
    for again in (
        ls.load_result("folder/result.npz"),
        pickle.loads(pickle.dumps(result)),
        copy.deepcopy(result),
    ):
        assert type(again) is type(result)
        assert json.dumps(again.to_dict(), allow_nan=False) == json.dumps(result.to_dict())
        assert str(again) == result.summary()


def test_results_are_immutable(result):
    name = dataclasses.fields(result)[0].name
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(result, name, None)
    with pytest.raises(ValueError, match="read-only"):
        getattr(result, name)[0] = 0


def test_a_later_format_or_another_file_is_refused():
    np.savez("later.npz", header=json.dumps({"version": 3}))
    np.savez("other.npz", x=1)
    for name, message in (("later.npz", "version 3"), ("other.npz", "as a saved result")):
        with pytest.raises(ls.LandscapeError, match=message):
            ls.load_result(name)


def test_plots_use_the_given_axes_and_no_global_settings(result):
    before, ax = dict(matplotlib.rcParams), Figure().subplots()
    assert result.plot(ax) is ax
    assert ax.has_data()
    assert dict(matplotlib.rcParams) == before


def test_a_players_name_is_drawn_as_text():
    name, x = r"$\broken{$", nn.Parameter(torch.ones(2))
    figure = Figure()
    ls.spectrum(ls.Game({name: x}, lambda _: {name: x @ x}), player=name).plot(figure.subplots())
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig("name.svg")
    with open("name.svg") as stream:  # noqa: PTH123
        assert name in stream.read()
