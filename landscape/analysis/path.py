"""The path-angle: the field's norm, and its angle to the line, between two checkpoints."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch

from landscape.analysis.line import Enough, Line
from landscape.analysis.refine import USUAL_POINTS, excesses, joining_errors, refine
from landscape.analysis.store import Store
from landscape.autodiff.evaluator import point_of
from landscape.autodiff.probe import survey
from landscape.autodiff.stacked import Single, try_stacking
from landscape.errors import LandscapeError, require_count
from landscape.files import PathLike
from landscape.game.game import Game, Layers
from landscape.loading.load import Loadable, load
from landscape.progress import Report, progress_bar
from landscape.results.path import PathAngle
from landscape.results.reading import Reading
from landscape.runtime import stack_width

WORTH_TRACING = 2000  # batch evaluations from which the seconds that tracing takes should pay off


def path_angle(
    game: Game,
    start: Loadable,
    end: Loadable,
    alphas: Sequence[float] | np.ndarray | None = None,
    *,
    layers: Layers = None,
    tolerance: float = 0.03,
    span: tuple[float, float] = (-0.1, 1.1),
    max_points: int = 120,
    stack: int | None = None,
    store: PathLike | None = None,
    progress: bool = True,
) -> PathAngle:
    """cos(end − start, −v) and ‖v‖ along w(α) = (1 − α)·start + α·end.

    The cosine is positive where training pushes towards `end`. A switch of sign near α = 1 shows
    attraction, and a bump shows rotation. A folder as `start` means its first checkpoint.

    Args:
        alphas: Evaluated exactly, on the whole sample. Without them, points are added where the curves bend,
            and each takes as many batches as `tolerance` needs; 0 and 1 always take all.
        layers: Measure the field and the line in these parameters only (see `Game.select`). All weights move.
        tolerance: The error allowed in the cosine, as a share of its range. The norm gets 5/3 of it, relative.
        span, max_points: The range of α, and a limit on the number of chosen points.
        stack: How many α share a launch, if the game can be traced: by default 1, or on a GPU what fits, for long jobs.
        store: A folder that keeps finished points and results. A call with the same weights, sample and
            settings resumes from them.
    """
    if not 0 < tolerance < 1:
        raise LandscapeError(f"`tolerance` must lie between 0 and 1; it is {tolerance}.")
    if not -np.inf < span[0] <= 0 < 1 <= span[1] < np.inf:
        raise LandscapeError(f"`span` must include 0 and 1; it is {span}.")
    require_count("`max_points`", max_points)
    require_count("`stack`", 1 if stack is None else stack)
    given = None if alphas is None else _as_alphas(alphas)
    slots = game.select(layers=layers)
    first, last = load(game, start, step="first"), load(game, end)
    ends = point_of(game, first), point_of(game, last)
    if all(torch.equal(ends[0][slot], ends[1][slot]) for slot in slots):
        raise LandscapeError(
            f"The start ({first.source}) and the end ({last.source}) have the same weights, so there is no path."
        )
    job = {"slots": slots, "alphas": given, "tolerance": tolerance, "span": span, "max_points": max_points}
    kept = Store(store, game, list(ends), job)
    names = {"start": first.source, "end": last.source, "start_step": first.step, "end_step": last.step}
    if (result := kept.get()) is not None:
        return replace(result, settings={**result.settings, **names})
    found = survey(game, ends[1])
    evaluations = len(game.batches) * (len(given) if given else USUAL_POINTS / 4)
    stacking = stack > 1 if stack else game.device.type == "cuda" and evaluations >= WORTH_TRACING
    with ExitStack() as held:
        field = None
        if stacking:
            plain = held.enter_context(found.evaluator(game, fast=False).held())
            if field := try_stacking(plain, slots, ends):
                field.width = stack_width(game.device, field.point_bytes, stack)
            else:
                held.close()
        line = Line(field or Single(held.enter_context(found.evaluator(game).held()), slots), *ends)
        reader = _Reader(line, kept, held.enter_context(progress_bar("path", progress)))
        if given is None:
            readings = refine(reader, (float(span[0]), float(span[1])), tolerance, max_points)
        else:
            readings = reader("exact", given, None, 0)
    chosen = tolerance if given is None else None
    settings = {"layers": layers, "tolerance": chosen, "length": line.length, "stack": line.field.width}
    result = _record(readings, line.players, chosen, game.settings() | names | settings)
    kept.put(result)
    return result


class _Reader:
    """Reads the line, unless the store has the point already, and keeps the progress bar informed."""

    def __init__(self, line: Line, store: Store, report: Report) -> None:
        self.line, self.store, self.report = line, store, report
        self.spent: dict[str, list[int]] = {"rough": [], "exact": [], "fine": []}  # samples of each reading

    def __call__(self, name: str, alphas: list[float], enough: Enough | None, later: int) -> list[Reading]:
        readings = {alpha: self.store.get(f"{name}{alpha!r}") for alpha in alphas}
        missing = [alpha for alpha, reading in readings.items() if reading is None]
        for left, reading in zip(range(len(missing) - 1, -1, -1), self.line.read(missing, enough), strict=True):
            readings[reading.alpha] = reading
            self.store.put(reading, f"{name}{reading.alpha!r}")
            self.spent[name].append(reading.samples)
            whole = self.line.field.evaluator.game.samples
            usual = np.mean(self.spent["fine"] or [min(whole, 2.5 * np.mean(self.spent["rough"] or whole))])
            done = sum(map(sum, self.spent.values()))
            self.report(done, done + left * np.mean(self.spent[name]) + later * usual + 2 * whole * (name == "rough"))
        return [readings[alpha] for alpha in alphas]


def _as_alphas(alphas: object) -> list[float]:
    try:
        values = np.atleast_1d(np.asarray(alphas, dtype=float))
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise LandscapeError(f"`alphas` must be a list of finite numbers; it is {alphas!r}.")
    return values.tolist()


def _record(readings: list[Reading], players: list[str], tolerance: float | None, settings: dict) -> PathAngle:
    def column(name: str) -> np.ndarray:
        return np.array([getattr(reading, name) for reading in readings])

    def by_player(table: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(players, table.T, strict=True))

    norm = column("norm")
    cosine_error, norm_error, resolved = column("cosine_error"), column("norm_error"), True
    if tolerance is not None:
        gaps = joining_errors(readings)
        resolved = bool(excesses(readings, gaps, tolerance).max() <= 1) and not any(gap.jump for gap in gaps)
        beside = np.pad([(gap.cosine, gap.norm) for gap in gaps], ((1, 1), (0, 0)))
        joining = np.maximum(beside[1:], beside[:-1])
        cosine_error, norm_error = np.hypot(cosine_error, joining[:, 0]), np.hypot(norm_error, joining[:, 1] * norm)
    return PathAngle(
        alpha=column("alpha"),
        cosine=column("cosine"),
        norm=norm,
        player_norm=by_player(column("norms")),
        loss=by_player(column("losses")),
        share=by_player(column("push") / np.where(norm > 0, norm, 1)[:, None]),
        samples=column("samples"),
        cosine_error=cosine_error,
        norm_error=norm_error,
        cosine_se=column("cosine_se"),
        norm_se=column("norm_se"),
        noise_floor=column("noise"),
        resolved=resolved,
        settings=settings,
    )
