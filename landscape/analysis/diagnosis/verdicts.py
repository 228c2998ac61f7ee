"""From numbers to answers. A claim about training needs the field's measured response behind it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from landscape.analysis.diagnosis.curvature import Curvature
from landscape.analysis.finding import CANNOT_TELL, NO, YES, Finding
from landscape.analysis.modes import Modes
from landscape.analysis.path.record import PathAngle
from landscape.analysis.response import Response
from landscape.analysis.spectrum import BEHAVIOURS

SMALL_FIELD = 0.1  # of the median norm along the path
_QUALITIES = {
    "attraction": "a positive real part",
    "rotation": "an imaginary part",
    "repulsion": "a negative real part",
}


class FieldSize(NamedTuple):
    """The norm of the field that training follows, and what it must be compared with."""

    norm: float
    standard_error: float
    noise_floor: float
    rounding: float


class Verdicts(NamedTuple):
    findings: dict[str, Finding]
    responses: dict[str, Response]


def judge(
    size: FieldSize,
    modes: Modes,
    curvatures: Mapping[str, Curvature],
    path: PathAngle | None,
    has_stopped_learning: bool,
) -> Verdicts:
    responses = {}
    for behaviour, (part, sign) in BEHAVIOURS.items():
        mode = modes.strongest(part, sign)
        if mode is not None:
            responses[behaviour] = mode.response
    attraction, rotation, repulsion = (
        _behaviour(name, responses.get(name), modes, path) for name in BEHAVIOURS
    )
    stationary = _stationary(size, path, has_stopped_learning)
    saddles = {player: _saddle(curvature) for player, curvature in curvatures.items()}
    findings = {
        "stationary": stationary,
        "attraction": attraction,
        "rotation": rotation,
        "stable": _stable(stationary, attraction, repulsion, modes, has_stopped_learning),
        "nash": _nash(stationary, saddles, curvatures),
    }
    for player, curvature in curvatures.items():
        findings[f"saddle/{player}"] = saddles[player]
        if curvature.response is not None:
            responses[f"saddle/{player}"] = curvature.response
    return Verdicts(findings, responses)


def _stationary(size: FieldSize, path: PathAngle | None, has_stopped_learning: bool) -> Finding:
    numbers = {"norm": size.norm, "norm_se": size.standard_error, "noise_floor": size.noise_floor}
    text = f"The field's norm is {size.norm:.3g}"
    if size.noise_floor > 0:
        text += f" ± {size.standard_error:.2g}, where noise alone would give {size.noise_floor:.3g}"
    text += "."
    usual = 0.0
    if path is not None:
        usual = float(np.median(np.interp(np.linspace(0, 1, 101), path.alpha, path.norm)))
        numbers["path_median"] = usual
        text += f" Its median on the way here is {usual:.3g}."
    if size.norm <= max(size.rounding, SMALL_FIELD * usual):
        why = " That is because a player gets no gradient, and not a sign of convergence."
        return Finding(YES, text + why if has_stopped_learning else text, numbers)
    if size.norm <= 2 * size.noise_floor:
        return Finding(CANNOT_TELL, f"{text} More samples would settle it.", numbers)
    return Finding(NO, text, numbers)


def _behaviour(
    name: str, response: Response | None, modes: Modes, path: PathAngle | None
) -> Finding:
    quality = _QUALITIES[name]
    if response is None:
        among = f"None of the {len(modes.values)} eigenvalues{'' if modes.complete else ' found'}"
        return Finding(NO if modes.complete else CANNOT_TELL, f"{among} has {quality}.", {})
    if not response.bears_out(*BEHAVIOURS[name]):
        text = f"An eigenvalue has {quality}, but the field does not bear it out: {response}."
        return Finding(CANNOT_TELL, text, response.numbers())
    text = f"An eigenvalue has {quality}: {response}."
    if name == "attraction" and path is not None and path.sign_switch is not None:
        text += f" The path's cosine switches sign at α = {path.sign_switch:.4g}."
    if name == "rotation" and path is not None and path.bump is not None:
        text += f" The path's cosine has a bump of {path.bump.height:.2g}."
    return Finding(YES, text, response.numbers())


def _stable(
    stationary: Finding,
    attraction: Finding,
    repulsion: Finding,
    modes: Modes,
    has_stopped_learning: bool,
) -> Finding:
    least = modes.values.real.min()
    numbers = {"least_real": least, **repulsion.numbers}
    if repulsion.answer == YES:
        text = f"{repulsion.text} That direction repels, and no step size cures it."
        return Finding(NO, text, numbers)
    if stationary.answer == NO:
        return Finding(NO, "Training is still moving, so it is at no fixed point.", numbers)
    if has_stopped_learning or np.all(np.abs(modes.values) <= modes.margins):
        return Finding(NO, "The field is flat here, so nothing would pull training back.", numbers)
    if repulsion.numbers:
        return Finding(CANNOT_TELL, repulsion.text, numbers)
    if not modes.complete:
        text = f"{repulsion.text} The leading eigenvalues can refute stability, and never prove it."
        return Finding(CANNOT_TELL, text, numbers)
    if np.any(modes.values.real <= modes.margins):
        return Finding(
            NO, "The least real part is 0: that mode neither grows nor dies away.", numbers
        )
    text = f"Every eigenvalue has a positive real part; the least is {least:.4g}."
    return Finding(stationary.answer if attraction.answer == YES else CANNOT_TELL, text, numbers)


def _saddle(curvature: Curvature) -> Finding:
    """Whether the player could lower its own loss along a direction of negative curvature."""
    least, most = curvature.density.nodes[[0, -1]]
    numbers = {"least": least, "most": most}
    response = curvature.response
    if response is None:
        text = f"Its curvature runs from {least:.4g} to {most:.4g}."
        if curvature.is_exact:
            return Finding(NO, text, numbers)
        return Finding(CANNOT_TELL, f"{text} More may lie below.", numbers)
    numbers |= response.numbers() | {"least": response.predicted.real}
    if response.bears_out("real", -1):
        return Finding(YES, f"Its loss curves down in one direction: {response}.", numbers)
    text = f"The most negative direction found does not clearly curve down: {response}."
    return Finding(CANNOT_TELL, text, numbers)


def _nash(
    stationary: Finding, saddles: Mapping[str, Finding], curvatures: Mapping[str, Curvature]
) -> Finding:
    numbers = {player: finding.numbers["least"] for player, finding in saddles.items()}
    for player, finding in saddles.items():
        if finding.answer == YES:
            text = (
                f"{player} has a curvature of {numbers[player]:.4g}, so it could do better alone."
            )
            return Finding(NO, text, numbers)
    if stationary.answer == NO:
        return Finding(NO, "The players can still lower their losses.", numbers)
    if all(curvature.is_positive for curvature in curvatures.values()):
        text = f"Every curvature is positive; the least is {min(numbers.values()):.4g}."
        return Finding(stationary.answer, text, numbers)
    is_flat = all(finding.answer == NO for finding in saddles.values())
    reason = (
        "the least is 0, where higher orders decide" if is_flat else "not all of them are known"
    )
    return Finding(CANNOT_TELL, f"No curvature is clearly negative, but {reason}.", numbers)
