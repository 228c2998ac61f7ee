"""Opening the game of a model file, which is Python, or of a recording."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from landscape.autodiff.caller_state import is_library
from landscape.errors import LandscapeError, cause
from landscape.files import PathLike
from landscape.game.game import Game
from landscape.recording.file import read_recording
from landscape.recording.game import RecordedGame
from landscape.torch_internals import overriding

_imported_by_model_files: set[str] = set()


def game_from_file(path: PathLike, /, *, trust: bool = False, **arguments: Any) -> Game:
    """Open a recording, or run a model file's `game()`.

    A model file is ordinary Python, and is executed. It may import its neighbours. A recording is
    data, and only tensor operations from an allow-list are called.

    Args:
        path: A Python file that defines `game()`, or a file from `record` or `watch`.
        trust: Let a recording import the custom autograd Functions that it names.
        **arguments: Passed to a model file's `game()`.

    Returns:
        The game.
    """
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise LandscapeError(
            f"There is no Python file or recording {path}. A model file defines a function game()."
        )
    if file.suffix == ".py":
        return _run_model_file(file, path, arguments)
    if arguments:
        raise LandscapeError(
            f"{path} is a recording, which has its own data and takes no arguments."
        )
    with overriding(sys, "path", [*sys.path, ""]):
        game = RecordedGame(read_recording(file, trust))
    game.model_files = [file]
    return game


def _run_model_file(file: Path, name: PathLike, arguments: dict[str, Any]) -> Game:
    loader = SourceFileLoader(f"landscape_model_{file.stem}", str(file))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    with _importing_beside(file) as imported_files:
        module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(module)
            game = _call_game(getattr(module, "game", None), name, arguments)
        except LandscapeError:
            raise
        except Exception as error:  # the user's own code, whose failure is passed on with its cause
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
            raise LandscapeError(f"{name}{lines[-1] if lines else ''}: {cause(error)}") from error
    game.model_files = list(dict.fromkeys([file, *imported_files]))
    return game


def _call_game(build: Any, name: PathLike, arguments: dict[str, Any]) -> Game:
    if not callable(build):
        raise LandscapeError(
            f"{name} has no function game(). It should return landscape.gan(...) or a Game. For a "
            "training script, use `landscape record`."
        )
    signature = inspect.signature(build)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise LandscapeError(
            f"game{signature} in {name}: {error}. Its arguments come from --data and --arg."
        ) from error
    game = build(**arguments)
    if not isinstance(game, Game):
        raise LandscapeError(
            f"game() in {name} must return landscape.gan(...) or a Game, not {type(game).__name__}."
        )
    return game


@contextmanager
def _importing_beside(file: Path) -> Iterator[list[Path]]:
    """Let a model file import its own neighbours, and list the user's files that it does import.

    Python keeps one module for each name, so those of an earlier model file are forgotten first.
    """
    for name in _imported_by_model_files:
        sys.modules.pop(name, None)
    _imported_by_model_files.clear()
    importlib.invalidate_caches()
    known = set(sys.modules)
    files: list[Path] = []
    with (
        overriding(sys, "path", [str(file.parent), *sys.path, ""]),
        overriding(sys, "argv", [str(file)]),  # training scripts parse their arguments on import
        overriding(sys, "dont_write_bytecode", True),  # it can outlive an edit within one second
    ):
        try:
            yield files
        finally:
            for name in sorted(sys.modules.keys() - known):
                source = getattr(sys.modules[name], "__file__", None) or ""
                if source.endswith(".py") and Path(source).is_file() and not is_library(name):
                    _imported_by_model_files.add(name)
                    files.append(Path(source).resolve())
