"""A generator and a discriminator as a game."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn

from landscape.autodiff.evaluator import Evaluator
from landscape.errors import LandscapeError, cause, require_count
from landscape.game.batches import convert, map_tensors, select_rows
from landscape.game.game import FEWEST_TEST_BATCHES, Game, Mode, Roles, Scores
from landscape.game.gradients import Received, from_losses, players_of
from landscape.game.minibatches import Minibatches
from landscape.game.players import Slot
from landscape.game.source import Data, Rows, Source
from landscape.gans.labels import takes_labels
from landscape.gans.latents import Latent, draw_latents
from landscape.gans.losses import DISCRIMINATOR, GENERATOR, LOSSES, Objective
from landscape.gans.sigmoid import (
    Forward,
    LogitReader,
    always_a_probability,
    invert_probability,
    logit_reader,
)
from landscape.runtime import Device, Stream, derive_seed, private_randomness
from landscape.sharding import processes, rank

DEFAULT_SAMPLES = 5000  # as in the paper's paths
DEFAULT_BATCH_SIZE = 100
# An unbounded output lands in [0, 1] under random weights less than half of the time, so it does
# that in all of these trials less than once in ten million.
SIGMOID_TRIALS = 24


class GANBatch(NamedTuple):
    real: Tensor
    latent: Tensor
    mix: Tensor  # where each gradient-penalty point lies, from its fake (0) to its real sample (1)
    labels: tuple[Tensor, ...]  # empty unless the GAN is conditional


def gan(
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
    smoothing: float = 0.0,
    generator_scale: float = 1.0,
    discriminator_scale: float = 1.0,
    joint_batch: bool = False,
    clip: float | None = None,
    conditional: bool | None = None,
    sigmoid: bool | None = None,
    held_out: Data | Callable[[], Data | None] | None = None,
    device: Device = None,
    mode: Mode = "train",
    tf32: bool = False,
) -> "GAN":
    """Build the game between two networks, whose players are `generator` and `discriminator`.

    Args:
        generator: Called as `G(latent)`, or as `G(latent, labels)` if it takes labels.
        discriminator: Called as `D(x)` or `D(x, labels)`. It returns one score for each sample, or
            a map of scores with two or more axes, one for each patch.
        data: A tensor, array, pair `(data, labels)`, Dataset or DataLoader, scaled as in training.
            It is held in memory, up to 8 GiB. A loader's `drop_last` holds.
        loss: `nsgan`, `minimax`, `wgan`, `wgan-gp`, `hinge`, `lsgan` or `rpgan`.
        latent: A shape (standard normal), a distribution, a function of the count, or a tensor
            with one row for each sample.
        samples: How many rows to draw, by default 5,000. Data with no more is used whole, and in
            order unless it comes from a loader that shuffles. A stream gives its first rows.
        batch_size: Part of the game when a network has BatchNorm. By default it is a DataLoader's
            own, and otherwise 100.
        seed: Fixes the rows, latents, penalty points and dropout masks.
        penalty: λ in λ·E(‖∇D‖ − 1)², by default 10 for `wgan-gp` and 0 otherwise.
        penalty_at: Take that penalty `"between"` real and fake samples, or at the `"real"` ones.
        r1: γ in γ/2·E‖∇D‖² on real samples.
        r2: The same on generated samples.
        smoothing: Lower the real samples' target by this, so 0.1 for labels of 0.9.
        generator_scale: Multiplies the generator's loss.
        discriminator_scale: Multiplies the discriminator's loss, penalties included. It is 0.5
            for a loop that averages the real and the fake term.
        joint_batch: The discriminator's own step takes real and fake samples in one batch.
        clip: Training keeps the discriminator's weights within ± this. The field then leaves out
            the weights that press against that bound.
        conditional: Whether both networks take labels. By default a network gets them if its
            `forward` needs a second argument, or has one named like `y`, `c` or `labels`.
        sigmoid: Whether the discriminator returns probabilities. It matters for `nsgan`, `minimax`
            and `rpgan`, which work on the logits, and by default it is found by trial.
        held_out: Data that training never saw, for `health`, or a function that reads it.
        device: As for `Game`.
        mode: As for `Game`.
        tf32: As for `Game`.

    Returns:
        The game.

    Raises:
        LandscapeError: The networks, the data and the latents do not fit together.

    Examples:
        >>> G, D = torch.nn.Linear(8, 2), torch.nn.Linear(2, 1)
        >>> ls.gan(G, D, torch.randn(500, 2), loss="wgan-gp", latent=8, device="cpu")
        <GAN generator: 18 parameters, discriminator: 3 parameters; 500 samples on cpu>
    """
    objective = Objective(
        loss=loss,
        penalty=penalty,
        penalty_at=penalty_at,
        r1=r1,
        r2=r2,
        smoothing=smoothing,
        generator_scale=generator_scale,
        discriminator_scale=discriminator_scale,
        joint_batch=joint_batch,
    )
    arguments = {
        "generator": generator,
        "discriminator": discriminator,
        "data": data,
        "latent": latent,
        "samples": samples,
        "batch_size": batch_size,
        "seed": seed,
        **asdict(objective),
        "penalty": penalty,
        "clip": clip,
        "conditional": conditional,
        "sigmoid": sigmoid,
        "held_out": held_out,
        "device": device,
        "mode": mode,
        "tf32": tf32,
    }
    return GAN(objective, arguments)


class GAN(Game):
    """The game that `gan` builds.

    Attributes:
        generator: The generator's module.
        discriminator: The discriminator's module.
        arguments: What `gan` was given.
    """

    roles = Roles(GENERATOR, DISCRIMINATOR)
    source: Source

    def __init__(self, objective: Objective, arguments: dict[str, Any]) -> None:
        networks = {name: arguments[name] for name in (GENERATOR, DISCRIMINATOR)}
        for name, network in networks.items():
            if not isinstance(network, nn.Module):
                raise LandscapeError(
                    f"The {name} must be a torch.nn.Module, not a {type(network).__name__}."
                )
        self._set_players(networks, *(arguments[n] for n in ("seed", "device", "mode", "tf32")))
        self.generator: nn.Module = networks[GENERATOR]
        self.discriminator: nn.Module = networks[DISCRIMINATOR]
        self.objective = objective
        self.arguments = arguments
        if arguments["clip"] is not None:
            if not 0 < arguments["clip"] < math.inf:
                raise LandscapeError(f"`clip` must be positive; it is {arguments['clip']}.")
            self.clips = {DISCRIMINATOR: arguments["clip"]}
        with private_randomness(self.seed, self.device):
            self.source = Source(arguments["data"])
            has_labels = self.source.draw(1)[1].labels is not None
        self.batch_size = arguments["batch_size"]
        if self.batch_size is None:
            self.batch_size = self.source.batch_size or DEFAULT_BATCH_SIZE
        require_count("`batch_size`", self.batch_size)
        self._takes_labels = dict.fromkeys(networks, bool(arguments["conditional"]))
        if arguments["conditional"] is None:
            self._takes_labels = {name: takes_labels(n, has_labels) for name, n in networks.items()}
        self._read_logit: LogitReader | None = None
        self._draw_sample()
        self._try_networks()

    def _rebuilt(self, arguments: Mapping[str, Any]) -> Self:
        return gan(**arguments)  # type: ignore[return-value]

    def settings(self) -> dict[str, Any]:
        return super().settings() | asdict(self.objective) | {"clip": self.arguments["clip"]}

    # Running the networks

    def gradients(self, batch: GANBatch, parameters: Mapping[Slot, Tensor]) -> Received:
        return self._gradients_with(partial(self._scores, batch), batch, parameters)

    def gradients_as_trained(self, batch: GANBatch, parameters: Mapping[Slot, Tensor]) -> Received:
        if self._read_logit is None:
            return self.gradients(batch, parameters)

        def through_the_sigmoid(samples: Tensor) -> Tensor:
            logits = invert_probability(partial(self._judge, batch, samples))
            return logits.reshape(len(samples), -1)

        return self._gradients_with(through_the_sigmoid, batch, parameters)

    def _gradients_with(
        self, critic: Any, batch: GANBatch, parameters: Mapping[Slot, Tensor]
    ) -> Received:
        with nn.utils.parametrize.cached():  # each normalised weight is computed once
            fake = self.generate(batch)
            losses = self.objective(critic, batch.real, fake, batch.mix, players_of(parameters))
        return from_losses(losses, parameters)

    def generate(self, batch: GANBatch) -> Tensor:
        return self.generator(
            batch.latent, *(batch.labels if self._takes_labels[GENERATOR] else ())
        )

    def score(self, batch: GANBatch) -> Scores:
        critic = partial(self._scores, batch)
        real, fake = self.objective.scores(critic, batch.real, self.generate(batch))
        return Scores(real, fake, LOSSES[self.objective.loss].logistic)

    def real_samples(self, batch: GANBatch) -> Tensor:
        return batch.real

    def _judge(self, batch: GANBatch, samples: Tensor) -> Tensor:
        labels = batch.labels if self._takes_labels[DISCRIMINATOR] else ()
        if len(samples) > len(batch.real):  # real and fake samples in one batch
            labels = tuple(torch.cat([column, column]) for column in labels)
        return self.discriminator(samples.clone(), *labels)  # its first layer may work in place

    def _scores(self, batch: GANBatch, samples: Tensor) -> Tensor:
        forward = partial(self._judge, batch, samples)
        scores = forward() if self._read_logit is None else self._read_logit(forward)
        return scores.reshape(len(samples), -1)

    # The sample

    def make_batch(
        self, index: Tensor, rows: Rows, drawn_on: torch.device | None = None
    ) -> GANBatch:
        """These rows with new latents and penalty points.

        Drawn on the CPU, as they are by default, those are the same for every device.
        """
        if rows.real.dtype == torch.uint8:
            raise LandscapeError(
                "The data holds bytes (0 to 255). Convert it to floats, scaled as in training."
            )
        labels: tuple[Tensor, ...] = ()
        if any(self._takes_labels.values()):
            if rows.labels is None:
                raise LandscapeError(
                    "The networks take labels and the data has none: pass (data, labels) or a "
                    "Dataset."
                )
            labels = (rows.labels,)
        latent = draw_latents(self.arguments["latent"], index, self.source.size, drawn_on)
        mix = torch.rand(len(index), device=drawn_on)
        batch = GANBatch(rows.real.to(self.dtype), latent, mix, labels)
        return map_tensors(lambda t: convert(t, drawn_on or t.device, self.dtype), batch)

    def _draw_sample(self, avoiding: Tensor | None = None) -> None:
        samples = self.arguments["samples"]
        samples = DEFAULT_SAMPLES if samples is None else samples
        require_count("`samples`", samples)
        with private_randomness(self.seed, self.device), torch.inference_mode(False):
            index, rows = self.source.draw(samples, avoiding)
            count = len(index)
            if self.source.drop_last and count > self.batch_size:
                count -= count % self.batch_size
            self._index = index[:count]
            whole = self.make_batch(self._index, rows.first(count))
        if not (whole.real.isfinite().all() and whole.latent.isfinite().all()):
            raise LandscapeError("The data or the latents contain NaN or infinite values.")
        starts = range(0, count, self.batch_size)
        self._hold(select_rows(whole, slice(start, start + self.batch_size)) for start in starts)

    def _with_sample(self, seed: int, samples: int | None, avoiding: Tensor | None = None) -> Self:
        game = copy.copy(self)
        game.seed = seed
        game.arguments = self.arguments | {"seed": seed, "samples": samples}
        game._draw_sample(avoiding)
        return game

    def resized(self, samples: int, only_if_unset: bool = False) -> Self:
        if only_if_unset and self.arguments["samples"] is not None:
            return self
        return self.replace(samples=samples)

    def redrawn(self, draw: int) -> Self:
        """New latents, and other rows as far as the data has them."""
        seed = derive_seed(self.seed, Stream.NEW_DRAW, draw)
        return self._with_sample(seed, self.samples, avoiding=self._index)

    def independent_draws(self) -> tuple[Self, Self]:
        if len(self.batches) == 1 and self.samples == self.source.size:
            return self, self  # training on one full batch follows exactly this field
        seed = derive_seed(self.seed, Stream.NEW_DRAW, 0)
        samples = max(self.samples, FEWEST_TEST_BATCHES * self.batch_size)
        samples -= samples % self.batch_size
        return self, self._with_sample(seed, samples, avoiding=self._index)

    def on_held_out(self, data: Data | None = None) -> Self | None:
        data = self.arguments["held_out"] if data is None else data
        data = data() if callable(data) else data
        if data is None:
            return None
        game = copy.copy(self)
        game.source = Source(data)
        game.arguments = self.arguments | {"data": data, "samples": self.samples}
        game._draw_sample()
        return game

    def batches_to_generate_from(self) -> Iterator[GANBatch]:
        size = len(self.batches[0].real)
        yield from (batch for batch in self.batches if len(batch.real) == size)
        while True:
            yield self.make_batch(*self.source.draw(size))

    def training_batches(self, batch_size: int | None, fixed_latents: bool) -> Minibatches:
        """Reshuffled passes over all of the data, with new latents.

        With `fixed_latents`, a batch that holds all of the data is the game's own, and processes
        each take a part of it.
        """
        source = self.source
        if source.size is None:
            raise LandscapeError(
                "Training needs data that can be indexed, so that it can resume; this is a stream."
            )
        size = min(batch_size or len(self.batches[0].real), source.size)
        if fixed_latents and size == source.size:
            part = map_tensors(
                lambda column: column.tensor_split(processes())[rank()], self.batches[0]
            )
            return Minibatches(lambda _: part, 1, 1, self.seed, share=len(part.real) / size)

        def fetch(index: Tensor) -> GANBatch:
            return self.make_batch(index, source.read(index), self.device)

        return Minibatches(fetch, source.size, size, self.seed, source.device)

    # A trial of the networks, so that a misfit is reported before any long work

    def _try_networks(self) -> None:
        point = {slot: tensor.detach().nan_to_num() for slot, tensor in self.tensors().items()}
        with Evaluator(self).opened(point) as evaluator:
            try:
                batch = self.few_samples()
                evaluator.observe(self._try_batch, batch, 0)
            except LandscapeError:  # some networks accept their own batch size only
                batch = self.batches[0]
                evaluator.observe(self._try_batch, batch, 0)
            last = self.batches[-1]
            if len(last.real) < max(2, len(self.batches[0].real)):
                hint = f" The last batch has {len(last.real)}; change `samples` or `batch_size`."
                evaluator.observe(partial(self._try_batch, hint=hint), last, 0)
            if LOSSES[self.objective.loss].logistic and self.arguments["sigmoid"] is not False:
                self._read_logit = self._find_sigmoid(evaluator, batch)

    def _try_batch(self, batch: GANBatch, hint: str = "") -> None:
        shape = tuple(batch.real.shape[1:])
        latents = f"latents of shape {tuple(batch.latent.shape[1:])}"
        fake = _call(GENERATOR, latents, partial(self.generate, batch), hint)
        if fake.shape != batch.real.shape:
            raise LandscapeError(
                f"The generator makes samples of shape {tuple(fake.shape[1:])} and the data's have "
                f"shape {shape}. Resize or reshape the data as in training."
            )
        judge = partial(self._judge, batch, batch.real)
        scores = _call(DISCRIMINATOR, f"samples of shape {shape}", judge, hint)
        found = f"for {len(fake)} it gave shape {tuple(scores.shape)}"
        if not scores.numel() or scores.numel() % len(fake):
            raise LandscapeError(f"The discriminator must score each sample; {found}.")
        has_columns = scores.ndim > 1 and scores.shape[1] > 1 and scores.shape[2:].numel() == 1
        if has_columns:
            raise LandscapeError(
                f"The discriminator must give one score for each sample; {found}. If the columns "
                "are classes, record your training script or write the losses for `Game`. If they "
                "are patches, return them with the shape (samples, 1, patches)."
            )

    def _find_sigmoid(self, evaluator: Evaluator, batch: GANBatch) -> LogitReader | None:
        def judge(copy: GANBatch) -> Tensor:
            return self._judge(copy, copy.real)

        reader = evaluator.observe(lambda copy: logit_reader(partial(judge, copy)), batch, 0)
        if reader is not None:
            return reader
        if self.arguments["sigmoid"]:
            return invert_probability
        point = dict(evaluator.point)

        def outputs_under_random_weights() -> Iterator[Tensor]:
            for trial in range(SIGMOID_TRIALS):
                noise = {slot: torch.randn_like(point[slot]) for slot in self.select(DISCRIMINATOR)}
                evaluator.place(point | noise, evaluator.singular_vectors)
                yield evaluator.observe(judge, batch, trial)

        return invert_probability if always_a_probability(outputs_under_random_weights()) else None


def _call(name: str, inputs: str, forward: Forward, hint: str) -> Tensor:
    try:
        output = forward()
    except Exception as error:  # the user's own code, whose failure is passed on with its cause
        raise LandscapeError(f"The {name} fails on {inputs}: {cause(error)}.{hint}") from error
    if not isinstance(output, Tensor):
        raise LandscapeError(
            f"The {name} returns a {type(output).__name__}, and `gan` needs one tensor. "
            "For several outputs, record your training script or write the losses for `Game`."
        )
    if hint and not output.isfinite().all():
        raise LandscapeError(f"The {name} gives NaN or infinite values on {inputs}.{hint}")
    return output
