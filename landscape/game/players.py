"""A player's tensors, under names that do not depend on how its modules are wrapped."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from torch import Tensor, nn

from landscape.errors import LandscapeError

Part = nn.Module | Tensor
PlayerLike = Part | Iterable[Part] | Mapping[str, Part]

# What wrappers add to state-dict keys.
_WRAPPERS = {
    "module",  # DataParallel and DistributedDataParallel
    "_orig_mod",  # torch.compile
    "_fsdp_wrapped_module",  # FullyShardedDataParallel
    "_checkpoint_wrapped_module",  # activation checkpointing
}

# How a key of torch.nn.utils.parametrizations ends, and what the older, hook-based functions
# append to the weight's name for the same tensor.
_HOOK_STYLE_SUFFIXES = {
    ("original",): "_orig",  # spectral norm
    ("0", "_u"): "_u",
    ("0", "_v"): "_v",
    ("original0",): "_g",  # weight norm
    ("original1",): "_v",
}


def plain_name(key: str) -> str:
    """A state-dict key without wrapper prefixes, and in one style for spectral and weight norm."""
    words = [word for word in key.split(".") if word not in _WRAPPERS]
    if "parametrizations" not in words[:-2]:
        return ".".join(words)
    position = words.index("parametrizations")
    weight, *ending = words[position + 1 :]
    suffix = _HOOK_STYLE_SUFFIXES.get(tuple(ending))
    if suffix is None:
        return ".".join(words)
    return ".".join([*words[:position], weight + suffix])


def join_names(*names: str) -> str:
    """A dotted name, leaving out empty pieces: a bare parameter has no name of its own."""
    return ".".join(name for name in names if name)


def add_under_plain_name(named: dict[str, Tensor], key: str, tensor: Tensor) -> None:
    """Add a tensor under its plain name, or under `key` if that name is taken.

    The name can be taken because a layer may really be called `module`.
    """
    name = plain_name(key)
    if name not in named:
        named[name] = tensor
        return
    if name == key:
        # The earlier tensor had the name only because it lost its prefix, so it gets that back.
        named[f"module.{key}"] = named[name]
    named[key] = tensor


def named_tensors(part: Part) -> dict[str, Tensor]:
    """A part's parameters and saved buffers. A tied tensor appears under each of its names."""
    if isinstance(part, Tensor):
        return {"": part}
    saved = part.state_dict(keep_vars=True)
    live: dict[str, Tensor] = dict(part.named_parameters(remove_duplicate=False))
    live.update(part.named_buffers(remove_duplicate=False))
    named: dict[str, Tensor] = {}
    for key, tensor in live.items():
        if key in saved or isinstance(tensor, nn.Parameter):
            add_under_plain_name(named, key, tensor)
    return named


@dataclass(frozen=True)
class Slot:
    """One tensor of a player's state."""

    player: str
    name: str
    trained: bool
    is_parameter: bool

    @property
    def label(self) -> str:
        return join_names(self.player, self.name)


class Player:
    """Modules and bare parameters that descend one loss together.

    Args:
        name: The player's name in the game.
        value: One part, a list of parts, or a mapping of names to parts. A part is a module or
            a parameter.

    Attributes:
        parts: The modules and bare parameters.
        part_names: What each part's tensors are named after: its key in a mapping, its index in
            a list, or "" for a lone part.
        given: `value`, in a form from which the same player can be built again.
        slots: One for each parameter and saved buffer, in the order of `tensors()`.

    Raises:
        LandscapeError: If `value` is none of these, or has no real parameters to train.
    """

    def __init__(self, name: str, value: PlayerLike) -> None:
        self.name = name
        self.given: PlayerLike
        self.parts: tuple[Part, ...]
        self.part_names: tuple[str, ...]
        if isinstance(value, Mapping):
            self.given = dict(value)
            self.parts = tuple(value.values())
            self.part_names = tuple(value)
            self._check_part_names()
        elif isinstance(value, Iterable) and not isinstance(value, Part):
            self.parts = tuple(value)
            self.given = self.parts
            self.part_names = tuple(str(index) for index in range(len(self.parts)))
        else:
            self.given = value
            self.parts = (value,)
            self.part_names = ("",)
        self._check_parts()
        self.slots = self._make_slots()

    def prefix(self, index: int) -> str:
        """What the names of one part's tensors start with."""
        name = self.part_names[index]
        return f"{name}." if name else ""

    def parameters(self) -> list[Tensor]:
        """Every part's parameters, frozen ones included."""
        parameters: list[Tensor] = []
        for part in self.parts:
            if isinstance(part, Tensor):
                parameters.append(part)
            else:
                parameters.extend(part.parameters())
        return parameters

    def tensors(self) -> dict[str, Tensor]:
        """The live parameters and saved buffers, each once, in each part's own order."""
        tensors: dict[str, Tensor] = {}
        seen: set[int] = set()
        for part_name, part in zip(self.part_names, self.parts, strict=True):
            for key, tensor in named_tensors(part).items():
                if id(tensor) in seen:
                    continue
                seen.add(id(tensor))
                name = join_names(part_name, key)
                if name in tensors:
                    raise LandscapeError(
                        f"Player {self.name!r} has two tensors named {name!r}. Rename a part."
                    )
                tensors[name] = tensor
        return tensors

    def _check_part_names(self) -> None:
        for name in self.part_names:
            if not isinstance(name, str) or not name:
                raise LandscapeError(
                    f"Player {self.name!r} has a part named {name!r}. "
                    "The names of parts must be strings, and not empty."
                )

    def _check_parts(self) -> None:
        for part in self.parts:
            if not isinstance(part, Part):
                raise LandscapeError(
                    f"Player {self.name!r} holds a {type(part).__name__}, "
                    "not a module, a parameter, or a list or dict of them."
                )
        parameters = self.parameters()
        if any(nn.parameter.is_lazy(parameter) for parameter in parameters):
            raise LandscapeError(
                f"Player {self.name!r} has lazy layers with no weights yet: "
                "run one batch through it first."
            )
        if not all(parameter.is_leaf for parameter in parameters):
            raise LandscapeError(
                f"Player {self.name!r} holds the result of a computation; "
                "pass the parameter it came from."
            )
        has_real = any(parameter.is_floating_point() for parameter in parameters)
        has_complex = any(parameter.is_complex() for parameter in parameters)
        if has_complex or not has_real:
            raise LandscapeError(f"Player {self.name!r} needs real floating-point parameters.")

    def _make_slots(self) -> list[Slot]:
        parameters = self.parameters()
        real = [parameter for parameter in parameters if parameter.is_floating_point()]
        trained = [parameter for parameter in real if parameter.requires_grad]
        if not trained:
            # Training loops switch a whole network off while its opponent steps.
            # That is not freezing.
            trained = real
        trained_ids = {id(parameter) for parameter in trained}
        parameter_ids = {id(parameter) for parameter in parameters}
        return [
            Slot(self.name, name, id(tensor) in trained_ids, id(tensor) in parameter_ids)
            for name, tensor in self.tensors().items()
        ]
