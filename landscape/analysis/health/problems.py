"""When each problem is named, and on what evidence.

The thresholds were set on the tuning runs of the zoo in benchmarks/zoo.py. Each comment gives the
range of its working runs, and then that of the runs with the fault.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from landscape.analysis.health import advice
from landscape.analysis.health.examination import Examination, Unmeasurable
from landscape.analysis.health.record import Problem
from landscape.analysis.health.scores import OWN_STEPS
from landscape.errors import NotFiniteWeights
from landscape.game.game import Game

YOUNG_UPDATES = 300  # young runs of 100 updates have poor samples, which working ones of 1,500 lack
YOUNG_MOVE = 0.35  # of the first weights' length: 0.33 to 0.6 when young; over 0.5 when grown
HUGE_GROWTH = 1e3  # of a gradient since the start: up to 120; infinite
HUGE_SCORE = 1e4  # up to 30; infinite
HUGE_VALUES = 30  # times the data's largest: up to 2; infinite
OUT_OF_REACH = 0.01  # of the data's values: none; over 0.8
VANISHED = 1e-3  # of a gradient's first norm: over 0.09; under 3e-4
TINY_GRADIENT = 1e-8  # for each weight. It is Adam's ε, below which Adam stops making up for it.
MEMORISED = 0.8  # AUC of training against held-out data: 0.47 to 0.55; 1.0
LEAST_SPREAD = 0.35  # 0.98 to 1.04; under 0.4
LEAST_COVERAGE = 0.6  # 0.80 to 0.96; under 0.5
WIDE_GAP = 12  # in log-odds: under 1; over 20
SEPARATED = 0.995  # AUC of real against generated samples: 0.52 to 0.79; 1.0
FAR_PAST_LIMIT = 5  # Adam's rate over its limit: up to 1.0, where it holds itself
PAST_THE_EDGE = 1.25  # the same for plain steps on a GAN, which can hover at 1 (Cohen et al., 2021)
LONG_STEP = 0.15  # one step over the first weights' length: up to 0.05; 0.4
ROTATING_SHARE = 0.3  # of the next step. It is 1 in a bilinear game.
# Working runs on mixtures swing by up to 0.05, and cycling ones by over 0.18. Working runs on
# images swing as much, but they cover 0.92 or more.
WIDE_SWING = 0.12
GOOD_COVERAGE = 0.9
WEAK_AUC = 0.7  # a working run can have 0.52 too, but not with poor samples; 0 to 0.66
WEAK_ERRORS = 0.5  # the share of wrongly ranked pairs that is left after its own steps; up to 0.45


def _problem(name: str, evidence: str, numbers: dict[str, float], change: advice.Change) -> Problem:
    return Problem(name, evidence, numbers, change.text, change.remedy, change.lr)


def is_young(run: Examination) -> bool:
    """Whether training has hardly begun, and both players have begun it."""
    moves = run.distances_moved
    if moves and min(moves) < max(moves) / advice.LOPSIDED**2:
        return False
    if run.updates is not None:
        return run.updates < YOUNG_UPDATES
    return run.at.step == 0 or max(moves, default=math.inf) < YOUNG_MOVE


def _has_poor_samples(run: Examination) -> bool:
    if not run.can_measure("variety"):
        return False
    return run.variety.spread < LEAST_SPREAD or run.variety.coverage < LEAST_COVERAGE


def _is_excused(run: Examination) -> bool:
    return run.context.excuses_youth and is_young(run)


def lost_weights(game: Game, error: NotFiniteWeights) -> Problem:
    return _problem(
        "blown-up", f"{error.tensor} is NaN or infinite.", {}, advice.after_blowing_up(game.players)
    )


def blown_up(run: Examination) -> Problem | None:
    def found(evidence: str, **numbers: float) -> Problem:
        return _problem("blown-up", evidence, numbers, advice.after_blowing_up(run.game.players))

    first_norms = run.context.first_norms or {}
    for player, size in run.gradients.players.items():
        if not math.isfinite(size.per_batch) or math.isinf(size.loss):
            return found(f"The loss or the gradient of {player} is NaN or infinite.")
        growth = size.per_batch / (max(first_norms.values(), default=0) or math.inf)
        if growth > HUGE_GROWTH:
            return found(
                f"The gradient of {player} has norm {size.per_batch:.3g}, which is {growth:.3g} "
                "times the largest at the start.",
                norm=size.per_batch,
                growth=growth,
            )
    if run.can_measure("scores"):
        largest = float(np.abs(np.append(run.scores.real, run.scores.fake)).max())
        if not largest < HUGE_SCORE:
            return found(f"The discriminator's scores reach {largest:.3g}.", score=largest)
    if run.can_measure("samples"):
        fake, real = (float(samples.abs().max()) for samples in run.samples)
        if not fake < HUGE_VALUES * max(real, 1):
            return found(
                f"Generated values reach {fake:.3g}, and the data's {real:.3g}.", value=fake
            )
    return None


def data_range(run: Examination) -> Problem | None:
    reach = run.reach
    if reach.beyond < OUT_OF_REACH:
        return None
    low, high = (float(extreme) for extreme in run.samples.real.aminmax())
    evidence = (
        f"The generator's values stay within [{reach.low:.3g}, {reach.high:.3g}] whatever its "
        f"weights, and {reach.beyond:.0%} of the data's, which span [{low:.3g}, {high:.3g}], lie "
        "outside."
    )
    return _problem("data-range", evidence, reach._asdict(), advice.rescale_data(reach))


def no_gradient(run: Examination) -> Problem | None:
    roles = run.game.roles
    for player, size in run.gradients.players.items():
        first = (run.context.first_norms or {}).get(player)
        floor = max(
            VANISHED * (first or 0), TINY_GRADIENT * math.sqrt(run.game.layout(player).size)
        )
        has_won = roles and player == roles.discriminator and _is_wide_apart(run)
        # At a minimum the gradient is small too, but it comes back as soon as the weights move.
        if (
            size.per_batch > floor
            or has_won
            or run.gradients_nearby.players[player].per_batch > floor
        ):
            continue
        before = f", where it was {first:.3g} at the start" if first else ""
        evidence = (
            f"The gradient of {player} has norm {size.per_batch:.3g}{before}, and it is as small "
            "at the weights nearby."
        )
        numbers = {"norm": size.per_batch, "first_norm": first or math.nan}
        is_saturated = bool(roles) and _is_wide_apart(run) and run.scores.logistic
        return _problem(
            "no-gradient", evidence, numbers, advice.restore_gradient(player, is_saturated)
        )
    return None


def memorising(run: Examination) -> Problem | None:
    auc = run.held_out_auc
    counts = len(run.scores.real), len(run.held_out_scores)
    spread_by_chance = math.sqrt((sum(counts) + 1) / (12 * math.prod(counts)))  # Mann and Whitney
    if not auc > max(MEMORISED, 0.5 + 3 * spread_by_chance):
        return None
    evidence = (
        f"The discriminator scores a training sample above a held-out one in {auc:.0%} of pairs, "
        "where one that generalises does so in half."
    )
    return _problem("memorising", evidence, {"auc": auc}, advice.AUGMENT)


def collapse(run: Examination) -> Problem | None:
    spread, coverage = run.variety
    if math.isnan(spread):
        raise Unmeasurable("the data has too few samples that differ")
    if not _has_poor_samples(run) or _is_excused(run):
        return None
    covered = "" if math.isnan(coverage) else f", and cover {coverage:.0%} of it"
    evidence = f"The samples vary {spread:.2f} times as much as the data{covered}."
    return _problem("collapse", evidence, run.variety._asdict(), advice.against_collapse(run))


def steps_too_large(run: Examination) -> Problem | None:
    found = _overshooting(run)
    first = run.context.first
    if found or first is None or no_gradient(run) is None:
        return found
    # Steps that kill the units leave a flat landscape, in which no rate is too large.
    start = Examination(run.game, first, run.context._replace(excuses_youth=True))
    found = _overshooting(start) if start.can_measure("rule") else None
    return found and replace(found, evidence=f"This shows at the run's start. {found.evidence}")


def _overshooting(run: Examination) -> Problem | None:
    stiffness = run.stiffness
    if run.rule.is_adaptive:
        # Adam flattens its stiffest mode to fit its rate, so the length of its steps tells more.
        lengths = {p: length for p, length in run.step_lengths.items() if length > LONG_STEP}
        if lengths:
            player = max(lengths, key=lambda player: lengths[player])
            evidence = (
                f"At its rate of {run.rule.lr[player]:.3g}, one step moves the weights of {player} "
                f"by {lengths[player]:.0%} of their size."
            )
            change = advice.shorter_adam_steps(run, max(lengths.values()))
            return _problem("steps-too-large", evidence, {"step": lengths[player]}, change)
        if _is_excused(run):  # its second moments are still catching up
            return None

    allowed = PAST_THE_EDGE if run.game.roles else 1.0
    if run.rule.is_adaptive:
        allowed = FAR_PAST_LIMIT
    shares = {
        player: one.share
        for player, one in stiffness.items()
        if one.share > allowed and one.response.bears_out("real", 1)
    }
    if not shares:
        return None
    player = max(shares, key=lambda player: shares[player])
    response, limit = stiffness[player]
    evidence = (
        f"The rate of {player}, {run.rule.lr[player]:.3g}, is {shares[player]:.3g} times what its "
        f"stiffest mode can take. That mode times the step sizes is {response}, and the "
        f"optimiser's limit is {limit:.3g}."
    )
    numbers = {"share": shares[player], "limit": limit, **response.numbers()}
    return _problem("steps-too-large", evidence, numbers, advice.below_the_limit(run, shares))


def _is_wide_apart(run: Examination) -> bool:
    """A working DCGAN can separate every pair, so that alone is no sign."""
    if not run.can_measure("scores"):
        return False
    if run.scores.logistic and run.scores.gap > WIDE_GAP:
        return True
    return run.scores.auc > SEPARATED and _has_poor_samples(run)


def discriminator_wins(run: Examination) -> Problem | None:
    scores = run.scores
    if not _is_wide_apart(run) or _is_excused(run):
        return None
    evidence = (
        f"The discriminator scores real samples {scores.real.mean():.3g} and generated ones "
        f"{scores.fake.mean():.3g}, and ranks the real one higher in {scores.auc:.1%} of pairs."
    )
    numbers = {"gap": scores.gap, "auc": scores.auc}
    return _problem("discriminator-wins", evidence, numbers, advice.help_the_generator(run))


def cycling(run: Examination) -> Problem | None:
    return _amplified_rotation(run) or _swinging_samples(run)


def _swinging_samples(run: Examination) -> Problem | None:
    """High momentum drives a wide orbit, on most of which the field nearby hardly turns."""
    momentum = max(run.rule.momentum.values())
    if momentum <= advice.HIGH_MOMENTUM or not run.can_measure("swing") or _is_excused(run):
        return None
    if run.swing < WIDE_SWING or run.variety.coverage > GOOD_COVERAGE:
        return None
    evidence = (
        f"From one checkpoint to the next, {run.swing:.0%} of the samples move to another region "
        f"without covering more of the data, under a momentum of {momentum:.3g}."
    )
    numbers = {"swing": run.swing, "momentum": momentum}
    return _problem("cycling", evidence, numbers, advice.damp_rotation(run.rule))


def _amplified_rotation(run: Examination) -> Problem | None:
    rotation = run.rotation
    if rotation is None or rotation.share < ROTATING_SHARE or rotation.growth <= 1 + 1e-6:
        return None
    response = rotation.response
    if not (response.bears_out("imag", 1) and response.measured.imag > abs(response.measured.real)):
        return None
    evidence = (
        f"{rotation.share:.0%} of the next step lies in a mode that turns, and {run.rule.name} "
        f"multiplies that mode by {rotation.growth:.4g} in each iteration. The mode times the step "
        f"sizes is {response}."
    )
    numbers = {"share": rotation.share, "growth": rotation.growth, **response.numbers()}
    return _problem("cycling", evidence, numbers, advice.damp_rotation(run.rule))


def weak_discriminator(run: Examination) -> Problem | None:
    before = run.scores.auc
    if not (before < WEAK_AUC and _has_poor_samples(run)) or _is_excused(run):
        return None
    after = run.auc_after_own_steps
    if not 1 - after < WEAK_ERRORS * (1 - max(before, 0.5)):
        return None
    evidence = (
        f"The discriminator ranks a real sample above a generated one in {before:.0%} of pairs, "
        f"and after {OWN_STEPS} steps of its own it would do so in {after:.0%}."
    )
    numbers = {"auc": before, "auc_after": after}
    return _problem("weak-discriminator", evidence, numbers, advice.help_the_discriminator(run))


DETECTORS: dict[str, Callable[[Examination], Problem | None]] = {
    "blown-up": blown_up,
    "data-range": data_range,
    "no-gradient": no_gradient,
    "memorising": memorising,
    "collapse": collapse,
    "steps-too-large": steps_too_large,
    "discriminator-wins": discriminator_wins,
    "cycling": cycling,
    "weak-discriminator": weak_discriminator,
}
