"""Which picture files in a folder are the training data, and the class of each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from landscape.errors import LandscapeError, cause, listing

_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}
_HIDDEN = (".", "__MACOSX")  # the second is left behind by archives made on a Mac
_TRAINING_SPLIT = re.compile(r"train(ing)?", re.IGNORECASE)
_OTHER_SPLIT = re.compile(
    r"(test(ing)?|val(id(ation)?)?|dev|eval)[-_]?(\d*|set|data|images)", re.IGNORECASE
)


def find_pictures(root: Path) -> tuple[list[Path], np.ndarray | None]:
    """The training pictures under `root` in sorted order, and their classes if they have any."""
    paths = sorted(_walk(root, ancestors=frozenset()))
    split = _training_split(root, paths)
    paths = [path for path in paths if path.is_relative_to(split)]
    return paths, _class_labels(split, paths)


def _class_labels(root: Path, paths: Sequence[Path]) -> np.ndarray | None:
    """The name of each picture's folder, if all lie in class folders. Digits become integers."""
    names = [str(path.parent.relative_to(root)) for path in paths]
    if "." in names or len(set(names)) < 2:
        return None
    if all(name.isdecimal() for name in names):
        return np.array(names).astype(np.int64)
    return np.array(names)


def _training_split(root: Path, paths: Sequence[Path]) -> Path:
    """The folder of the training split, which is `root` itself if there are no splits."""
    # Each subfolder that holds pictures, with the names of its own subfolders that do.
    subfolders: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        folders = path.relative_to(root).parent.parts
        if folders:
            subfolders[folders[0]].update(folders[1:2])
    for name in subfolders:
        if _TRAINING_SPLIT.fullmatch(name) and _is_a_split(name, subfolders, root):
            return root / name
    return root


def _is_a_split(train: str, subfolders: dict[str, set[str]], root: Path) -> bool:
    """Whether the folder called `train` is the training split, and not the class of trains."""
    splits = [name for name in subfolders if _OTHER_SPLIT.fullmatch(name)]
    others = [name for name in subfolders if name != train and name not in splits]
    classes = subfolders[train]
    if not others:
        return True
    if not classes and not splits:
        return False
    if classes and (splits or all(subfolders[name] <= classes for name in others)):
        return True
    raise LandscapeError(
        f"Cannot tell whether {root / train} is the training split or a class beside "
        f"{listing(others)}. If it is the split, give that folder itself; if it is a class, "
        "rename it."
    )


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Every visible picture. Links are followed, except back to a folder that holds them."""
    real_folder = folder.resolve()
    if real_folder in ancestors:
        return
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise LandscapeError(f"Cannot list {folder} ({cause(error)}).") from error
    for path in entries:
        if path.name.startswith(_HIDDEN):
            continue
        is_picture = path.suffix.lower() in _SUFFIXES
        if path.is_dir():
            yield from _walk(path, ancestors | {real_folder})
        elif is_picture and path.is_file():
            yield path
        elif not path.exists() and (is_picture or not path.suffix):
            raise LandscapeError(f"{path} is a link to nothing. Mend it or remove it.")
