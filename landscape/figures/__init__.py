"""Figures of result records. They compute nothing, and leave matplotlib's global settings alone."""

from landscape.figures.curves import plot_last_scores
from landscape.figures.games import plot_portrait, plot_simplex
from landscape.figures.spectrum import plot_eigenvalues, plot_hessian
from landscape.figures.walk import plot_score

__all__ = [
    "plot_eigenvalues",
    "plot_hessian",
    "plot_last_scores",
    "plot_portrait",
    "plot_score",
    "plot_simplex",
]
