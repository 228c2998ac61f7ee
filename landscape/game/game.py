"""The game: players, a sample, and the gradient that each player receives from a batch."""

import copy
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from landscape.errors import LandscapeError, listing, require_choice, require_count
from landscape.game.batches import Batch, count_rows, hold, select_rows
from landscape.game.checkpoint import Checkpoint
from landscape.game.constraints import Bounds, Simplex, constraints
from landscape.game.gradients import Gradients, Losses, Received, from_gradients, from_losses
from landscape.game.layout import Layout
from landscape.game.minibatches import Minibatches
from landscape.game.players import Player, PlayerLike, Slot, plain_name
from landscape.game.source import Source
from landscape.game.spectral_norm import SpectralLayer
from landscape.runtime import CPU, Device, Stream, choose_device, derive_seed, private_randomness

Layers = str | Iterable[str] | None
Mode = Literal["train", "eval", "as-is"]

FEW_SAMPLES = 4  # BatchNorm needs two, and StyleGAN's minibatch deviation takes groups of four
FEWEST_TEST_BATCHES = 4  # a standard error from fewer says little


class Roles(NamedTuple):
    """Which player makes samples, and which judges them."""

    generator: str
    discriminator: str


class Scores(NamedTuple):
    """A discriminator's scores, one row for each sample. Higher means more real.

    Attributes:
        logistic: Whether they are log-odds, and so have a fixed scale.
    """

    real: Tensor
    fake: Tensor
    logistic: bool


class Lineage:
    """Shared by games that run the same code on other samples, so that they are checked once."""


