"""Figures of result records. They compute nothing, and leave matplotlib's global settings alone."""

from landscape.figures.games import plot_portrait, plot_simplex
from landscape.figures.spectrum import plot_eigenvalues, plot_hessian

__all__ = ["plot_eigenvalues", "plot_hessian", "plot_portrait", "plot_simplex"]
