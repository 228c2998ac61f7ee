"""The limit on data, which is held in memory as a whole."""

import psutil

from landscape.errors import LandscapeError

_GIB = 2**30


def require_memory(size: int, source: object) -> None:
    """Refuse data of `size` bytes, before it is read, if the machine could never hold it."""
    total = psutil.virtual_memory().total
    if size > total:
        raise LandscapeError(
            f"The data in {source} needs {size / _GIB:,.1f} GiB, and the limit is this machine's "
            f"memory of {total / _GIB:,.1f} GiB. Use a part of it, or smaller images."
        )
