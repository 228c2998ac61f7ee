"""Writing files so that a crash leaves either the old content or the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from landscape.errors import LandscapeError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A binary stream whose content replaces `path` once the block has finished."""
    target = Path(path).expanduser()
    draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise LandscapeError(f"Cannot write {target}: {error.strerror}.") from error


def require_version(source: object, found: object, supported: int) -> None:
    """Refuse a stored format that this release does not know."""
    if found != supported:
        raise LandscapeError(
            f"{source} is in format version {found}, and this gan-landscape reads version {supported}. Upgrade it."
        )


def cache_folder() -> Path:
    """Where downloaded datasets and trained scoring classifiers are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gan-landscape"


def make_folder(path: PathLike) -> Path:
    """Create a folder for output now, so that a bad one is reported before the work and not after it."""
    folder = Path(path).expanduser()
    with atomic_write(folder / ".probe"):
        pass
    (folder / ".probe").unlink(missing_ok=True)
    return folder


def file_name(text: str) -> str:
    """A user's name for something, such as a player, as a single harmless part of a file name."""
    return quote(text, safe="")


def last_parts(path: Path, count: int) -> str:
    """The end of a folder's full path, as a name for it."""
    return Path(*path.expanduser().resolve().parts[-count:]).as_posix()
