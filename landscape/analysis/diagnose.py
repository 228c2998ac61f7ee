"""`diagnose`: every analysis at one checkpoint, and what they say together."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from landscape.analysis import verdicts
from landscape.analysis.attribution import attribute, hessian_density
from landscape.analysis.eigen import is_cheap
from landscape.analysis.modes import SEARCH_PRODUCTS, Modes, leading_modes
from landscape.analysis.path import path_angle
from landscape.analysis.rates import Rate, Stepping, stepping, stored_rule
from landscape.analysis.spread import redrawn
from landscape.analysis.stability import linearise
from landscape.autodiff.field import field, own_batches
from landscape.autodiff.graph import FieldGraph
from landscape.autodiff.jacobian import jacobian
from landscape.files import PathLike
from landscape.game.checkpoint import Checkpoint
from landscape.game.game import Game
from landscape.gans.gan import GAN
from landscape.loading.load import Loadable, load
from landscape.loading.series import list_checkpoints
from landscape.optim.rules import RULES
from landscape.results.diagnosis import Diagnosis, Finding
from landscape.results.stability import Stability
from landscape.sharding import summed

DENSITY_STEPS = 24
LOOK_AHEAD_DROP = 0.1  # at a false fixed point, the field at the look-ahead point is less than this share


def diagnose(
    game: Game,
    at: Loadable = None,
    start: Loadable = None,
    optimizer: str | None = None,
    lr: Rate | None = None,
    *,
    k: int = 10,
    store: PathLike | None = None,
    progress: bool = True,
) -> Diagnosis:
    """Is `at` stationary, does it attract or rotate, is it stable or Nash, and how large may steps be?

    Args:
        start: An early checkpoint. The path from it gives the field a scale. For a folder `at`, its first.
        optimizer, lr: As for `stability`.
        k: How many leading modes to use.
        store: As for `path_angle`.
    """
    end = load(game, at)
    if start is None and isinstance(at, str | os.PathLike) and Path(at).is_dir() and len(list_checkpoints(at)) > 1:
        start = at
    known = bool(optimizer or lr or stored_rule(game, end))
    own = stepping(game, end, optimizer, lr)
    rates = own.step_sizes(game, end) if known else None
    path = None if start is None else path_angle(game, start, end, store=store, progress=progress)
    # Without a path, any line through the point gives its norm with error bars.
    here = path or path_angle(game, game.checkpoint(2 * game.flatten(end).abs() + 1, end), end, [1], progress=False)
    curvatures = {
        name: hessian_density(jacobian(game, end, name), DENSITY_STEPS, 1, f"{name} curvature" * progress)
        for name in game.players
    }
    label, operator = "modes" * progress, jacobian(game, end)
    modes = leading_modes(operator, k, label=label)
    if not modes.complete and not (modes.values.imag > modes.margins).any():
        modes.add(2, "LI", label, None if is_cheap(operator) else SEARCH_PRODUCTS)
    shares = attribute(modes, k, "rotation" * progress)
    scale = _rounding(modes, end)
    stall, ahead = _false_fixed_point(game, end, own, rates, scale)
    # At a false fixed point, what limits the rates is the stationary point that training fails to reach.
    headroom = _headroom(
        leading_modes(jacobian(game, ahead), k) if ahead else modes, own, rates, k, "headroom" * progress
    )
    claims = verdicts.claims(modes.values, modes.margins)
    directions = {name: modes.vectors[index] for name, index in claims.items() if index is not None}
    directions |= {f"curvature/{name}": _embedded(game, name, vector) for name, (_, vector) in curvatures.items()}
    evidence = verdicts.Evidence(
        modes.values, modes.margins, modes.complete, path, {n: c[0] for n, c in curvatures.items()}
    )
    del modes, operator  # their kept graphs make way for those of another sample
    findings = verdicts.judge(evidence, here, scale, _retested(game, end, directions))
    # Adam answers a growing mode by shrinking its steps, so runs live well past its limit, and it is no advice.
    recommended = headroom[own.rule].safer_lr if known and not own.adam else None
    if stall and findings["stationary"].answer != "yes":
        findings["false_fixed_point"] = stall
        recommended = recommended or ({name: rate / 2 for name, rate in own.lr.items()} if ahead else None)
    return Diagnosis(
        findings=findings,
        headroom=headroom,
        optimizer=own.rule if known else None,
        recommended_lr=recommended,
        path=path,
        attribution=shares,
        densities=evidence.densities,
        settings=game.settings() | {"at": end.source, "step": end.step},
    )


def _headroom(raw: Modes, own: Stepping, rates: Tensor | None, k: int, label: str) -> dict[str, Stability]:
    """The rules of the run's family at its rates. The plain rules that are left get one rate for all players."""
    found = {}
    if rates is not None:
        uniform = bool(rates.min() == rates.max())
        modes, rate = (raw, float(rates[0])) if uniform else (leading_modes(raw.operator, k, rates, label), 1.0)
        family = [name for name, rule in RULES.items() if rule.adam == own.adam]
        found = {name: linearise(modes, replace(own, rule=name), rate) for name in family}
    rate = 1 / (np.abs(raw.values).max() or 1)
    plain = [dict.fromkeys(own.lr, value) for value in (rate, 0.0, 1)]
    left = [name for name, rule in RULES.items() if not rule.adam and name not in found]
    return found | {name: linearise(raw, Stepping(name, *plain), rate) for name in left}  # type: ignore[arg-type]


