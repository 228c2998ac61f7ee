"""The layouts of multi-GPU training.

Hugging Face's shards each hold whole tensors, so they are read as one file. The other layouts cut
tensors into pieces that only their own library can join, so the user is told how to convert them.
"""

import json
import re
from pathlib import Path

from landscape import torch_internals
from landscape.errors import CheckpointError, cause
from landscape.loading.unpickle import Opaque

SHARD_NUMBER = re.compile(r"-\d{5}-of-(?P<count>\d{5})")  # model-00001-of-00003.safetensors
_INDEX_SUFFIX = ".index.json"
_SHARDED_CLASSES = ("DTensor", "ShardedTensor")

_GATHER_ADVICE = (
    "Save the whole network from the training script, with "
    "torch.distributed.checkpoint.state_dict.get_model_state_dict(model, "
    "options=StateDictOptions(full_state_dict=True))."
)


def shards_of(path: Path) -> list[Path]:
    """The files of a Hugging Face checkpoint, given its index or any shard; or else `path`."""
    if path.name.endswith(_INDEX_SUFFIX) and path.is_file():
        return _shards_in_index(path)
    numbering = SHARD_NUMBER.search(path.name)
    if numbering is None:
        return [path]
    count = int(numbering["count"])
    shards = []
    for number in range(1, count + 1):
        name = path.name.replace(numbering[0], f"-{number:05d}-of-{count:05d}")
        shards.append(path.with_name(name))
    return shards or [path]


def _shards_in_index(index: Path) -> list[Path]:
    try:
        names = json.loads(index.read_bytes())["weight_map"].values()
        shards = sorted({index.with_name(name) for name in names})
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise CheckpointError(
            f"Cannot read {index} as the index of a sharded checkpoint ({cause(error)})."
        ) from error
    if not shards:
        raise CheckpointError(f"{index} lists no shards.")
    return shards


def advice_for_file(path: Path) -> str | None:
    """How to convert a file whose name shows that it holds one process's pieces."""
    folder = path.parent
    if path.suffix == ".distcp" or path.name == ".metadata":
        return (
            f"{folder} was written by torch.distributed.checkpoint. Convert it with: python -m "
            f"torch.distributed.checkpoint.format_utils dcp_to_torch {folder} weights.pt"
        )
    if "zero_pp_rank_" in path.name:
        return (
            f"{folder} holds DeepSpeed ZeRO shards. Convert them with the script that DeepSpeed "
            f"saves beside that folder: python zero_to_fp32.py {folder.parent} weights "
            f"--tag {folder.name}"
        )
    return None


def advice_for_entry(source: str, key: str, value: object) -> str | None:
    """How to convert a file in which this entry is one process's piece of a network."""
    if key.rpartition(".")[2] in torch_internals.FLAT_PARAMETER_KEYS:
        return f"{source} holds FSDP's flat parameters, which have no names. {_GATHER_ADVICE}"
    class_name = type(value).__name__
    if isinstance(value, Opaque) and class_name in _SHARDED_CLASSES:
        return f"{source} holds one process's FSDP shards ({class_name}). {_GATHER_ADVICE}"
    return None
