"""The first change to try for each problem."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from landscape.analysis.health.examination import Examination
from landscape.analysis.health.record import Problem
from landscape.analysis.health.samples import Reach
from landscape.analysis.update_rule import USUAL_ADAM_MOMENTUM, UpdateRule
from landscape.optim.rules import Scheme

RATE_STEP = 4  # a smaller change of a rate is lost in the difference between two seeds
SAFE_SHARE = 0.5  # of the limit
USUAL_STEP = 0.01  # of the weights' length, for Adam in the zoo's working runs
USUAL_ADAM_RATE = 5e-4  # for a generator; the working runs have 5e-4 to 1e-3
HIGH_MOMENTUM = 0.8
LOPSIDED = 8  # the two rates of a working GAN are rarely further apart than this


class Change(NamedTuple):
    """As the fields of `Problem`."""

    text: str
    remedy: str
    lr: Mapping[str, float] = {}


AUGMENT = Change(
    "Train on more data, or put both real and generated samples through random shifts and flips "
    "before the discriminator sees them, as DiffAugment and ADA do.",
    "augment",
)
R1 = Change(
    "Add an R1 penalty to the discriminator's loss, 0.5·‖∇D(x)‖² on real samples, so that its "
    "scores slope gently towards the data.",
    "r1",
)


def _rates(run: Examination, factors: Mapping[str, float]) -> Change:
    clauses = []
    for player, factor in factors.items():
        if math.isclose(factor, 1):
            continue
        verb = "raise" if factor > 1 else "lower"
        if run.can_measure("rule"):
            rate = run.rule.lr[player]
            clauses.append(f"{verb} the rate of {player} from {rate:.3g} to {rate * factor:.2g}")
        else:
            clauses.append(f"{verb} the rate of {player} {max(factor, 1 / factor):.2g}-fold")
    text = ", and ".join(clauses)
    return Change(f"{text[0].upper()}{text[1:]}.", "rates", factors)


def _rate_ratio(run: Examination) -> float:
    """The generator's rate over the discriminator's, or 1 if that is not known."""
    assert run.game.roles is not None
    if not run.can_measure("rule"):
        return 1.0
    generator, discriminator = (run.rule.lr[player] for player in run.game.roles)
    return generator / discriminator if generator and discriminator else 1.0


def after_blowing_up(players: Iterable[str]) -> Change:
    text = (
        "Train again with every rate at a thirtieth. A Wasserstein critic also needs a gradient "
        "penalty or spectral norm."
    )
    return Change(text, "rates", dict.fromkeys(players, 1 / 30))


def rescale_data(reach: Reach) -> Change:
    bounds = f"[{reach.low:.2g}, {reach.high:.2g}]"
    text = f"Scale the data to {bounds}, or change the generator's last layer."
    return Change(text, "rescale-data")


def restore_gradient(player: str, is_saturated: bool) -> Change:
    if is_saturated:
        text = (
            "Use the non-saturating loss on logits: softplus(−D(fake)) for the generator, with no "
            "sigmoid at the discriminator's end."
        )
        return Change(text, "loss")
    text = (
        f"Look for a term of the loss of {player} that is detached or multiplied by zero. If there "
        "is none, units have died: use leaky ReLUs."
    )
    return Change(text, "dead-units")


def against_collapse(run: Examination) -> Change:
    if run.can_measure("rule") and max(run.rule.momentum.values()) > HIGH_MOMENTUM:
        return damp_rotation(run.rule)
    ratio = _rate_ratio(run)
    if ratio > LOPSIDED:
        return help_the_discriminator(run)
    return help_the_generator(run)


def below_the_limit(run: Examination, shares: Mapping[str, float]) -> Change:
    """Both players slow down, or the one that kept its rate would run away from the other."""
    return _rates(run, dict.fromkeys(run.game.players, SAFE_SHARE / max(shares.values())))


def shorter_adam_steps(run: Examination, length: float) -> Change:
    return _rates(run, dict.fromkeys(run.game.players, USUAL_STEP / length))


def help_the_generator(run: Examination) -> Change:
    assert run.game.roles is not None
    ratio = _rate_ratio(run)
    if ratio < 1 / LOPSIDED:
        return _rates(run, {run.game.roles.generator: 1 / ratio / RATE_STEP})
    return R1


def help_the_discriminator(run: Examination) -> Change:
    assert run.game.roles is not None
    generator, discriminator = run.game.roles
    ratio = _rate_ratio(run)
    if ratio <= 1:
        return _rates(run, {discriminator: RATE_STEP})
    # Either rate may be the wrong one, so both move, to the 4 to 1 of two time-scale training.
    slower = 1 / 2
    if run.rule.is_adaptive:
        slower = min(slower, USUAL_ADAM_RATE / run.rule.lr[generator])
    return _rates(run, {discriminator: RATE_STEP * ratio * slower, generator: slower})


def damp_rotation(rule: UpdateRule) -> Change:
    momentum = max(rule.momentum.values())
    if momentum > USUAL_ADAM_MOMENTUM:
        name = "β₁" if rule.is_adaptive else "the momentum"
        text = f"Lower {name} from {momentum:.3g} to 0, since momentum feeds rotation."
        if rule.is_adaptive:
            return Change(text, "momentum")
        factor = max(1.0, SAFE_SHARE / (1 - momentum))
        text += f" It also lengthened the steps, so multiply every rate by {factor:.2g}."
        return Change(text, "momentum", dict.fromkeys(rule.lr, factor))
    if rule.scheme in (Scheme.SIMULTANEOUS, Scheme.ALTERNATING):
        name = "extra-adam" if rule.is_adaptive else "extragradient"
        return Change(
            f"Train with {name}, which damps rotation; landscape.optim has it.", "extragradient"
        )
    return Change("Halve every rate.", "rates", dict.fromkeys(rule.lr, 0.5))


def with_likely_cause(details: Mapping[str, Problem]) -> dict[str, Problem]:
    """A symptom takes the change of its cause, where one shows beside it."""
    optimiser = ["steps-too-large"]
    if "cycling" in details and details["cycling"].remedy == "momentum":
        optimiser.append("cycling")
    # A generator that outruns its discriminator circles too, so other cycling is the last resort.
    balance = ["discriminator-wins", "weak-discriminator", "cycling"]
    causes = {
        "no-gradient": optimiser,
        "collapse": ["data-range", "memorising", *optimiser, *balance],
    }
    explained = dict(details)
    for symptom, names in causes.items():
        cause = next((details[name] for name in names if name in details), None)
        if symptom in details and cause is not None:
            explained[symptom] = replace(
                details[symptom], change=cause.change, remedy=cause.remedy, lr=cause.lr
            )
    return explained
