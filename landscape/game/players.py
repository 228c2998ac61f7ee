"""A player's tensors, under names that do not depend on how its modules are wrapped."""

from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor, nn

from landscape.errors import LandscapeError

Part = nn.Module | Tensor
PlayerLike = Part | Iterable[Part]

_WRAPPERS = {"module", "_orig_mod"}  # added to keys by DataParallel, DistributedDataParallel and torch.compile
_PARAMETRIZED = {  # torch.nn.utils.parametrizations' keys, and the hook-based API's for the same tensors
    ("original",): "_orig",
    ("0", "_u"): "_u",
    ("0", "_v"): "_v",
    ("original0",): "_g",
    ("original1",): "_v",
}


def plain_name(key: str) -> str:
    """A state-dict key without wrapper prefixes, and in one style for spectral and weight norm."""
    words = [word for word in key.split(".") if word not in _WRAPPERS]
    if "parametrizations" in words[:-2]:
        at = words.index("parametrizations")
        if suffix := _PARAMETRIZED.get(tuple(words[at + 2 :])):
            words[at:] = [words[at + 1] + suffix]
    return ".".join(words)


def named_tensors(part: Part) -> dict[str, Tensor]:
    """The part's own parameters and saved buffers. A tied tensor appears under each of its names."""
    if isinstance(part, Tensor):
        return {"": part}
    saved = part.state_dict(keep_vars=True)
    live = {**dict(part.named_parameters(remove_duplicate=False)), **dict(part.named_buffers(remove_duplicate=False))}
    named: dict[str, Tensor] = {}
    for key, tensor in live.items():
        if key in saved or isinstance(tensor, nn.Parameter):
            add_plainly(named, key, tensor)
    return named


def add_plainly(named: dict[str, Tensor], key: str, tensor: Tensor) -> None:
    """Under the plain name, unless that is taken: a layer can really be called `module`."""
    name = plain_name(key)
    if name in named and name == key:
        named[f"module.{key}"] = named[name]
    named[key if name in named else name] = tensor


@dataclass(frozen=True)
class Slot:
    """One tensor of a player's state."""

    player: str
    name: str
    trained: bool
    is_parameter: bool

    @property
    def label(self) -> str:
        return ".".join(filter(None, (self.player, self.name)))


class Player:
    """Modules and bare parameters that descend one loss together."""

    def __init__(self, name: str, value: PlayerLike) -> None:
        self.name = name
        self._listed = isinstance(value, Iterable) and not isinstance(value, Part)
        self.parts: tuple[Part, ...] = tuple(value) if self._listed else (value,)  # type: ignore[arg-type,assignment]
        self.given = self.parts if self._listed else value
        for part in self.parts:
            if not isinstance(part, Part):
                raise LandscapeError(
                    f"Player {name!r} holds a {type(part).__name__}, not a module, a parameter or a list of them."
                )
        parameters = self.parameters()
        if any(nn.parameter.is_lazy(p) for p in parameters):
            raise LandscapeError(
                f"Player {name!r} has lazy layers with no weights yet: run one batch through it first."
            )
        if not all(p.is_leaf for p in parameters):
            raise LandscapeError(f"Player {name!r} holds the result of a computation; pass the parameter it came from.")
        real = [p for p in parameters if p.is_floating_point()]
        if not real or any(p.is_complex() for p in parameters):
            raise LandscapeError(f"Player {name!r} needs real floating-point parameters.")
        # Training loops switch a whole network off while its opponent steps; that is not freezing.
        trained = {id(p) for p in real if p.requires_grad} or {id(p) for p in real}
        owned = {id(p) for p in parameters}
        self.slots = [Slot(name, key, id(t) in trained, id(t) in owned) for key, t in self.tensors().items()]

    def prefix(self, index: int) -> str:
        """What the names of one part's tensors start with."""
        return f"{index}." if self._listed else ""

    def parameters(self) -> list[Tensor]:
        return [p for part in self.parts for p in ([part] if isinstance(part, Tensor) else part.parameters())]

    def tensors(self) -> dict[str, Tensor]:
        """The live parameters and saved buffers, each once, in `parameters()` order within a part."""
        unique: dict[int, tuple[str, Tensor]] = {}
        for index, part in enumerate(self.parts):
            for key, tensor in named_tensors(part).items():
                unique.setdefault(id(tensor), ((self.prefix(index) + key).rstrip("."), tensor))
        return dict(unique.values())
