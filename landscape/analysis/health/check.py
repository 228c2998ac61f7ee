"""`health`."""

import bisect
import functools
import math
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from landscape.analysis.health.advice import with_likely_cause
from landscape.analysis.health.examination import Context, Examination, Unmeasurable, a_few_batches
from landscape.analysis.health.gradients import measure_gradients
from landscape.analysis.health.problems import DETECTORS, is_young, lost_weights
from landscape.analysis.health.record import MEANINGS, Health, Problem
from landscape.analysis.update_rule import Rate
from landscape.autodiff.sandbox import point_of
from landscape.errors import DivergenceError, NotFiniteWeights
from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.loading.load import Loadable, load
from landscape.loading.series import list_checkpoints

# These take one gradient and a forward pass.
QUICK = ("blown-up", "data-range", "no-gradient", "collapse", "discriminator-wins")
KEPT_VALUES = 2**18  # of the generated samples, and as many of the data
KEPT_PICTURES = 20


def health(
    game: Game,
    at: Loadable = None,
    start: Loadable = None,
    held_out: Any = None,
    *,
    optimizer: str | None = None,
    lr: Rate | None = None,
    folder: PathLike | None = None,
) -> Health:
    """Say whether a run works, and if not, what has failed and what to change.

    It looks for `blown-up`, `data-range`, `no-gradient`, `memorising`, `collapse`,
    `steps-too-large`, `discriminator-wins`, `cycling` and `weak-discriminator`. A game without a
    generator gets the checks that gradients alone allow.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        start: An early checkpoint, which gives the gradients a scale. For a folder `at`, its first.
        held_out: Data that training never saw, in a form that `gan` takes. By default it is the
            game's own, if it has any.
        optimizer: As for `stability`. Without any rule, the checks of step sizes are left out.
        lr: As for `stability`.
        folder: The checkpoints in which to find when each problem began. By default it is `at`, if
            that is a folder.

    Returns:
        The `problems`, the worst first, with their `details` and the plain facts.

    Examples:
        >>> ls.health(ls.named_game("bilinear"), optimizer="sim-gda", lr=0.1).problems
        ('cycling',)
    """
    folder = folder or series_of(at)
    try:
        end = load(game, at)
    except NotFiniteWeights as error:
        return health_of_lost_weights(game, error, first_checkpoint(game, start, folder), folder)
    first = first_checkpoint(game, start, folder)
    unseen = game.on_held_out(held_out)
    context = Context(first, _first_norms(game, first), unseen, optimizer, lr, folder)
    found = _examine(Examination(game, end, context), MEANINGS)
    return _with_timeline(found, game, context, end.step)


def quick_health(
    game: Game, at: Checkpoint, first: Checkpoint | None, first_norms: Mapping[str, float] | None
) -> Health:
    """The checks that a training run can afford as it goes."""
    return _examine(Examination(game, at, Context(first, first_norms)), QUICK)


def health_of_lost_weights(
    game: Game, error: NotFiniteWeights, first: Checkpoint | None, folder: PathLike | None
) -> Health:
    problem = lost_weights(game, error)
    found = Health(
        details={problem.name: problem},
        players={},
        facts={},
        scores={},
        samples=None,
        real=None,
        unchecked={name: "the weights are not finite" for name in MEANINGS if name != problem.name},
        is_young=False,
        last_good=None,
        settings=game.settings() | {"at": error.source},
    )
    context = Context(first, _first_norms(game, first), folder=folder)
    return _with_timeline(found, game, context, None)


def series_of(at: Loadable) -> Path | None:
    """`at`, if it is a folder of several checkpoints."""
    if not isinstance(at, str | os.PathLike):
        return None
    folder = Path(at).expanduser()
    return folder if folder.is_dir() and len(list_checkpoints(folder)) > 1 else None


def first_checkpoint(game: Game, start: Loadable, folder: PathLike | None) -> Checkpoint | None:
    source = folder if start is None else start
    return None if source is None else load(game, source, step="first")


