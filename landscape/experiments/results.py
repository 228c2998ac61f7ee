"""Opening a saved result of any kind."""

import importlib

from landscape.files import PathLike
from landscape.records import Record

# A kind of record makes itself known when its module is imported. These import all the others.
_MODULES = (
    "analysis.diagnosis.record",
    "analysis.history",
    "analysis.spread",
    "equilibria.solve",
    "experiments.comparison",
    "experiments.studies.analyse",
)


def load_result(path: PathLike) -> Record:
    """Open a result that this or any earlier release saved.

    Args:
        path: An .npz file from a result's `save`, or from a command.

    Returns:
        The result, of whichever kind it is.
    """
    for name in _MODULES:
        importlib.import_module(f"landscape.{name}")
    return Record.load(path)