class Game:
    """A differentiable game. Its field v stacks the gradient that each player receives.

    Args:
        players: By name, each a module, a parameter, or a list or dict of them. Frozen parameters
            are constants.
        losses: Takes a batch, calls the players and returns `{player: scalar}`.
        batches: The sample, read once and held. Batches count in proportion to their size.
            Without it, `losses` is called once, with `None`.
        gradients: In place of `losses`: takes a batch and returns `{player: tensors}`, with one
            gradient for each trained parameter, computed with PyTorch's operations.
        seed: Fixes the order of a shuffling loader and whatever `losses` draws, such as dropout
            masks.
        device: Where to compute: CUDA when there is one, else the CPU. The modules stay put.
        mode: Run the players in `"train"` or `"eval"` mode, or leave each layer `"as-is"`.
        tf32: Allow TensorFloat-32 on CUDA, which is faster and keeps about three digits.
        bounds: A box for `solve`: `(low, high)`, each a number or a flat vector, or such a pair
            for each player.
        simplex: For `solve`: the players, or True for all, whose parameters' rows are
            probabilities.

    Examples:
        >>> x, y = (torch.tensor(value, requires_grad=True) for value in (1.0, 2.0))
        >>> game = ls.Game({"x": x, "y": y}, lambda _: {"x": x * y, "y": -x * y})
        >>> ls.field(game).tolist()
        [2.0, -1.0]
    """

    roles: Roles | None = None
    source: Source | None = None  # all of the data, if the game can draw from more than it holds
    model_files: Sequence[Path] = ()  # the files of the user's that built it, if they are known
    _losses: Losses | None
    _gradients: Gradients | None

    def __init__(
        self,
        players: Mapping[str, PlayerLike],
        losses: Losses | None = None,
        batches: Iterable[Batch] | None = None,
        *,
        gradients: Gradients | None = None,
        seed: int = 0,
        device: Device = None,
        mode: Mode = "train",
        tf32: bool = False,
        bounds: Bounds = None,
        simplex: Simplex = False,
    ) -> None:
        if callable(losses) == callable(gradients):
            raise LandscapeError(
                "Give `losses`, a function from a batch to {player name: scalar}, or `gradients`."
            )
        self._set_players(players, seed, device, mode, tf32)
        self.constraints = constraints(self.layout(), bounds, simplex)
        self._losses = losses
        self._gradients = gradients
        if batches is not None:
            self._hold(batches)
        self.arguments: dict[str, Any] = {
            "players": {name: player.given for name, player in self.players.items()},
            "losses": losses,
            "batches": None if batches is None else self.batches,
            "gradients": gradients,
            "seed": seed,
            "device": device,
            "mode": mode,
            "tf32": tf32,
            "bounds": bounds,
            "simplex": simplex,
        }

    def _set_players(
        self, players: Mapping[str, PlayerLike], seed: int, device: Device, mode: Mode, tf32: bool
    ) -> None:
        is_named = isinstance(players, Mapping) and all(isinstance(name, str) for name in players)
        if not (is_named and players):
            raise LandscapeError(
                "`players` must map names to players, as in {'generator': G, 'discriminator': D}."
            )
        require_choice("mode", mode, ("train", "eval", "as-is"))
        self.players = {name: Player(name, value) for name, value in players.items()}
        self.slots = [slot for player in self.players.values() for slot in player.slots]
        self.seed = seed
        self.device = choose_device(device)
        self.mode = mode
        self.tf32 = tf32
        self.lineage = Lineage()
        trained = {slot: tensor for slot, tensor in self.tensors().items() if slot.trained}
        _refuse_shared_parameters(trained)
        self._shapes = {slot: tensor.shape for slot, tensor in trained.items()}
        dtypes = (tensor.dtype for tensor in trained.values())
        self.dtype = functools.reduce(torch.promote_types, dtypes, torch.float32)
        self.constraints = constraints(self.layout(), None, False)
        self._losses = None
        self._gradients = None
        self.batches: list[Batch] = [None]
        # Optimiser settings that serve where a checkpoint has none, in a checkpoint's form.
        self.optimizers: Mapping[str, Mapping[str, Any]] = {}
        self.clips: dict[str, float] = {}  # the players whose weights training keeps within ± this

    def _hold(self, batches: Iterable[Batch]) -> None:
        with private_randomness(self.seed, self.device), torch.inference_mode(False):
            self.batches = hold(batches, self.device, self.dtype)

    def __repr__(self) -> str:
        sizes = [f"{name}: {self.layout(name).size:,} parameters" for name in self.players]
        kind = type(self).__name__
        return f"<{kind} {', '.join(sizes)}; {self.samples:,} samples on {self.device}>"

    # What a kind of game supplies. These run the players, so only the sandbox and the trainer call
    # the first four.

    def gradients(self, batch: Batch, parameters: Mapping[Slot, Tensor]) -> Received:
        """The gradient that each of these parameters receives from `batch`."""
        if self._gradients is not None:
            slots = {name: self.select(name) for name in self.players}
            return from_gradients(self._gradients(batch), slots, parameters)
        assert self._losses is not None
        return from_losses(self._losses(batch), parameters)

    def gradients_as_trained(self, batch: Batch, parameters: Mapping[Slot, Tensor]) -> Received:
        """The same, with any saturation that `gradients` steps around."""
        return self.gradients(batch, parameters)

    def generate(self, batch: Batch) -> Tensor | None:
        """The samples that are generated from `batch`, if the game makes any."""
        return None

    def score(self, batch: Batch) -> Scores | None:
        """The discriminator's scores of the real and the generated samples of `batch`."""
        return None

    def real_samples(self, batch: Batch) -> Tensor | None:
        """The data in `batch` that generated samples should resemble."""
        return None

    def user_code(self) -> list[object]:
        """The functions and modules of the user's that evaluating the game may run."""
        parts = [part for player in self.players.values() for part in player.parts]
        return [*parts, self._losses, self._gradients]

    def extra_spectral_layers(self) -> Iterator[SpectralLayer]:
        """Spectrally normalised weights that the modules do not show."""
        return iter(())

    def settings(self) -> dict[str, Any]:
        """What a result records about the game that produced it."""
        return {
            "samples": self.samples,
            "batch_size": self.rows(self.batches[0]),
            "seed": self.seed,
            "mode": self.mode,
            "dtype": str(self.dtype).removeprefix("torch."),
            "device": str(self.device),
            "tf32": self.tf32,
        }

    # The sample

    def rows(self, batch: Batch) -> int:
        """How many samples `batch` holds, which is its weight in the field."""
        return count_rows(batch)

    @property
    def samples(self) -> int:
        return sum(self.rows(batch) for batch in self.batches)

    @property
    def batch_weights(self) -> np.ndarray:
        """Each batch's share of the sample."""
        rows = np.array([self.rows(batch) for batch in self.batches])
        return rows / rows.sum()

    def few_samples(self) -> Batch:
        """A batch that is as small as the game allows, for quick checks."""
        return select_rows(self.batches[0], slice(FEW_SAMPLES))

    def on_batches(self, batches: Sequence[Batch], seed: int | None = None) -> Self:
        """The same game on some of its own batches."""
        part = copy.copy(self)
        part.batches = list(batches)
        part.seed = self.seed if seed is None else seed
        if self.arguments.get("batches") is not None:
            part.arguments = self.arguments | {"batches": part.batches, "seed": part.seed}
        return part

    def resized(self, samples: int, only_if_unset: bool = False) -> Self:
        """The game on about this many samples, in whole batches, if it has as many.

        Args:
            samples: How many to keep.
            only_if_unset: Leave the game alone if its maker chose the sample.
        """
        require_count("`samples`", samples)
        if only_if_unset or samples >= self.samples:
            return self
        count = max(1, round(len(self.batches) * samples / self.samples))
        evenly_spaced = np.arange(count) * len(self.batches) // count
        return self.on_batches([self.batches[index] for index in evenly_spaced])

    def redrawn(self, draw: int) -> Self:
        """The game on another draw of its sample: here, its batches drawn with replacement."""
        seed = derive_seed(self.seed, Stream.NEW_DRAW, draw)
        chosen = np.random.default_rng(seed).integers(len(self.batches), size=len(self.batches))
        return self.on_batches([self.batches[index] for index in chosen], seed)

    def independent_draws(self) -> tuple[Self, Self]:
        """A game to search for directions on, and one to test them on.

        Here they take turns at the batches. With too few batches both are the game itself.
        """
        if len(self.batches) < 2 * FEWEST_TEST_BATCHES:
            return self, self
        test_seed = derive_seed(self.seed, Stream.NEW_DRAW, 0)
        return self.on_batches(self.batches[::2]), self.on_batches(self.batches[1::2], test_seed)

    def on_held_out(self, data: Any = None) -> Self | None:
        """The game on `data`, or on its own held-out data, if it can take other data at all."""
        return None

    def batches_to_generate_from(self) -> Iterator[Batch]:
        """The game's batches, and then as many new ones as it can draw."""
        return iter(self.batches)

    def training_batches(self, batch_size: int | None, fixed_latents: bool) -> Minibatches:
        """What a trainer steps on: here, the game's own batches in a new order for each pass."""
        count = len(self.batches)
        return Minibatches(lambda index: self.batches[int(index)], count, 1, self.seed)

    def replace(self, **changes: Any) -> Self:
        """The same game with other arguments.

        Args:
            **changes: Arguments that the game was made with, such as `seed` or `device`, or
                `samples`. A change to None is no change.

        Returns:
            A new game on the same modules, or this one if nothing changes.
        """
        changes = {name: value for name, value in changes.items() if value is not None}
        if "samples" in changes and "samples" not in self.arguments:
            samples = changes.pop("samples")
            return self.replace(**changes).resized(samples)
        for name in changes:
            if name not in self.arguments:
                raise LandscapeError(
                    f"This game has no argument `{name}`: it brings its own losses and batches."
                )
        if all(_is_same(value, self.arguments[name]) for name, value in changes.items()):
            return self
        game = self._rebuilt(self.arguments | changes)
        game.optimizers = self.optimizers
        game.model_files = self.model_files
        return game

    def _rebuilt(self, arguments: Mapping[str, Any]) -> Self:
        return type(self)(**arguments)

    # The weights

    def tensors(self) -> dict[Slot, Tensor]:
        """The players' live parameters and buffers."""
        live = {name: player.tensors() for name, player in self.players.items()}
        return {slot: live[slot.player][slot.name] for slot in self.slots}

    def snapshot(self) -> Checkpoint:
        """A copy of the players' present state."""
        weights: dict[str, dict[str, Tensor]] = {name: {} for name in self.players}
        for slot, tensor in self.tensors().items():
            copied = tensor.detach().to(CPU, copy=True, memory_format=torch.contiguous_format)
            weights[slot.player][slot.name] = copied
        return Checkpoint(weights)

    @torch.no_grad()
    def restore(self, at: Checkpoint) -> None:
        """Copy the loaded checkpoint `at` into the modules. No other call changes them."""
        for slot, tensor in self.tensors().items():
            tensor.copy_(at.weights[slot.player][slot.name])

    def flatten(self, at: Checkpoint) -> Tensor:
        """The trained parameters of the loaded checkpoint `at` as one vector, on the CPU."""
        weights = {slot: at.weights[slot.player][slot.name] for slot in self._shapes}
        return Layout(self._shapes, self.dtype, CPU).flatten(weights)

    def checkpoint(self, vector: Tensor | ArrayLike, like: Checkpoint | None = None) -> Checkpoint:
        """The checkpoint whose trained parameters are `vector`.

        Args:
            vector: In the field's order.
            like: Gives the buffers and optimiser state. By default the modules give the buffers.
        """
        flat = vector.detach() if isinstance(vector, Tensor) else torch.tensor(np.array(vector))
        layout = self.layout()
        if flat.shape != (layout.size,):
            raise LandscapeError(
                f"The game has {layout.size} parameters, and the vector has shape "
                f"{tuple(flat.shape)}."
            )
        like = like or self.snapshot()
        weights = {name: dict(tensors) for name, tensors in like.weights.items()}
        for slot, tensor in layout.unflatten(flat.to(CPU, self.dtype, copy=True)).items():
            weights[slot.player][slot.name] = tensor
        return Checkpoint(weights, like.optimizers, source="a vector")

    def select(self, player: str | None = None, layers: Layers = None) -> list[Slot]:
        """Some of the trained parameters, in the field's order.

        Args:
            player: Only this player's.
            layers: Only those that match one of these shell-style patterns. A pattern names a
                parameter or a module that holds it, with or without the player's name in front:
                `"discriminator.main.0"`, `"*.bias"`, `"block?"`.
        """
        if player is not None:
            require_choice("player", player, self.players)
        slots = [slot for slot in self._shapes if player in (None, slot.player)]
        if layers is None:
            return slots
        patterns = [layers] if isinstance(layers, str) else list(layers)
        chosen: set[Slot] = set()
        for pattern in patterns or [""]:
            matches = {slot for slot in slots if _matches(slot, pattern)}
            if not matches:
                names = listing((slot.label for slot in slots), most=12)
                raise LandscapeError(
                    f"No trained parameter matches the layer pattern {pattern!r}. "
                    f"There are: {names}."
                )
            chosen |= matches
        return [slot for slot in slots if slot in chosen]

    def layout(self, player: str | None = None, layers: Layers = None) -> Layout:
        """The flat vector of the parameters that `select(player, layers)` gives."""
        shapes = {slot: self._shapes[slot] for slot in self.select(player, layers)}
        return Layout(shapes, self.dtype, self.device)


def _matches(slot: Slot, pattern: str) -> bool:
    if not pattern:
        return False
    whole = plain_name(pattern)
    names = (slot.label, slot.name)
    return any(fnmatchcase(name, whole) or fnmatchcase(name, whole + ".*") for name in names)


def _is_same(new: object, old: object) -> bool:
    return isinstance(new, str | int | float) and new == old


def _refuse_shared_parameters(trained: Mapping[Slot, Tensor]) -> None:
    owners: dict[int, Slot] = {}
    for slot, tensor in trained.items():
        owner = owners.setdefault(id(tensor), slot)
        if owner != slot:
            raise LandscapeError(
                f"{owner.label} and {slot.label} are one parameter. "
                "Give it to the player whose loss trains it."
            )
