"""Writing files so that a crash leaves the old content or the new, and nobody else's is lost."""

import csv
import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from landscape.errors import LandscapeError
from landscape.sharding import is_first_process

PathLike = str | os.PathLike[str]

WRITTEN = ".landscape-files.json"
WRITTEN_VERSION = 1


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
    except RuntimeError as error:
        # torch.save answers a failed write with an error of its own as it closes the archive.
        if not isinstance(error.__context__, OSError):
            raise
        raise LandscapeError(f"Cannot write {target}: {error.__context__.strerror}.") from error


def write_bytes(path: PathLike, content: bytes) -> None:
    with atomic_write(path) as stream:
        stream.write(content)


def csv_bytes(rows: Iterable[Mapping[str, object]]) -> bytes:
    """A table with a column for every key. NaN and None are left blank."""
    cells = [{name: _csv_cell(value) for name, value in row.items()} for row in rows]
    columns = dict.fromkeys(name for row in cells for name in row)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns))
    writer.writeheader()
    writer.writerows(cells)
    return text.getvalue().encode()


def _csv_cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value  # or a spreadsheet would run it as a formula
    is_nan = value != value
    return "" if value is None or is_nan else value


class OutputFolder:
    """A folder that may hold a user's own files. Only what was written through here is replaced.

    A hidden list in the folder has the digest of each such file, so one that was edited since
    counts as the user's. In a run's own results folder, files older than that list are ours too.
    Of processes that share a job, only the first writes.
    """

    def __init__(self, path: PathLike, belongs_to_run: bool = False) -> None:
        self.path = Path(path).expanduser()
        self._is_writer = is_first_process()
        if not self._is_writer:
            return
        make_folder(path)
        if belongs_to_run and not (self.path / WRITTEN).exists():
            earlier = [file for file in self.path.iterdir() if file.is_file()]
            self._note({file.name: file_digest(file) for file in earlier})

    def require_free(self, *names: str) -> None:
        """Refuse now, before any long work, if writing these files would replace a user's."""
        written = self._written()
        for name in names if self._is_writer else ():
            file = self.path / name
            if file.exists() and not (file.is_file() and written.get(name) == file_digest(file)):
                raise LandscapeError(
                    f"{file} exists, and is not as landscape wrote it, so it will not be replaced. "
                    "Move it away, or choose another --out."
                )

    def write(self, name: str, content: bytes) -> None:
        self.write_all({name: content})

    def write_all(self, files: Mapping[str, bytes]) -> list[Path]:
        """Write them all, or none if any would replace a user's."""
        self.require_free(*files)
        for name, content in files.items() if self._is_writer else ():
            write_bytes(self.path / name, content)
            self._note({name: hashlib.sha256(content).hexdigest()})
        return [self.path / name for name in files]

    def _written(self) -> dict[str, str]:
        try:
            return dict(json.loads((self.path / WRITTEN).read_bytes())["files"])
        except (OSError, ValueError, KeyError, TypeError):  # then no file is known to be ours
            return {}

    def _note(self, digests: Mapping[str, str]) -> None:
        content = {"version": WRITTEN_VERSION, "files": {**self._written(), **digests}}
        write_bytes(self.path / WRITTEN, json.dumps(content, indent=1).encode())


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def require_version(source: object, found: object, newest: int) -> None:
    """Refuse a stored format that this release does not know."""
    if found not in range(1, newest + 1):
        raise LandscapeError(
            f"{source} is in format version {found}, and this gan-landscape reads up to version "
            f"{newest}. Upgrade it."
        )


def cache_folder() -> Path:
    """Where downloaded datasets and trained scoring classifiers are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gan-landscape"


def make_folder(path: PathLike) -> Path:
    """Create a folder for output now, so that a bad one is reported before the work."""
    folder = Path(path).expanduser()
    trial = folder / f".landscape-{os.getpid()}"
    write_bytes(trial, b"")
    trial.unlink()
    return folder


def file_name(text: str) -> str:
    """A user's name for something, such as a player, as a single harmless part of a file name."""
    return quote(text, safe="")


def short_names(folders: Sequence[Path]) -> list[str]:
    """The last parts of different folders' paths: as few as tell them all apart."""
    paths = [folder.expanduser().resolve().parts for folder in folders]
    names: list[str] = []
    for depth in range(1, max(map(len, paths)) + 1):
        names = [Path(*parts[-depth:]).as_posix() for parts in paths]
        if len(set(names)) == len(names):
            break
    return names
