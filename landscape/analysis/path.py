"""The path-angle: the field's norm, and its angle to the line, between two checkpoints."""

from collections.abc import Sequence

import numpy as np
import torch

from landscape.analysis.line import Line, Reading
from landscape.analysis.refine import excesses, joining_errors, refine
from landscape.derivatives.evaluator import point_of
from landscape.derivatives.survey import survey
from landscape.errors import LandscapeError, require_count
from landscape.games.game import Game, Layers
from landscape.loading.load import Loadable, load
from landscape.progress import progress_bar
from landscape.results.path import PathAngle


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
    """
    if not 0 < tolerance < 1:
        raise LandscapeError(f"`tolerance` must lie between 0 and 1; it is {tolerance}.")
    if not -np.inf < span[0] <= 0 < 1 <= span[1] < np.inf:
        raise LandscapeError(f"`span` must include 0 and 1; it is {span}.")
    require_count("`max_points`", max_points)
    given = None if alphas is None else _as_alphas(alphas)
    slots = game.select(layers=layers)
    first, last = load(game, start, step="first"), load(game, end)
    ends = point_of(game, first), point_of(game, last)
    if all(torch.equal(ends[0][slot], ends[1][slot]) for slot in slots):
        raise LandscapeError(
            f"The start ({first.source}) and the end ({last.source}) have the same weights, so there is no path."
        )
    with survey(game, ends[1]).evaluator(game).held() as evaluator, progress_bar("path", progress) as report:
        line = Line(evaluator, *ends, slots)
        readings: list[Reading] = []
        if given is None:
            readings = refine(line.read, (float(span[0]), float(span[1])), tolerance, max_points, report)
        else:
            for alpha in given:
                readings.append(line.read(alpha))
                report(len(readings), len(given))
    settings = {"start": first.source, "end": last.source, "start_step": first.step, "end_step": last.step}
    settings |= {"layers": layers, "tolerance": tolerance if given is None else None, "length": line.length}  # type: ignore[dict-item]
    return _record(readings, line.players, tolerance if given is None else None, game.settings() | settings)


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
        resolved = bool(excesses(readings, gaps, tolerance).max() <= 1)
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
