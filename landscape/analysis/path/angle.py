"""`path_angle`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike

from landscape.analysis.cache import Cache
from landscape.analysis.path.estimate import PointEstimate
from landscape.analysis.path.gaps import gaps_between
from landscape.analysis.path.line import IsEnough, Line
from landscape.analysis.path.record import PathAngle
from landscape.analysis.path.refine import USUAL_POINTS, Pass, Refinement, is_resolved
from landscape.autodiff.evaluator import Evaluator
from landscape.autodiff.probe import evaluator_for, probe
from landscape.autodiff.sandbox import Point, point_of
from landscape.autodiff.stacked import SingleField, try_stacking
from landscape.errors import LandscapeError, require_count
from landscape.files import PathLike
from landscape.game.game import Game, Layers
from landscape.game.layout import Layout
from landscape.loading.load import Loadable, load
from landscape.memory import Budget, stack_width
from landscape.progress import Report, progress_bar
from landscape.records import Settings
from landscape.sharding import least_of_all

WORTH_TRACING = 2000  # batch evaluations from which the seconds that tracing takes should pay off
USUAL_SHARE = 0.25  # of the sample, that a chosen point takes


def path_angle(
    game: Game,
    start: Loadable,
    end: Loadable,
    alphas: ArrayLike | None = None,
    *,
    layers: Layers = None,
    tolerance: float = 0.03,
    span: tuple[float, float] = (-0.1, 1.1),
    max_points: int = 120,
    stack: int | None = None,
    store: PathLike | None = None,
    progress: bool = True,
) -> PathAngle:
    """Compute cos(end − start, −v) and ‖v‖ along w(α) = (1 − α)·start + α·end.

    The cosine is positive where training pushes towards `end`. A switch of sign near α = 1 shows
    attraction. A bump is what rotation would make.

    Args:
        game: The game.
        start: Anything that `load` takes. A folder means its first checkpoint.
        end: The same. A folder means its last checkpoint.
        alphas: Evaluate these exactly, on the whole sample. Without them, points are added where
            the curves bend, and each takes as many batches as `tolerance` needs.
        layers: Measure the field and the line in these parameters only (see `Game.select`). All
            the weights still move.
        tolerance: The error allowed in the cosine, as a share of its range. The norm gets 5/3 of
            it, as a relative error.
        span: The range of α.
        max_points: A limit on the number of chosen points.
        stack: How many α share a launch, if the game can be traced. By default it is 1, or for a
            long job on a GPU as many as fit.
        store: A folder that keeps finished points and results. A call with the same game, weights
            and settings resumes from them.
        progress: Show a progress bar.

    Returns:
        Both curves, with their errors, their `bump` and their `sign_switch`.

    Examples:
        >>> game = ls.named_game("saddle")
        >>> path = ls.path_angle(game, np.array([0.8, 0.6]), np.array([0.01, 0.0]))
        >>> round(path.sign_switch, 2)
        1.01
    """
    if not 0 < tolerance < 1:
        raise LandscapeError(f"`tolerance` must lie between 0 and 1; it is {tolerance}.")
    if not -np.inf < span[0] <= 0 < 1 <= span[1] < np.inf:
        raise LandscapeError(f"`span` must include 0 and 1; it is {span}.")
    require_count("`max_points`", max_points)
    if stack is not None:
        require_count("`stack`", stack)
    given = None if alphas is None else _as_alphas(alphas)
    layout = game.layout(layers=layers)
    first, last = load(game, start, step="first"), load(game, end)
    origin, target = point_of(game, first.weights), point_of(game, last.weights)
    if all(torch.equal(origin[slot], target[slot]) for slot in layout):
        raise LandscapeError(
            f"The start ({first.source}) and the end ({last.source}) have the same weights, so "
            "there is no path."
        )

    job = {"path": [list(layout), given, tolerance, span, max_points]}
    kept = Cache(store, game, [origin, target], job)
    result = kept.get(PathAngle)
    if result is None:
        evaluations = len(game.batches) * (len(given) if given else USUAL_POINTS * USUAL_SHARE)
        is_long_gpu_job = game.device.type == "cuda" and evaluations >= WORTH_TRACING
        width = stack or (None if is_long_gpu_job else 1)
        with (
            _field_along(game, layout, origin, target, width) as field,
            progress_bar("path", progress) as report,
        ):
            line = Line(field, origin, target)
            estimator = _Estimator(line, kept, report)
            if given is None:
                whole_span = (float(span[0]), float(span[1]))
                points = Refinement(estimator, tolerance).run(whole_span, max_points)
            else:
                exact = {point.alpha: point for point in estimator(Pass.EXACT, given, None, 0)}
                points = [exact[alpha] for alpha in given]
        used_tolerance = tolerance if given is None else None
        settings = game.settings() | {
            "layers": layers,
            "tolerance": used_tolerance,
            "length": line.length,
            "stack": field.width,
            "route": field.evaluator.route.name,
        }
        result = _record(points, layout.players, used_tolerance, settings)
        kept.put(result)
    names = {
        "start": first.source,
        "end": last.source,
        "start_step": first.step,
        "end_step": last.step,
    }
    return replace(result, settings={**result.settings, **names})


@contextmanager
def _field_along(
    game: Game, layout: Layout, start: Point, end: Point, width: int | None
) -> Iterator[SingleField]:
    """The field for `width` points at a time, or with None for as many as fit, if it stacks."""
    if width != 1:
        with Evaluator(game, others=probe(game, end).others).opened() as evaluator:
            stacked = try_stacking(evaluator, layout, start, end)
            if stacked is not None:
                room = Budget.on(game.device).graphs
                stacked.width = least_of_all(width or stack_width(room, stacked.bytes_per_point))
                yield stacked
                return
    with evaluator_for(game, end).opened() as evaluator:
        yield SingleField(evaluator, layout)


class _Estimator:
    """Estimates points on a line, unless the cache has them, and reports its progress."""

    def __init__(self, line: Line, cache: Cache, report: Report) -> None:
        self.line = line
        self.cache = cache
        self.report = report
        self.samples_taken: dict[Pass, list[int]] = {name: [] for name in Pass}

    def __call__(
        self, name: Pass, alphas: Sequence[float], is_enough: IsEnough | None, later: int
    ) -> Iterator[PointEstimate]:
        missing = []
        for alpha in alphas:
            stored = self.cache.get(PointEstimate, f"{name}{alpha!r}")
            if stored is None:
                missing.append(alpha)
            else:
                yield stored
        for done, point in enumerate(self.line.estimate(missing, is_enough), start=1):
            self.cache.put(point, f"{name}{point.alpha!r}")
            self.samples_taken[name].append(point.samples)
            self._report(name, len(missing) - done, later)
            yield point

    def _report(self, name: Pass, left_in_pass: int, later: int) -> None:
        whole = self.line.game.samples
        taken = self.samples_taken
        for_each_later = np.mean(taken[Pass.FINE] or [round(USUAL_SHARE * whole)])
        left = left_in_pass * np.mean(taken[name]) + later * for_each_later
        if name is Pass.ROUGH:
            left += 2 * whole  # the two ends
        done = sum(sum(counts) for counts in taken.values())
        self.report(done, done + float(left))


def _as_alphas(alphas: ArrayLike) -> list[float]:
    problem = LandscapeError(f"`alphas` must be a list of finite numbers; it is {alphas!r}.")
    try:
        values = np.atleast_1d(np.asarray(alphas, dtype=float))
    except (TypeError, ValueError):
        raise problem from None
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise problem
    return values.tolist()


def _record(
    points: list[PointEstimate], players: list[str], tolerance: float | None, settings: Settings
) -> PathAngle:
    def column(name: str) -> np.ndarray:
        return np.array([getattr(point, name) for point in points])

    def by_player(table: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(players, table.T, strict=True))

    def worse_of_two_sides(errors: list[float]) -> np.ndarray:
        return np.maximum([0, *errors], [*errors, 0])

    norm, cosine_error, norm_error = column("norm"), column("cosine_error"), column("norm_error")
    resolved = True
    if tolerance is not None:
        gaps = gaps_between(points)
        resolved = is_resolved(points, gaps, tolerance)
        cosine_error = np.hypot(cosine_error, worse_of_two_sides([gap.cosine for gap in gaps]))
        norm_error = np.hypot(norm_error, norm * worse_of_two_sides([gap.norm for gap in gaps]))
    return PathAngle(
        alpha=column("alpha"),
        cosine=column("cosine"),
        norm=norm,
        player_norm=by_player(column("norms")),
        loss=by_player(column("losses")),
        share=by_player(column("shares")),
        samples=column("samples"),
        cosine_error=cosine_error,
        norm_error=norm_error,
        cosine_se=column("cosine_se"),
        norm_se=column("norm_se"),
        noise_floor=column("noise"),
        resolved=resolved,
        settings=settings,
    )
