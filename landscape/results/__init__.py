"""Immutable records of NumPy arrays that save, load, print and plot."""

from landscape.results import comparison, path, reading, spectrum

__all__ = [
    "comparison",
    "path",
    "reading",
    "spectrum",
]  # importing a record's module is what lets `load_result` open its kind
