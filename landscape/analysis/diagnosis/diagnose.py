"""`diagnose`."""

from collections.abc import Callable

import numpy as np
import torch

from landscape.analysis.attribution import attribute
from landscape.analysis.diagnosis.curvature import player_curvature
from landscape.analysis.diagnosis.record import Diagnosis
from landscape.analysis.diagnosis.verdicts import FieldSize, judge
from landscape.analysis.finding import NO, YES, Finding
from landscape.analysis.health.check import first_checkpoint, health, series_of
from landscape.analysis.health.record import Health
from landscape.analysis.linearisation import Linearisation
from landscape.analysis.modes import leading_modes
from landscape.analysis.path.angle import path_angle
from landscape.analysis.path.line import Line
from landscape.analysis.portrait import add_rotating, portrait_of_modes
from landscape.analysis.reduction import Reduction
from landscape.analysis.stability import Stability, add_most_repelling, linearise
from landscape.analysis.update_rule import Rate, UpdateRule, known_rule, with_scheme
from landscape.autodiff.field import field
from landscape.autodiff.probe import evaluator_for
from landscape.autodiff.sandbox import point_of
from landscape.autodiff.stacked import SingleField
from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.linalg.eigenpairs import length, rounding_error
from landscape.loading.load import Loadable, load
from landscape.optim.rules import RULES

LOOK_AHEAD_DROP = 0.1  # at a false fixed point, the field ahead is under this share of that here
LIMITING_MODES = 5  # a limit is nearly always set by one of the first few


def diagnose(
    game: Game,
    at: Loadable = None,
    start: Loadable = None,
    optimizer: str | None = None,
    lr: Rate | None = None,
    *,
    held_out: object = None,
    folder: PathLike | None = None,
    k: int = 10,
    kinks: bool = True,
    check: bool = True,
    store: PathLike | None = None,
    progress: bool = True,
    on_health: Callable[[Health], None] | None = None,
) -> Diagnosis:
    """Say whether a run is healthy, and what the landscape around its checkpoint is like.

    The landscape's questions are whether the point is stationary, attracts, rotates, is stable or
    is a Nash equilibrium, and how large steps may be. An answer about training is given only if the
    field's measured response on new data bears it out.

    Args:
        game: The game.
        at: Anything that `load` takes. None is the modules' present weights.
        start: An early checkpoint, which gives the field a scale. For a folder `at`, its first.
        optimizer: As for `stability`.
        lr: As for `stability`.
        held_out: As for `health`.
        folder: As for `health`.
        k: How many leading modes to use.
        kinks: Count the curvature of rectifiers and other kinks, as training feels it.
        check: As for `jacobian`.
        store: As for `path_angle`.
        progress: Show progress bars.
        on_health: Called with the health as soon as it is known, which is long before the rest.

    Returns:
        The `health`, and the `answers` with their `findings`.

    Examples:
        >>> found = ls.diagnose(ls.named_game("example-1"), np.array([1.0, 1.0, 0.0]))
        >>> found.answers["stable"], found.answers["nash"]
        ('yes', 'no')
    """
    end = load(game, at)
    folder = folder or series_of(at)
    first = first_checkpoint(game, start, folder)
    found_health = health(game, end, first, held_out, optimizer=optimizer, lr=lr, folder=folder)
    if on_health is not None:
        on_health(found_health)

    rule, why_no_rule = known_rule(game, end, optimizer, lr)
    path = None
    if first is not None and not torch.equal(game.flatten(first), game.flatten(end)):
        path = path_angle(game, first, end, store=store, progress=progress)
    point = point_of(game, end.weights)

    def linearised(player: str | None) -> Linearisation:
        layout = game.layout(player)
        scaling = rule.field_scaling(layout) if rule else None
        return Linearisation(
            game, point, layout, kinks=kinks, scaling=scaling, check=check, short_search=True
        )

    curvatures = {player: player_curvature(linearised(player), progress) for player in game.players}
    linearisation = linearised(None)
    modes = leading_modes(linearisation, k, progress, use_right_vectors=True)
    add_most_repelling(modes)
    add_rotating(modes)
    size = _field_size(linearisation, end)
    shares = attribute(modes, k)
    findings, responses = judge(
        size, modes, curvatures, path, "no-gradient" in found_health.problems
    )

    stall, ahead = _false_fixed_point(game, end, rule, size)
    limiting_modes = modes
    if ahead is not None:
        # What limits the rates is the stationary point that training cannot reach.
        there = Linearisation(game, point_of(game, ahead.weights), kinks=kinks, check=check)
        limiting_modes = leading_modes(there, k, progress)
    headroom = _headroom(Reduction(limiting_modes), rule, progress)
    # Adam answers a growing mode by shrinking its steps, so its limit is no advice.
    recommended = headroom[rule.name].safer_lr if rule and not rule.is_adaptive else None
    if rule and stall and findings["stationary"].answer != YES:
        findings["false_fixed_point"] = stall
        if ahead is not None and recommended is None:
            recommended = {player: rate / 2 for player, rate in rule.lr.items()}
    linearisation.jacobian.release()
    has_plane = len(modes.values) > 1 and bool(modes.values.any())
    return Diagnosis(
        findings=findings,
        headroom=headroom,
        optimizer=rule.name if rule else None,
        recommended_lr=recommended,
        path=path,
        attribution=shares,
        densities={player: curvature.density for player, curvature in curvatures.items()},
        settings=linearisation.settings() | {"at": end.source, "step": end.step},
        health=found_health,
        portrait=portrait_of_modes(modes, end, None, progress) if has_plane else None,
        responses=responses,
        notes=(why_no_rule,) if why_no_rule else (),
    )


