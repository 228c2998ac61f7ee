"""A recorded training loop as a game."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from landscape.autodiff.tape.tape import Target
from landscape.errors import LandscapeError
from landscape.files import PathLike
from landscape.game.game import Game, Scores
from landscape.game.gradients import Received, players_of
from landscape.game.players import PlayerLike, Slot
from landscape.game.spectral_norm import SpectralLayer
from landscape.recording.contents import Contents, Iteration, Rows, StateEntry
from landscape.recording.file import write_recording
from landscape.runtime import Device


class RecordedGame(Game):
    """The game that a training loop played. Each recorded iteration is one batch.

    A player's part of the field is the mean gradient for one step of its optimiser. The players are
    copies, with the weights that the loop had when recording ended, and no code of the loop runs
    again.

    Attributes:
        notes: Anything suspicious that was seen, and what was left out of the field.
    """

    def __init__(
        self, contents: Contents, seed: int = 0, device: Device = None, tf32: bool = False
    ) -> None:
        self.contents = contents
        players = {name: _rebuilt_player(parts) for name, parts in contents.players.items()}
        self._set_players(players, seed, device, "as-is", tf32)
        self.batches = list(contents.iterations)
        self.roles = contents.roles
        self.optimizers = contents.optimizers
        self.notes = contents.notes
        self.arguments = {"contents": contents, "seed": seed, "device": device, "tf32": tf32}
        self._state = self.tensors()
        self._target = Target(self.device, self.dtype)

    def save(self, path: PathLike) -> None:
        """Write the recording to the file `path`, which `game_from_file` and `--model` open.

        The file holds the training data that the recorded iterations used.
        """
        write_recording(replace(self.contents, iterations=self.batches), path)

    def summary(self) -> str:
        """What was found in the loop."""
        return "\n".join([self.contents.description, *(f"  Note: {note}" for note in self.notes)])

    def user_code(self) -> list[object]:
        return [self._state]

    def extra_spectral_layers(self) -> Iterator[SpectralLayer]:
        state = {slot.label: tensor for slot, tensor in self._state.items()}
        for weight, dim, u, v in self.contents.spectral:
            yield SpectralLayer([state[weight]], dim, state[u], state[v])

    def rows(self, batch: Iteration) -> int:
        return self.contents.batch_size

    def few_samples(self) -> Iteration:
        """An iteration cannot be cut down, so this is the one that does the most."""
        return max(self.batches, key=lambda batch: len(batch.program.tape.calls))

    def on_batches(self, batches: Sequence[Iteration], seed: int | None = None) -> Self:
        part = super().on_batches(batches, seed)
        contents = replace(self.contents, iterations=part.batches)
        part.arguments = self.arguments | {"contents": contents, "seed": part.seed}
        return part

    def resized(self, samples: int, only_if_unset: bool = False) -> Self:
        """In whole cycles."""
        cycle = self.contents.cycle
        cycles = max(1, round(samples / (cycle * self.contents.batch_size)))
        if only_if_unset or cycles * cycle >= len(self.batches):
            return self
        return self.on_batches(self.batches[: cycles * cycle])

    def independent_draws(self) -> tuple[Self, Self]:
        """The two halves, which both hold whole cycles if there are two or more."""
        search, test = super().independent_draws()
        if search is self:
            return self, self
        cycle = self.contents.cycle
        half = len(self.batches) // cycle // 2 * cycle or len(self.batches) // 2
        return self.on_batches(self.batches[:half]), self.on_batches(self.batches[half:], test.seed)

    def gradients(self, batch: Iteration, parameters: Mapping[Slot, Tensor]) -> Received:
        received = batch.program.receive(self._state, parameters, self._target)
        reached = players_of(received.gradients)
        for slot, parameter in parameters.items():
            if slot.player not in reached:  # the loop gave this player nothing
                received.gradients[slot] = torch.zeros_like(parameter)
        return received

    def _read(
        self, batch: Iteration, *wanted: Rows, given: Mapping[int, Tensor] = {}
    ) -> list[Tensor]:
        values = batch.program.compute(
            self._state, [rows.number for rows in wanted], self._target, given
        )
        return [rows.of(values[rows.number]) for rows in wanted]

    def generate(self, batch: Iteration) -> Tensor | None:
        if batch.judging is None:
            return None
        (samples,) = self._read(batch, batch.judging.fake)
        return batch.judging.generated_channels(samples.detach())

    def real_samples(self, batch: Iteration) -> Tensor | None:
        if batch.judging is None:
            return None
        return batch.judging.real if batch.held_out is None else batch.held_out

    def score(self, batch: Iteration) -> Scores | None:
        judging = batch.judging
        if judging is None or judging.real_scores is None or judging.fake_scores is None:
            return None
        real, fake = self._read(batch, judging.real_scores, judging.fake_scores)
        if batch.held_out is not None:  # it takes the place of the fakes, whose calls all replay
            given = {judging.fake.number: batch.held_out.to(*self._target, copy=True)}
            (real,) = self._read(batch, judging.fake_scores, given=given)
        real, fake = (judging.sign * scores.reshape(len(scores), -1) for scores in (real, fake))
        return Scores(real, fake, judging.logistic)

    def on_held_out(self, data: Any = None) -> Self | None:
        judged = [batch for batch in self.batches if batch.judging is not None]
        if data is None or not judged or not all(b.judging.takes_other_data for b in judged):
            return None
        samples = torch.as_tensor(data) if hasattr(data, "shape") else None
        shape = judged[0].judging.real.shape
        if samples is None or samples.shape[1:] != shape[1:] or len(samples) < shape[0]:
            raise LandscapeError(
                f"For a recording, `held_out` must be one tensor of at least {shape[0]} samples of "
                f"shape {tuple(shape[1:])}, scaled as in training."
            )
        whole = [batch for batch in judged if batch.judging.real.shape == shape]
        chunks = samples[: len(samples) - len(samples) % shape[0]].split(shape[0])
        return self.on_batches(
            [replace(b, held_out=c) for b, c in zip(whole, chunks, strict=False)]
        )


def _rebuilt_player(parts: Mapping[str, Sequence[StateEntry]]) -> PlayerLike:
    rebuilt = {name: _rebuilt_part(entries) for name, entries in parts.items()}
    return rebuilt if len(rebuilt) > 1 else next(iter(rebuilt.values()))


def _rebuilt_part(entries: Sequence[StateEntry]) -> nn.Module | Tensor:
    """A tree of empty modules with copies of these tensors, under the original's names."""
    root = nn.Module()
    for entry in entries:
        tensor = entry.value.clone()
        if entry.is_parameter:
            tensor = nn.Parameter(tensor, requires_grad=entry.is_trained)
        if entry.names == [""]:
            return tensor
        for name in entry.names:
            *path, last = name.split(".")
            module = root
            for step in path:
                if not hasattr(module, step):
                    module.add_module(step, nn.Module())
                module = module.get_submodule(step)
            if isinstance(tensor, nn.Parameter):
                module.register_parameter(last, tensor)
            else:
                module.register_buffer(last, tensor)
    return root
