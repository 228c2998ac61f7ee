"""What the figures show."""

import torch
from matplotlib.figure import Figure

import landscape as ls


def test_an_outlier_does_not_flatten_the_rest():
    values = torch.tensor([1e4, 3.0, 2.0, 1.0])
    top = ls.spectrum(ls.minmax(lambda x, y: values @ x**2 / 2 - y**2, torch.zeros(4), 0.0))
    ax = Figure().subplots()
    assert top.plot(ax) is ax
    one, three = (ax.transData - ax.transAxes).transform([(1, 0), (3, 0)])[:, 0]
    assert three - one > 0.05