def _first_norms(game: Game, first: Checkpoint | None) -> dict[str, float] | None:
    if first is None:
        return None
    sizes = measure_gradients(a_few_batches(game), point_of(game, first.weights)).players
    return {player: size.per_batch for player, size in sizes.items()}


def _examine(examination: Examination, names: Collection[str]) -> Health:
    details: dict[str, Problem] = {}
    unchecked = {}
    for name in names:
        if "blown-up" in details:
            unchecked[name] = "nothing else can be judged in a run that has blown up"
            continue
        try:
            problem = DETECTORS[name](examination)
        except (Unmeasurable, DivergenceError) as reason:
            unchecked[name] = str(reason)
            continue
        if problem is not None:
            details[name] = problem

    players = {name: size._asdict() for name, size in examination.gradients.players.items()}
    at = examination.at
    settings = examination.game.settings() | {"at": at.source, "step": at.step}
    if examination.has("stiffness"):
        rule = examination.rule
        settings |= {"optimizer": rule.name, "estimated": rule.is_estimated}
        for player, stiffness in examination.stiffness.items():
            players[player] |= {"lr": rule.lr[player], "limit_share": stiffness.share}
    samples, real = _kept_samples(examination)
    return Health(
        details=with_likely_cause(details),
        players=players,
        facts=_facts(examination),
        scores=_scores(examination),
        samples=samples,
        real=real,
        unchecked=unchecked,
        is_young=is_young(examination),
        last_good=None,
        settings=settings,
    )


def _facts(examination: Examination) -> dict[str, float]:
    facts: dict[str, float] = {}
    if examination.can_measure("variety"):
        facts |= examination.variety._asdict()
    if examination.can_measure("scores"):
        scores = examination.scores
        facts |= {
            "score_real": scores.real.mean(),
            "score_fake": scores.fake.mean(),
            "auc": scores.auc,
        }
    return facts


def _scores(examination: Examination) -> dict[str, np.ndarray]:
    if not examination.can_measure("scores"):
        return {}
    scores = {"real": examination.scores.real, "generated": examination.scores.fake}
    if examination.has("held_out_scores"):
        scores["held-out"] = examination.held_out_scores
    return scores


def _kept_samples(examination: Examination) -> tuple[np.ndarray | None, np.ndarray | None]:
    if not examination.can_measure("samples"):
        return None, None
    fake, real = examination.samples
    count = max(4, KEPT_VALUES // real[0].numel())
    if real.ndim > 2:
        count = min(count, KEPT_PICTURES)
    return fake[:count].numpy(), real[:count].numpy()


def _with_timeline(found: Health, game: Game, context: Context, last_step: int | None) -> Health:
    """Find each problem's onset by bisection, which assumes that it lasts once it shows."""
    folder = context.folder
    if folder is None or not found.details:
        return found
    steps = [step for step in list_checkpoints(folder) if step <= (last_step or math.inf)]
    if len(steps) < 3:
        return found
    few = a_few_batches(game)
    held_out = context.held_out and a_few_batches(context.held_out)
    context = context._replace(held_out=held_out, excuses_youth=False)

    @functools.lru_cache(maxsize=2)
    def examination_at(step: int) -> Examination:
        return Examination(few, load(game, folder, step=step), context)

    def shows(name: str) -> Callable[[int], bool]:
        def at_step(step: int) -> bool:
            try:
                return DETECTORS[name](examination_at(step)) is not None
            except (NotFiniteWeights, DivergenceError):
                return True
            except Unmeasurable:
                return False

        return at_step

    onsets = {
        name: bisect.bisect_left(steps, True, 1, len(steps) - 1, key=shows(name))
        for name in found.details
    }
    details = {
        name: replace(found.details[name], since=steps[index]) for name, index in onsets.items()
    }
    before = min(onsets.values()) - 1
    return replace(found, details=details, last_good=steps[before] if before else None)
