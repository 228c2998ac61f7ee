"""What training writes down: the log, checkpoints, sample pictures and TensorBoard events."""

from importlib.util import find_spec
from typing import Any, Self

from landscape.autodiff.evaluator import point_of
from landscape.experiments.run import Row, Run
from landscape.experiments.training.trainer import Trainer
from landscape.figures.samples import samples_png
from landscape.files import atomic_write
from landscape.gans.gan import GAN
from landscape.gans.scores import Scorer, generate


class Recorder:
    def __init__(self, run: Run, trainer: Trainer, scorer: Scorer) -> None:
        self.run, self.trainer, self.scorer = run, trainer, scorer
        # Rows beyond the checkpoint that training resumes from will be made again.
        self.rows = {row["step"]: row for row in run.log() if row["step"] <= trainer.step}
        self.board: Any = None
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self.board = SummaryWriter(run.path / "tensorboard", purge_step=trainer.step + 1 if trainer.step else 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.board:
            self.board.close()
        if self.rows:
            self.run.write_log(list(self.rows.values()))

    def log(self, values: Row) -> None:
        step = self.trainer.step
        for name, value in values.items():
            self.rows.setdefault(step, {"step": step})[name] = value
            if self.board:
                self.board.add_scalar(name, value, step)

    def checkpoint(self, scored: bool = True) -> None:
        """The checkpoint goes last: once it exists, so does everything else up to its step."""
        trainer, game = self.trainer, self.trainer.game
        if scored and isinstance(game, GAN):
            fake = generate(game, point_of(game, trainer.checkpoint()), self.scorer.count)
            self.log(self.scorer(fake))
            if picture := samples_png(fake, self.scorer.real):
                with atomic_write(self.run.path / "samples" / f"step-{trainer.step:07d}.png") as stream:
                    stream.write(picture)
            for kind in trainer.averages if trainer.step == trainer.settings.steps else ():
                scores = self.scorer(generate(game, point_of(game, trainer.checkpoint(kind)), self.scorer.count))
                self.log({f"{name}/{kind}": value for name, value in scores.items()})
        if self.rows:
            self.run.write_log(list(self.rows.values()))
        trainer.save(self.run.checkpoint(trainer.step))
