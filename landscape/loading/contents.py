"""What a checkpoint holds: its tensors under dotted names, and its optimiser states."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from landscape import torch_internals
from landscape.errors import CheckpointError
from landscape.files import require_version
from landscape.game import checkpoint
from landscape.game.players import add_under_plain_name, join_names
from landscape.loading.sharded import advice_for_entry
from landscape.loading.unpickle import Opaque

# Where training scripts keep their progress, the finest count first.
_STEP_KEYS = ("step", "global_step", "steps", "iteration", "iter", "it", "epoch")
# A pickled module takes three levels for each of its own, so this admits modules some 60 deep,
# and stays well within Python's recursion limit.
MAX_DEPTH = 200
# Networks have thousands of tensors. A thousand times as many are walked in seconds.
MAX_ENTRIES = 2_000_000

_MAY_HOLD_TENSORS = (Tensor, dict, list, tuple, nn.Module, Mapping)


@dataclass(eq=False)
class Contents:
    """One file, or one object in memory.

    Attributes:
        source: The file's path, or words for an object.
        tensors: Every tensor outside the optimiser states, under its plain dotted name.
        optimizers: The state dicts of optimisers, by dotted name.
        counters: The steps and epochs that were saved beside the weights, the finest first.
        native: The whole content, if `Checkpoint.save` wrote it.
        borrowed: Whether the tensors can still change, being mapped from a file or the caller's.
        averaged_prefix: What the keys of averaged weights start with, if their names hide it.
        sharding_advice: How to convert the file, if it holds pieces of tensors.
        folder_words: The words of its path that set it apart in the series it was found in.
    """

    source: str
    tensors: dict[str, Tensor] = field(default_factory=dict)
    optimizers: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    counters: dict[str, int] = field(default_factory=dict)
    native: Mapping[str, Any] | None = None
    borrowed: bool = True
    averaged_prefix: str | None = None
    sharding_advice: str | None = None
    folder_words: frozenset[str] = frozenset()

    @property
    def step(self) -> int | None:
        """The saved step, or else the saved epoch."""
        return next(iter(self.counters.values()), None)

    def holds_average_at(self, prefix: str) -> bool:
        """Whether the file's layout shows, without a name, that these weights are averaged."""
        if prefix + "n_averaged" in self.tensors:  # the counter of torch's AveragedModel
            return True
        return self.averaged_prefix is not None and prefix.startswith(self.averaged_prefix)

    def locate(self, key: str) -> str:
        """How a user names `key` in this file."""
        if not key:
            return self.source
        return f"{self.source}:{key.rstrip('.')}"


def contents_of(root: object, source: str, borrowed: bool = True) -> Contents:
    """Collect the tensors and optimiser states of an object of any nesting."""
    contents = Contents(source, borrowed=borrowed)
    if isinstance(root, Mapping):
        for key in _STEP_KEYS:
            if type(root.get(key)) is int:
                contents.counters[key] = root[key]
        if "state_dict" in root and "current_model_state" in root:
            # Lightning's WeightAveraging moves the trained weights aside for their average.
            contents.averaged_prefix = "state_dict."
        if _is_native(root, source):
            contents.native = root
            root = {"weights": root["weights"], "averages": root.get("averages")}
    _Walk(contents).visit("", root)
    return contents


def _is_native(root: Mapping[str, Any], source: str) -> bool:
    if not isinstance(root.get("format"), str) or root["format"] != checkpoint.FORMAT:
        return False
    require_version(source, root.get("version"), checkpoint.VERSION)
    for key in ("weights", "optimizers"):
        if not isinstance(root.get(key), Mapping):
            raise CheckpointError(f"{source} is damaged: it has no {key!r}.")
    return True


class _Walk:
    """A depth-first walk that fills a `Contents`, within the limits on depth and size."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.entries = 0
        self.ancestors: set[int] = set()

    def visit(self, key: str, value: object) -> None:
        self._check_limits(key)
        contents = self.contents
        if contents.sharding_advice is None:
            contents.sharding_advice = advice_for_entry(contents.source, key, value)
        if isinstance(value, Tensor):
            add_under_plain_name(contents.tensors, key, value.detach())
        elif isinstance(value, Mapping) and _is_optimizer_state(value):
            contents.optimizers[key] = value
        elif id(value) not in self.ancestors:  # an object may refer back to one that holds it
            self.ancestors.add(id(value))
            for name, child in _children(value):
                if isinstance(child, _MAY_HOLD_TENSORS):
                    self.visit(join_names(key, str(name)), child)
            self.ancestors.remove(id(value))

    def _check_limits(self, key: str) -> None:
        self.entries += 1
        if self.entries > MAX_ENTRIES:
            excess = f"has more than {MAX_ENTRIES:,} entries"
        elif max(len(self.ancestors), key.count(".")) > MAX_DEPTH:
            excess = f"is nested more than {MAX_DEPTH} levels deep"
        else:
            return
        raise CheckpointError(
            f"{self.contents.source} {excess}. Save the state dicts on their own."
        )


def _is_optimizer_state(value: Mapping[object, object]) -> bool:
    return "param_groups" in value and isinstance(value.get("state"), Mapping)


def _children(value: object) -> Iterator[tuple[object, object]]:
    """What a container holds, by name. An empty name adds nothing to the dotted key."""
    if isinstance(value, nn.Module):
        value = value.state_dict()
    if isinstance(value, Opaque):
        for attributes in _attributes(value):
            yield "", attributes
    if isinstance(value, Mapping):
        members = torch_internals.pickled_module_members(value)
        if members is None:
            yield from value.items()
        else:
            yield from (("", member) for member in members)
    elif isinstance(value, list | tuple):
        yield from enumerate(value)


def _attributes(instance: Opaque) -> list[Mapping[str, object]]:
    candidates = [instance.state]
    if instance.arguments and isinstance(instance.arguments[0], Mapping):
        # NVIDIA's persistent classes pass a module's state to the function that rebuilds it.
        candidates.append(instance.arguments[0].get("state"))
    return [state for state in candidates if isinstance(state, Mapping)]
