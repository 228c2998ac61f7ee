"""Immutable records of NumPy arrays that save, load, print and plot."""

# Importing a record's module is what lets `load_result` open its kind.
from landscape.results import (
    analysis,
    attribution,
    comparison,
    diagnosis,
    history,
    path,
    reading,
    solution,
    spectrum,
    spread,
    stability,
)

__all__ = [
    "analysis",
    "attribution",
    "comparison",
    "diagnosis",
    "history",
    "path",
    "reading",
    "solution",
    "spectrum",
    "spread",
    "stability",
]
