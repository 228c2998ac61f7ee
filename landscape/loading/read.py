"""From a path to the `Contents` of its file."""

from pathlib import Path

from landscape.errors import CheckpointError
from landscape.loading.contents import Contents, contents_of
from landscape.loading.formats import read_object
from landscape.loading.sharded import advice_for_file, shards_of


def read(path: Path, *, mmap: bool = False) -> Contents:
    """Read a checkpoint file. No code from it runs.

    Args:
        path: The file. The index or any shard of a Hugging Face checkpoint stands for all of it.
        mmap: Leave the tensors in the file where its format allows. They then change if the file
            does, so whatever is kept must be copied; `Contents.borrowed` says so.

    Returns:
        Its tensors and optimiser states.

    Raises:
        CheckpointError: If the file is missing, damaged, of another kind, or past a limit.
    """
    advice = advice_for_file(path)
    if advice is not None and path.is_file():
        return Contents(str(path), sharding_advice=advice)
    first, *others = shards_of(path)
    contents = _read_one(first, mmap)
    for shard in others:
        more = _read_one(shard, mmap)
        if not contents.tensors.keys().isdisjoint(more.tensors):
            raise CheckpointError(f"{shard} repeats tensors of an earlier shard.")
        contents.tensors.update(more.tensors)
        contents.borrowed = contents.borrowed or more.borrowed
    return contents


def _read_one(path: Path, mmap: bool) -> Contents:
    saved = read_object(path, mmap)
    return contents_of(saved.root, str(path), borrowed=saved.mapped)