def _embedded(game: Game, player: str, vector: Tensor) -> Tensor:
    return torch.cat(
        [vector if name == player else vector.new_zeros(game.size(game.select(name))) for name in game.players]
    )


def _retested(game: Game, at: Checkpoint, directions: dict[str, Tensor]) -> dict[str, tuple[complex, complex]]:
    """x*·J·x for each direction, with the standard errors of its parts. For an eigenvector that is its eigenvalue.

    A GAN is retested on another draw, where a direction that only fitted the first one's noise shows nothing.
    A game of one batch has no noise to test.
    """
    if len(game.batches) == 1:
        return {}
    game = redrawn(game, 1) if isinstance(game, GAN) else game
    evaluator, slots = jacobian(game, at, check=False).evaluator, game.select()
    table = torch.zeros(len(game.batches), len(directions), 2, dtype=torch.float64, device=game.device)
    with evaluator.held():
        for number, _ in own_batches(game):
            graph = FieldGraph(evaluator, game.batches[number], number, slots)
            for column, x in enumerate(directions.values()):
                parts = [x.real, x.imag] if x.is_complex() and x.imag.any() else [x.real]
                rows = [
                    evaluator.flatten(graph.transposed_product(evaluator.unflatten(p.contiguous(), slots)), slots)
                    for p in parts
                ]
                table[number, column, 0] = sum(row @ part for row, part in zip(rows, parts, strict=True))
                table[number, column, 1] = rows[0] @ parts[-1] - rows[-1] @ parts[0]
    values, weights = summed(table).cpu().numpy(), np.array(game.batch_weights)[:, None, None]
    mean = (weights * values).sum(0)
    error = np.sqrt(((weights * (values - mean)) ** 2).sum(0) * len(values) / (len(values) - 1))
    return {name: (complex(*m), complex(*e)) for name, m, e in zip(directions, mean, error, strict=True)}


def _rounding(modes: Modes, at: Checkpoint) -> float:
    """The norm below which the field is rounding error."""
    game = modes.operator.evaluator.game
    return 100 * np.abs(modes.values).max() * max(1.0, float(game.flatten(at).norm())) * torch.finfo(game.dtype).eps


def _false_fixed_point(
    game: Game, at: Checkpoint, own: Stepping, rates: Tensor | None, rounding: float
) -> tuple[Finding | None, Checkpoint | None]:
    """Extragradient stands still wherever its look-ahead point is stationary. Returns that point if it has."""
    if rates is None or own.rule != "extragradient" or (here := float((v := field(game, at)).norm())) <= rounding:
        return None, None
    ahead = game.checkpoint(game.flatten(at).to(v) - rates * v, at)
    there = float(field(game, ahead).norm())
    numbers = {"norm": here, "look_ahead_norm": there}
    text = f"‖v‖ is {here:.3g} here and {there:.3g} at extragradient's look-ahead point."
    if there > LOOK_AHEAD_DROP * here:
        return Finding("no", text, numbers), None
    text += " Steps this large cancel themselves, so training has stalled. The limits below are that point's."
    return Finding("yes", text, numbers), ahead