def _field_size(linearisation: Linearisation, at: Checkpoint) -> FieldSize:
    game, point, layout = linearisation.game, linearisation.point, linearisation.layout
    with evaluator_for(game, point).opened() as evaluator:
        (here,) = Line(SingleField(evaluator, layout), point, point).estimate([0.0])
    weights = layout.flatten(point)
    norm = here.norm
    if linearisation.scaling is not None:
        signs, _, decays = linearisation.scaling
        assert decays is not None
        norm = length(signs * field(game, at) + decays * weights)
    # The field cannot be brought nearer to zero than rounding the weights would move it.
    generator = torch.Generator().manual_seed(linearisation.seed())
    nudge = torch.randn(layout.size, generator=generator).to(weights)
    nudge *= rounding_error(game.dtype) * weights.abs().clamp(min=layout.size**-0.5)
    rounding = length(linearisation.operator.multiply(nudge[None]))
    return FieldSize(norm, here.norm_se, here.noise, rounding)


def _headroom(raw: Reduction, rule: UpdateRule | None, progress: bool) -> dict[str, Stability]:
    """The rules of the run's family at its rates. The other plain rules get one rate for all."""
    linearisation = raw.modes.linearisation
    headroom = {}
    if rule is not None:
        reduction, factor = raw, 1.0
        sizes = rule.step_sizes(linearisation.layout)
        if 0 < sizes.min() == sizes.max() and not rule.changes_the_field:
            factor = float(sizes[0])
        else:
            scaled = linearisation.rescaled(rule.step_scaling(linearisation.layout))
            reduction = Reduction(leading_modes(scaled, LIMITING_MODES, progress))
        for name, (_, adam) in RULES.items():
            if adam != rule.is_adaptive:
                continue
            relative = with_scheme(rule, name)
            # A plain rule without the run's momentum takes steps that are this much shorter.
            gains = {update.gain for update in rule.updates.values()}
            shorter = 1.0 if adam or name == rule.name else 1 / max(gains)
            if shorter == 1 or len(gains) == 1:
                headroom[name] = linearise(reduction, relative, factor * shorter)
    rate = 1 / (np.abs(raw.modes.values).max() or 1)
    for name, (_, adam) in RULES.items():
        if not adam and name not in headroom:
            headroom[name] = linearise(raw, UpdateRule.plain(linearisation.game, name, rate), rate)
    return headroom


def _false_fixed_point(
    game: Game, at: Checkpoint, rule: UpdateRule | None, size: FieldSize
) -> tuple[Finding | None, Checkpoint | None]:
    """Extragradient stands still wherever its look-ahead point is stationary.

    Returns the finding, and that point if training has stalled so.
    """
    if rule is None or rule.name != "extragradient" or size.norm <= size.rounding:
        return None, None
    step = rule.step_sizes(game.layout()) * field(game, at)
    ahead = game.checkpoint(game.flatten(at) - step.cpu(), at)
    norm_ahead = length(field(game, ahead))
    numbers = {"norm": size.norm, "look_ahead_norm": norm_ahead}
    text = f"‖v‖ is {size.norm:.3g} here and {norm_ahead:.3g} at extragradient's look-ahead point."
    if norm_ahead > LOOK_AHEAD_DROP * size.norm:
        return Finding(NO, text, numbers), None
    text += (
        " Steps this large cancel themselves, so training has stalled. The limits are that point's."
    )
    return Finding(YES, text, numbers), ahead
