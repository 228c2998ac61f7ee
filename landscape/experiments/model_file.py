"""Model files: Python files with a `game()` function that says how to build somebody's GAN."""

import importlib.util
import inspect
import sys
import traceback
from pathlib import Path
from typing import Any

from landscape.errors import LandscapeError, cause
from landscape.files import PathLike
from landscape.game.game import Game
from landscape.runtime import overriding


def game_from_file(path: PathLike, /, **arguments: Any) -> Game:
    """Import the file, which may import its neighbours, and call `game(**arguments)`."""
    file = Path(path).expanduser().resolve()
    spec = importlib.util.spec_from_file_location(f"landscape_model_{file.stem}", file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise LandscapeError(f"There is no Python file {path}. A model file defines a function game().")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Training scripts parse their arguments on import, and must not see ours.
    with overriding(sys, "path", [str(file.parent), *sys.path, ""]), overriding(sys, "argv", [str(file)]):
        try:
            spec.loader.exec_module(module)
            build = getattr(module, "game", None)
            if not callable(build):
                raise LandscapeError(f"{path} has no function game(). It should return landscape.gan(...) or a Game.")
            try:
                inspect.signature(build).bind(**arguments)
            except TypeError as error:
                raise LandscapeError(
                    f"game{inspect.signature(build)} in {path}: {error}. Its arguments come from --data and --arg."
                ) from error
            game = build(**arguments)
        except LandscapeError:
            raise
        except Exception as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
            raise LandscapeError(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause(error)}") from error
    if not isinstance(game, Game):
        raise LandscapeError(f"game() in {path} must return landscape.gan(...) or a Game, not {type(game).__name__}.")
    return game
