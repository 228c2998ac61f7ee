"""Who the players are: the parameters of each optimiser, under their modules' names."""

import inspect
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from landscape.autodiff.caller_state import is_library
from landscape.game.players import Part, PlayerLike, plain_name
from landscape.recording.observer import instances, parameters_of
from landscape.torch_internals import compiled_original


@dataclass(eq=False)
class Member:
    """One player of the live loop, and the optimiser whose steps count as its own."""

    parts: dict[str, Part]
    optimizer: Optimizer
    parameters: set[Tensor]

    @property
    def name(self) -> str:
        return "+".join(self.parts)

    @property
    def player(self) -> PlayerLike:
        return self.parts if len(self.parts) > 1 else next(iter(self.parts.values()))


def find_members(
    optimizers: Sequence[Optimizer], called: Collection[nn.Module], names: "Names"
) -> list[Member]:
    """One player for each optimiser, or for each network if one optimiser holds them all.

    A parameter of several optimisers, as in InfoGAN, belongs to the one that holds the fewest.
    """
    owners: dict[Tensor, Optimizer] = {}
    for optimizer in sorted(optimizers, key=lambda found: len(parameters_of(found))):
        for parameter in parameters_of(optimizer):
            owners.setdefault(parameter, optimizer)
    modules = [module for module in instances(nn.Module) if _holds_any(module, owners)]
    inner = {child for module in modules for child in module.children()}
    roots = [module for module in modules if module not in inner]
    is_alone = len(set(owners.values())) == 1
    for module in modules:
        names.add(dict(module.named_children()))

    members = []
    for optimizer in optimizers:
        own = [
            parameter for parameter in parameters_of(optimizer) if owners[parameter] is optimizer
        ]
        parts = _parts(roots, own, owners.keys() - set(own), called if is_alone else None)
        named = {names.unique_for(part): part for part in parts}
        for group in [{name: part} for name, part in named.items()] if is_alone else [named]:
            held = {tensor for part in group.values() for tensor in _parameters(part)}
            if group:
                members.append(Member(group, optimizer, held & set(own)))
    return members


def _parameters(part: Part) -> list[Tensor]:
    return [part] if isinstance(part, Tensor) else list(part.parameters())


def _holds_any(module: nn.Module, parameters: Collection[Tensor]) -> bool:
    is_built = hasattr(module, "training")
    return is_built and any(parameter in parameters for parameter in module.parameters())


def _parts(
    roots: Sequence[nn.Module],
    own: Sequence[Tensor],
    others: Collection[Tensor],
    called: Collection[nn.Module] | None,
) -> list[Part]:
    """The largest modules that hold only `own` parameters, then any that are left, in their order.

    If `called` is given, a module that only holds networks, and is never called, is opened too.
    """
    wanted = set(own)

    def largest(module: nn.Module) -> Iterator[nn.Module]:
        if not _holds_any(module, wanted):
            return
        is_container = called is not None and module not in called and any(module.children())
        if _holds_any(module, others) or is_container:
            for child in module.children():
                yield from largest(child)
        else:
            yield module

    candidates = [module for root in roots for module in largest(root)]
    candidates.sort(key=lambda module: -len(wanted.intersection(module.parameters())))
    parts: list[Part] = []
    covered: set[Tensor] = set()
    for module in candidates:
        if covered.isdisjoint(wanted.intersection(module.parameters())):
            parts.append(module)
            covered.update(module.parameters())
    parts += [parameter for parameter in own if parameter not in covered]
    places = {parameter: place for place, parameter in enumerate(own)}
    return sorted(parts, key=lambda part: min(places.get(p, len(own)) for p in _parameters(part)))


class Names:
    """What the user's code calls its modules and parameters. The first name found is kept."""

    def __init__(self) -> None:
        self._names = WeakIdKeyDictionary()
        self._used: set[str] = set()

    def read_stack(self) -> None:
        """The variables of the running code, outermost first, and then their attributes."""
        frames = [record.frame for record in reversed(inspect.stack(0))]
        frames = [frame for frame in frames if not is_library(frame.f_globals.get("__name__"))]
        scopes = [scope for frame in frames for scope in (frame.f_locals, frame.f_globals)]
        for scope in scopes:
            self.add(scope)
        for value in [value for scope in scopes for value in scope.values()]:
            if type(value) is dict:
                self.add(value)
            elif not is_library(type(value).__module__):
                self.add(getattr(value, "__dict__", {}))

    def add(self, scope: Mapping[Any, Any]) -> None:
        for name, value in list(scope.items()):
            is_word = isinstance(name, str) and name.isidentifier() and plain_name(name) == name
            if is_word and name != "self" and issubclass(type(value), nn.Module | Tensor):
                self._names.setdefault(value, name)

    def unique_for(self, part: Part) -> str:
        layers = list(_unwrapping(part))
        known = [self._names[layer] for layer in layers if layer in self._names]
        stem = name = known[0] if known else type(layers[-1]).__name__
        count = 1
        while name in self._used:
            count += 1
            name = f"{stem}_{count}"
        self._used.add(name)
        return name


def _unwrapping(part: Part) -> Iterator[Part]:
    yield part
    if isinstance(part, nn.DataParallel | nn.parallel.DistributedDataParallel):
        yield from _unwrapping(part.module)
    elif isinstance(part, nn.Module):
        original = compiled_original(part)
        if original is not None:
            yield from _unwrapping(original)
