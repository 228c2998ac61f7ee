"""What a recording consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from landscape.autodiff.tape.program import Program
from landscape.game.game import Roles


class StateEntry(NamedTuple):
    """One parameter or buffer of a player's part. A tied one has several names."""

    names: list[str]
    value: Tensor
    is_parameter: bool
    is_trained: bool


class SpectralEntry(NamedTuple):
    """A spectrally normalised weight and its two vectors, by their slots' labels."""

    weight: str
    dim: int
    u: str
    v: str


class Rows(NamedTuple):
    """A tensor of the tape, or some of its rows."""

    number: int
    rows: list[int] | None = None

    def of(self, tensor: Tensor) -> Tensor:
        return tensor if self.rows is None else tensor[self.rows]


@dataclass(frozen=True)
class Judging:
    """Where one iteration's discriminator meets real and generated samples.

    Attributes:
        channels: Those of its input that are generated, if the others are a condition.
        sign: −1 if the loop gives fakes the higher scores.
        logistic: Whether the scores are log-odds.
        takes_other_data: Whether the discriminator needs nothing but the samples.
    """

    real: Tensor
    fake: Rows
    real_scores: Rows | None
    fake_scores: Rows | None
    channels: list[int] | None
    sign: float
    logistic: bool
    takes_other_data: bool

    def generated_channels(self, samples: Tensor) -> Tensor:
        return samples if self.channels is None else samples[:, self.channels]


@dataclass(frozen=True)
class Iteration:
    """One batch of a recorded game. `held_out` takes the place of its real samples in scores."""

    program: Program
    judging: Judging | None
    held_out: Tensor | None = None


@dataclass(frozen=True)
class Contents:
    """Attributes are as `RecordedGame` describes them. `players` maps names to parts to tensors."""

    players: Mapping[str, Mapping[str, Sequence[StateEntry]]]
    spectral: Sequence[SpectralEntry]
    iterations: Sequence[Iteration]
    cycle: int
    batch_size: int
    roles: Roles | None
    optimizers: Mapping[str, Mapping[str, Any]]
    description: str
    notes: Sequence[str]
