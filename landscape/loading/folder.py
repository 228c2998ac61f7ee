"""Loading one checkpoint from a folder, without ever mixing steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from landscape.errors import CheckpointError, NotFiniteWeights, listing
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.loading.assemble import Assembled, assemble
from landscape.loading.contents import Contents
from landscape.loading.order.labelled import labelled_positions
from landscape.loading.series import Series, files_under, find_series, holds_layers
from landscape.loading.sources import Sources, Step, read_from_series, steps_in_turn


def load_folder(
    game: Game, folder: Path, others: Sequence[object], averaged: bool | str, step: Step
) -> Checkpoint:
    """Load the folder's checkpoint at `step`, together with the `others` that were given."""
    return _FolderLoader(game, find_series(folder), others, averaged, step).load()


@dataclass
class _FolderLoader:
    game: Game
    series: Series
    others: Sequence[object]
    averaged: bool | str
    step: Step

    def load(self) -> Checkpoint:
        for number in steps_in_turn(self.series, self.step):
            files = read_from_series(self.series, self.series.checkpoints[number])
            if not isinstance(self.step, str):
                return self._load_step(number, files)
            # Numbered files of another kind, such as saved samples, are passed over.
            if any(map(self._may_hold_players, files)):
                return self._load_end(number, files)
        return self._load_without_series()

    def _may_hold_players(self, file: Contents) -> bool:
        if holds_layers(file):
            return True
        # Bare parameters have nothing to be known by but their shapes and their players' names.
        for player in self.game.players.values():
            if any(player.name in key.split(".") for key in file.tensors):
                return True
            shapes = {tensor.shape for tensor in file.tensors.values()}
            if all(parameter.shape in shapes for parameter in player.parameters()):
                return True
        return False

    def _load_step(self, number: int, files: Sequence[Contents]) -> Checkpoint:
        sources = self._sources(files)
        sources.take_step(self.series.folder, number)
        checkpoint, used = assemble(self.game, sources, self.averaged)
        _refuse_different_labels([file for file in used if file in files])
        return replace(checkpoint, step=number)

    def _load_end(self, number: int, files: Sequence[Contents]) -> Checkpoint:
        """The first or last checkpoint. If it does not fit, no other step takes its place."""
        try:
            return self._load_step(number, files)
        except NotFiniteWeights:
            raise
        except CheckpointError as error:
            whole = self._load_as_one_checkpoint()
            if whole is not None:
                return whole
            if len(self.series.checkpoints) == 1:
                raise
            steps = listing(self.series.checkpoints, most=12)
            raise CheckpointError(
                f"{error} That is the {self.step} checkpoint in {self.series.folder}, whose steps "
                f"are {steps}. Steps are never mixed: choose one with `step`, or name the files."
            ) from error

    def _load_as_one_checkpoint(self) -> Checkpoint | None:
        """The folder as a whole, if its numbers need not be steps and it fits that way."""
        series = self.series
        if not series.unnumbered:
            return None
        if series.may_count_networks:
            paths = sorted(series.unnumbered + series.numbered)
        elif series.may_be_strays:
            paths = series.unnumbered
        else:
            return None
        try:
            checkpoint, used = self._load_together(paths)
        except CheckpointError:
            return None  # the caller reports why the numbered checkpoint failed
        if not any(Path(file.source) in series.unnumbered for file in used):
            return None  # G_1.pt with D_2.pt would be two steps
        return checkpoint

    def _load_without_series(self) -> Checkpoint:
        """The folder's own unnumbered files, or else those with the files of its subfolders."""
        series = self.series
        numbered = set(series.numbered)
        everything = [path for path in files_under(series.folder) if path not in numbered]
        if series.unnumbered:
            files = read_from_series(series, series.unnumbered)
            if everything == series.unnumbered or any(map(self._may_hold_players, files)):
                return self._load_together(series.unnumbered).checkpoint
        if everything:
            return self._load_together(everything).checkpoint
        if not series.checkpoints:
            raise CheckpointError(f"There are no checkpoints in {series.folder}.")
        # No file looks like a network. Trying one gives the message that lists what there is.
        number = steps_in_turn(series, self.step)[0]
        return self._load_step(number, read_from_series(series, series.checkpoints[number]))

    def _load_together(self, paths: Sequence[Path]) -> Assembled:
        files = read_from_series(self.series, paths)
        assembled = assemble(self.game, self._sources(files), self.averaged)
        used = [file for file in assembled.files if file in files]
        _refuse_different_labels(used)
        _refuse_different_counters(used)
        return assembled

    def _sources(self, files: Sequence[Contents]) -> Sources:
        sources = Sources(self.game, self.step)
        for item in [*files, *self.others]:
            sources.add(item)
        return sources


def _refuse_different_labels(files: Sequence[Contents]) -> None:
    """A subfolder that counts as one checkpoint may hold files that name different steps."""
    positions = labelled_positions({file.source: Path(file.source).name for file in files})
    if len(set(positions.values())) > 1:
        raise CheckpointError(
            f"{listing(positions)} are named after different steps. "
            "To load them together anyway, name the files."
        )


def _refuse_different_counters(files: Sequence[Contents]) -> None:
    """Files with no step in their names may have it saved inside."""
    first_with: dict[str, Contents] = {}
    for file in files:
        for counter, value in file.counters.items():
            first = first_with.setdefault(counter, file)
            if first.counters[counter] != value:
                raise CheckpointError(
                    f"{first.source} was saved at {counter} {first.counters[counter]} and "
                    f"{file.source} at {value}. To load them together anyway, name the files."
                )
