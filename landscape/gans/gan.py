"""A generator and a discriminator as a game."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from landscape.autodiff.sandbox import borrow
from landscape.errors import LandscapeError, cause, require_count
from landscape.game.batches import convert, first_rows
from landscape.game.game import Game, Mode
from landscape.game.players import Slot
from landscape.gans.losses import DISCRIMINATOR, GENERATOR, LOSSES, PLAYERS, Objective
from landscape.gans.sigmoid import Forward, always_a_probability, invert_probability, logit_reader
from landscape.gans.sources import Data, Latent, Source, draw_latents, is_label
from landscape.runtime import Device, private_randomness

DEFAULT_SAMPLES = 5000


class Batch(NamedTuple):
    real: Tensor
    latent: Tensor
    mix: Tensor  # where each gradient-penalty point lies between its fake (0) and its real sample (1)
    labels: tuple[Tensor, ...]  # empty unless the GAN is conditional


class GAN(Game):
    """The game between two networks, whose players are `generator` and `discriminator`.

    Args:
        generator: Called as `G(latent)`, or `G(latent, labels)` if it takes two arguments.
        discriminator: Called as `D(x)` or `D(x, labels)`; returns a score, or a map of them, per sample.
            With the logistic losses (`nsgan`, `minimax`, `rpgan`) a final sigmoid is skipped.
        data: A tensor, array, pair `(data, labels)`, Dataset or DataLoader, scaled as in training.
        loss: `nsgan`, `minimax`, `wgan`, `wgan-gp`, `hinge`, `lsgan` or `rpgan`.
        latent: A shape (standard normal), a distribution, a function of the count, or one row per sample.
        samples: How many rows to draw; `None` means 5,000. Data with no more is used whole and in order.
        batch_size: Part of the game when a network has BatchNorm. `None` means a DataLoader's own, else 100.
        seed: Fixes the rows, latents, penalty points and dropout masks.
        penalty: Weight of E(‖∇D‖ − 1)²; `None` means 10 for `wgan-gp` and 0 otherwise.
        penalty_at: Take that penalty `"between"` real and fake samples, or at the `"real"` ones.
        r1, r2: γ in γ/2·E‖∇D‖², on real and on fake samples.
        conditional: Whether both networks take labels. `None` goes by each one's signature.
        device, mode, tf32: As for `Game`.
    """

    def __init__(
        self,
        generator: nn.Module,
        discriminator: nn.Module,
        data: Data,
        loss: str = "nsgan",
        latent: Latent = (100, 1, 1),
        samples: int | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        *,
        penalty: float | None = None,
        penalty_at: Literal["between", "real"] = "between",
        r1: float = 0.0,
        r2: float = 0.0,
        conditional: bool | None = None,
        device: Device = None,
        mode: Mode = "train",
        tf32: bool = False,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        networks = {GENERATOR: generator, DISCRIMINATOR: discriminator}
        for name, network in networks.items():
            if not isinstance(network, nn.Module):
                raise LandscapeError(f"The {name} must be a torch.nn.Module, not a {type(network).__name__}.")
        super().__init__(networks, self.evaluate, seed=seed, device=device, mode=mode, tf32=tf32)
        self.arguments = arguments
        self.generator, self.discriminator, self.latent = generator, discriminator, latent
        self.objective = Objective(loss, penalty, penalty_at, r1, r2)
        self._read_logit: Callable[[Forward], Tensor] | None = None
        if batch_size is None:
            batch_size = (data.batch_size if isinstance(data, DataLoader) else None) or 100
        samples = DEFAULT_SAMPLES if samples is None else samples
        require_count("`samples`", samples)
        require_count("`batch_size`", batch_size)
        with private_randomness(seed, self.device), torch.inference_mode(False):
            self.source = Source(data)
            index, rows = self.source.draw(samples)
            self._labelled = dict.fromkeys(networks, bool(conditional))
            if conditional is None:
                self._labelled = _take_labels(networks, available=len(rows) > 1)
            if isinstance(data, DataLoader) and data.drop_last and len(index) > batch_size:
                index = index[: len(index) - len(index) % batch_size]
            whole = self.make_batch(index, tuple(column[: len(index)] for column in rows))
        if not (whole.real.isfinite().all() and whole.latent.isfinite().all()):
            raise LandscapeError("The data or the latents contain NaN or infinite values.")
        columns = (column.split(batch_size) for column in (*whole[:3], *whole.labels))
        self._hold(Batch(real, z, mix, tuple(labels)) for real, z, mix, *labels in zip(*columns, strict=True))
        self._try_networks()

    def settings(self) -> dict[str, Any]:
        return super().settings() | asdict(self.objective)

    def make_batch(self, index: Tensor, rows: tuple[Tensor, ...], drawn_on: torch.device | None = None) -> Batch:
        """Data rows with new latents and penalty points. Drawn on the CPU, they are the same for every device."""
        real, *labels = rows
        if real.dtype == torch.uint8:
            raise LandscapeError("The data holds bytes (0 to 255). Convert it to floats, scaled as in training.")
        conditional = any(self._labelled.values())
        if conditional and not labels:
            raise LandscapeError("The networks take labels and the data has none: pass (data, labels) or a Dataset.")
        latent = draw_latents(self.latent, index, self.source.size, drawn_on)
        columns = (
            real.to(self.dtype),
            latent,
            torch.rand(len(real), device=drawn_on),
            *(labels if conditional else ()),
        )
        real, latent, mix, *labels = (convert(column, self.device, self.dtype) for column in columns)
        return Batch(real, latent, mix, tuple(labels))

    def generate(self, batch: Batch) -> Tensor:
        return self.generator(batch.latent, *(batch.labels if self._labelled[GENERATOR] else ()))

    def evaluate(self, batch: Batch, wanted: Collection[str] = PLAYERS) -> Mapping[str, Tensor]:
        with nn.utils.parametrize.cached():
            return self.objective(lambda x: self._score(x, batch), batch.real, self.generate(batch), batch.mix, wanted)

    def _judge(self, x: Tensor, batch: Batch) -> Tensor:
        # The copy lets a first layer work in place.
        return self.discriminator(x.clone(), *(batch.labels if self._labelled[DISCRIMINATOR] else ()))

    def _score(self, x: Tensor, batch: Batch) -> Tensor:
        scores = self._read_logit(lambda: self._judge(x, batch)) if self._read_logit else self._judge(x, batch)
        return scores.reshape(len(x), -1)

    def _try_networks(self) -> None:
        """Run a few samples through both networks, so that a misfit is reported before any long work."""
        with borrow(self, self.dtype) as loan, torch.no_grad():
            values = {slot: convert(t, self.device, self.dtype).nan_to_num() for slot, t in loan.tensors.items()}
            loan.place(values)
            try:
                batch = first_rows(self.batches[0], 4)
                self._try_batch(batch)
            except LandscapeError:  # some networks accept their own batch size only
                batch = first_rows(self.batches[0], self.samples)
                self._try_batch(batch)
            if (short := len(self.batches[-1].real)) == 1 or short < len(self.batches[0].real):
                self._try_batch(self.batches[-1], f" The last batch has {short}; change `samples` or `batch_size`.")

            def judge(weights: Mapping[Slot, Tensor] | None = None) -> Tensor:
                if weights:
                    loan.place(values | dict(weights))
                return self._judge(batch.real, batch)

            if LOSSES[self.objective.loss].logistic:
                self._read_logit = logit_reader(judge)
                own = self.select(DISCRIMINATOR)
                trials = (judge({slot: torch.randn_like(values[slot]) for slot in own}) for _ in range(24))
                if self._read_logit is None and always_a_probability(trials):
                    self._read_logit = invert_probability

    def _try_batch(self, batch: Batch, hint: str = "") -> None:
        shape = tuple(batch.real.shape[1:])
        fake = _call(GENERATOR, f"latents of shape {tuple(batch.latent.shape[1:])}", lambda: self.generate(batch), hint)
        if fake.shape != batch.real.shape:
            raise LandscapeError(
                f"The generator makes samples of shape {tuple(fake.shape[1:])} and the data's have shape {shape}. "
                "Resize or reshape the data as in training."
            )
        scores = _call(DISCRIMINATOR, f"samples of shape {shape}", lambda: self._judge(batch.real, batch), hint)
        if not scores.numel() or scores.numel() % len(fake):
            raise LandscapeError(
                f"The discriminator must score each sample; for {len(fake)} it gave shape {tuple(scores.shape)}."
            )


def _call(name: str, inputs: str, forward: Forward, hint: str) -> Tensor:
    try:
        output = forward()
    except Exception as error:
        raise LandscapeError(f"The {name} fails on {inputs}: {cause(error)}.{hint}") from error
    if not isinstance(output, Tensor):
        raise LandscapeError(
            f"The {name} returns a {type(output).__name__}, and `gan` needs one tensor. "
            "For several outputs, write the losses yourself and pass them to `Game`."
        )
    return output


def _take_labels(networks: Mapping[str, nn.Module], available: bool) -> dict[str, bool]:
    """A second argument gets the labels if it is required, or if it is named for them and the data has some."""
    arguments = {name: _second_argument(network) for name, network in networks.items()}
    return {name: needed or (available and is_label(word)) for name, (word, needed) in arguments.items()}


def _second_argument(network: Any) -> tuple[str, bool]:
    """The name of `forward`'s second argument, and whether it is required."""
    while isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(network, "_orig_mod"):
        network = next(network.children())
    if schema := getattr(network.forward, "schema", None):  # TorchScript
        found = [(a.name, not a.has_default_value()) for a in schema.arguments[2:]]
    else:
        parameters = inspect.signature(network.forward).parameters.values()
        found = [(a.name, a.default is a.empty) for a in parameters if a.kind <= a.POSITIONAL_OR_KEYWORD][1:]
    return found[0] if found else ("", False)


gan = GAN
