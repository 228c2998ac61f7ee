"""The game: players, their losses and a fixed sample."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from landscape.errors import LandscapeError, listing, require_choice
from landscape.game.batches import hold, rows
from landscape.game.checkpoint import Checkpoint
from landscape.game.constraints import Bounds, Simplex, constraints
from landscape.game.players import Player, PlayerLike, Slot, plain_name
from landscape.runtime import Device, choose_device, private_randomness

Losses = Callable[[Any], Mapping[str, Tensor]]
Layers = str | Iterable[str] | None
Mode = Literal["train", "eval", "as-is"]


class Game:
    """A differentiable game. Its field v stacks each player's gradient of its own loss.

    Args:
        players: By name, each a module, a parameter, or a list of them. Frozen parameters are constants.
        losses: Takes a batch, calls the players and returns `{player name: scalar}`.
        batches: The sample, read once and held. Batches count in proportion to their size.
            Without it, `losses` is called once, with `None`.
        seed: Fixes the order of a shuffling loader and whatever `losses` draws, such as dropout masks.
        device: Where to compute: CUDA when there is one, else the CPU. The modules themselves stay put.
        mode: Run the players in `"train"` or `"eval"` mode, or leave each layer `"as-is"`.
        tf32: Allow TensorFloat-32 on CUDA, which is faster and keeps about three digits.
        bounds: A box for `solve`: `(low, high)`, each a number or a flat vector, or such a pair by player.
        simplex: For `solve`: the players, or True for all, whose parameters' rows are probabilities.
    """

    def __init__(
        self,
        players: Mapping[str, PlayerLike],
        losses: Losses,
        batches: Iterable[Any] | None = None,
        *,
        seed: int = 0,
        device: Device = None,
        mode: Mode = "train",
        tf32: bool = False,
        bounds: Bounds = None,
        simplex: Simplex = False,
    ) -> None:
        if not isinstance(players, Mapping) or not players or not all(isinstance(name, str) for name in players):
            raise LandscapeError("`players` must map names to players, as in {'generator': G, 'discriminator': D}.")
        if not callable(losses):
            raise LandscapeError("`losses` must be a function from a batch to {player name: scalar}.")
        require_choice("mode", mode, ("train", "eval", "as-is"))
        self.players = {name: Player(name, value) for name, value in players.items()}
        self.slots = [slot for player in self.players.values() for slot in player.slots]
        self.losses, self.seed, self.mode, self.tf32 = losses, seed, mode, tf32
        self.device = choose_device(device)
        parameters = [tensor for slot, tensor in self.tensors().items() if slot.trained]
        self.dtype = functools.reduce(torch.promote_types, (p.dtype for p in parameters), torch.float32)
        self._refuse_shared_parameters()
        self.constraints = constraints({name: self.size(self.select(name)) for name in players}, bounds, simplex)
        self.batches: list[Any] = [None]
        if batches is not None:
            self._hold(batches)
        self.arguments: dict[str, Any] = {
            "players": {name: player.given for name, player in self.players.items()},
            "losses": losses,
            "batches": None if batches is None else self.batches,
        } | {"seed": seed, "device": device, "mode": mode, "tf32": tf32, "bounds": bounds, "simplex": simplex}

    def replace(self, **changes: Any) -> Self:
        """The same game with other arguments, such as `seed` or `device`. A change to None is no change."""
        changes = {name: value for name, value in changes.items() if value is not None}
        for name in changes.keys() - self.arguments.keys():
            raise LandscapeError(
                f"`{name}` applies to a game made by `gan`. This one brings its own losses and batches."
            )
        if all(isinstance(v, str | int | float) and v == self.arguments[name] for name, v in changes.items()):
            return self
        return type(self)(**(self.arguments | changes))

    def _hold(self, batches: Iterable[Any]) -> None:
        with private_randomness(self.seed, self.device), torch.inference_mode(False):
            self.batches = hold(batches, self.device, self.dtype)

    def _refuse_shared_parameters(self) -> None:
        owners: dict[int, Slot] = {}
        for slot, tensor in self.tensors().items():
            if slot.trained and (first := owners.setdefault(id(tensor), slot)) != slot:
                raise LandscapeError(
                    f"{first.label} and {slot.label} are one parameter. Give it to the player whose loss trains it."
                )

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {self.size(self.select(name)):,} parameters" for name in self.players)
        return f"<{type(self).__name__} {sizes}; {self.samples:,} samples on {self.device}>"

    @property
    def samples(self) -> int:
        return sum(rows(batch) for batch in self.batches)

    @property
    def batch_weights(self) -> list[float]:
        """Each batch's share of the sample."""
        total = self.samples
        return [rows(batch) / total for batch in self.batches]

    def settings(self) -> dict[str, Any]:
        """What a result records about the game that produced it."""
        return {
            "samples": self.samples,
            "batch_size": rows(self.batches[0]),
            "seed": self.seed,
            "mode": self.mode,
            "dtype": str(self.dtype).removeprefix("torch."),
            "device": str(self.device),
            "tf32": self.tf32,
        }

    def tensors(self) -> dict[Slot, Tensor]:
        """The players' live parameters and buffers."""
        live = {name: player.tensors() for name, player in self.players.items()}
        return {slot: live[slot.player][slot.name] for slot in self.slots}

    def snapshot(self) -> Checkpoint:
        """A copy of the players' present state."""
        weights: dict[str, dict[str, Tensor]] = {name: {} for name in self.players}
        for slot, tensor in self.tensors().items():
            weights[slot.player][slot.name] = tensor.detach().to(
                "cpu", copy=True, memory_format=torch.contiguous_format
            )
        return Checkpoint(weights)

    def flatten(self, at: Checkpoint) -> Tensor:
        """A loaded checkpoint's trained parameters as one vector, in the field's order."""
        return torch.cat([at.weights[slot.player][slot.name].flatten() for slot in self.select()])

    def checkpoint(self, vector: Any, like: Checkpoint | None = None) -> Checkpoint:
        """The checkpoint whose trained parameters are `vector`, with the buffers of `like` or of the modules."""
        weights = {name: dict(own) for name, own in (like or self.snapshot()).weights.items()}
        slots, flat = (
            self.select(),
            torch.tensor(np.array(vector.numpy(force=True) if isinstance(vector, Tensor) else vector)),
        )
        shapes = [weights[slot.player][slot.name].shape for slot in slots]
        if flat.shape != (size := self.size(slots),):
            raise LandscapeError(f"The game has {size} parameters, and the vector has shape {tuple(flat.shape)}.")
        for slot, shape, piece in zip(slots, shapes, flat.split([s.numel() for s in shapes]), strict=True):
            weights[slot.player][slot.name] = piece.view(shape).to(self.dtype)
        return Checkpoint(weights, like.optimizers if like else {}, source="a vector")

    @torch.no_grad()
    def restore(self, at: Checkpoint) -> None:
        """Copy a loaded checkpoint into the modules. It is the one call that changes them."""
        for slot, tensor in self.tensors().items():
            tensor.copy_(at.weights[slot.player][slot.name])

    def select(self, player: str | None = None, layers: Layers = None) -> list[Slot]:
        """The trained parameters of one player or all, in flat-vector order, limited to `layers`.

        A pattern is a shell-style wildcard for a parameter or a module that holds it, with or without
        the player's name in front: `"discriminator.main.0"`, `"*.bias"`, `"block?"`.
        """
        if player is not None:
            require_choice("player", player, self.players)
        slots = [slot for slot in self.slots if slot.trained and player in (None, slot.player)]
        if layers is None:
            return slots
        chosen: set[Slot] = set()
        for pattern in [layers] if isinstance(layers, str) else list(layers) or [""]:
            matches = {slot for slot in slots if pattern and _matches(slot, plain_name(pattern))}
            if not matches:
                names = listing((slot.label for slot in slots), most=12)
                raise LandscapeError(f"No trained parameter matches the layer pattern {pattern!r}. There are: {names}.")
            chosen |= matches
        return [slot for slot in slots if slot in chosen]

    def size(self, slots: Iterable[Slot]) -> int:
        tensors = self.tensors()
        return sum(tensors[slot].numel() for slot in slots)

    def evaluate(self, batch: Any, wanted: Collection[str]) -> Mapping[str, Tensor]:
        """The losses on one batch, at least those of the `wanted` players."""
        losses = self.losses(batch)
        if not isinstance(losses, Mapping) or not set(self.players) <= set(losses):
            found = f"the keys {listing(losses)}" if isinstance(losses, Mapping) else f"a {type(losses).__name__}"
            raise LandscapeError(f"`losses` must return a dict with the keys {listing(self.players)}; it gave {found}.")
        for name in wanted:
            loss = losses[name]
            if not isinstance(loss, Tensor) or loss.numel() != 1:
                found = f"has shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else f"is a {type(loss).__name__}"
                raise LandscapeError(f"The loss of {name!r} must be a scalar tensor, and it {found}.")
        return {name: losses[name].reshape(()) for name in wanted}


def _matches(slot: Slot, pattern: str) -> bool:
    return any(fnmatchcase(name, pattern + tail) for name in (slot.label, slot.name) for tail in ("", ".*"))
