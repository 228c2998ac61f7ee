"""From numbers to answers: "yes", "no" or "cannot tell", each with its reason."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from landscape.results.attribution import Density
from landscape.results.diagnosis import CANNOT_TELL, Finding
from landscape.results.path import PathAngle
from landscape.results.spectrum import format_eigenvalue

SMALL_FIELD = 0.1  # of the median norm along the path

Retests = Mapping[str, tuple[complex, complex]]  # a value on another draw, and the standard errors of its parts


class Evidence(NamedTuple):
    values: np.ndarray
    margins: np.ndarray
    complete: bool
    path: PathAngle | None
    densities: dict[str, Density]


def claims(values: np.ndarray, margins: np.ndarray) -> dict[str, int | None]:
    """The index of the mode that shows each behaviour most strongly, if any does beyond its margin."""
    strengths = {"attraction": values.real, "rotation": values.imag, "repulsion": -values.real}
    return {
        name: int(np.where(strength > margins, strength, -1).argmax()) if (strength > margins).any() else None
        for name, strength in strengths.items()
    }


def judge(evidence: Evidence, here: PathAngle, rounding: float, retests: Retests) -> dict[str, Finding]:
    shown = claims(evidence.values, evidence.margins)
    findings = {"stationary": _stationary(here, evidence.path, rounding)}
    findings |= {name: _behaviour(name, index, evidence, retests) for name, index in shown.items()}
    findings["stable"] = _stable(findings["stationary"], findings.pop("repulsion"), evidence)
    saddles = {name: _saddle(density, retests) for name, density in evidence.densities.items()}
    findings["nash"] = _nash(findings["stationary"], saddles, evidence)
    return findings | {f"saddle/{name}": finding for name, finding in saddles.items()}


def _stationary(here: PathAngle, path: PathAngle | None, rounding: float) -> Finding:
    index = here.alpha.tolist().index(1)
    norm, error, floor = (float(column[index]) for column in (here.norm, here.norm_se, here.noise_floor))
    numbers = {"norm": norm, "norm_se": error, "noise_floor": floor}
    text = f"‖v‖ = {norm:.3g}" + (f" ± {error:.2g}, with a noise floor of {floor:.3g}" if floor > 0 else "")
    usual = 0.0
    if path is not None:
        usual = numbers["path_median"] = float(np.median(np.interp(np.linspace(0, 1, 101), path.alpha, path.norm)))
        text += f"; its median along the path is {usual:.3g}"
    if norm <= max(rounding, SMALL_FIELD * usual):
        return Finding("yes", f"{text}.", numbers)
    if norm <= 2 * floor:
        return Finding(CANNOT_TELL, f"{text}. That is within the noise; more samples would settle it.", numbers)
    return Finding("no", f"{text}.", numbers)


def _retest(retests: Retests, name: str, part: str, sign: int) -> tuple[bool, str]:
    """Whether a part of a value kept its sign beyond two standard errors, and that in words."""
    if name not in retests:
        return True, ""
    value, error = (getattr(number, part) for number in retests[name])
    held = sign * value > 2 * error
    return held, f" Retested across batches it is {value:.3g} ± {error:.2g}" + (
        "." if held else ", which noise could give."
    )


def _behaviour(name: str, index: int | None, evidence: Evidence, retests: Retests) -> Finding:
    quality, part, sign = {
        "attraction": ("a positive real part", "real", 1),
        "rotation": ("an imaginary part", "imag", 1),
        "repulsion": ("a negative real part", "real", -1),
    }[name]
    seen = ""
    if evidence.path and name == "attraction" and (switch := evidence.path.sign_switch) is not None:
        seen = f" The path's cosine switches sign at α = {switch:.4g}."
    if evidence.path and name == "rotation" and (bump := evidence.path.bump):
        seen = f" The path's cosine has a bump of {bump.height:.2g}."
    if index is None:
        among = f"None of the {len(evidence.values)} eigenvalues" + ("" if evidence.complete else " found")
        return Finding("no" if evidence.complete else CANNOT_TELL, f"{among} has {quality}.{seen}", {})
    value = evidence.values[index]
    held, retest = _retest(retests, name, part, sign)
    text = f"The eigenvalue {format_eigenvalue(value)} has {quality}.{retest}{seen}"
    return Finding("yes" if held else CANNOT_TELL, text, {"real": value.real, "imag": abs(value.imag)})


def _stable(stationary: Finding, repulsion: Finding, evidence: Evidence) -> Finding:
    least = evidence.values.real.min()
    numbers = {"least_real": least}
    if repulsion.answer == "yes":
        return Finding("no", f"{repulsion.text} That direction repels, and no step size cures it.", numbers)
    if stationary.answer == "no":
        return Finding("no", f"The point is not stationary. {repulsion.text}", numbers)
    if repulsion.numbers:
        return Finding(CANNOT_TELL, repulsion.text, numbers)
    if not evidence.complete:
        return Finding(
            CANNOT_TELL, f"{repulsion.text} That is consistent with stability, and cannot prove it.", numbers
        )
    if (evidence.values.real <= evidence.margins).any():
        return Finding("no", "The least real part is 0: that mode neither grows nor dies away.", numbers)
    return Finding(stationary.answer, f"Every eigenvalue has a positive real part; the least is {least:.4g}.", numbers)


def _saddle(density: Density, retests: Retests) -> Finding:
    """Whether the player could lower its own loss along a direction of negative curvature."""
    least, most = density.nodes[0], density.nodes[-1]
    numbers, text = {"least": least, "most": most}, f"Its curvature runs from {least:.4g} to {most:.4g}."
    if least < -density.margin:
        held, retest = _retest(retests, f"curvature/{density.player}", "real", -1)
        return Finding("yes" if held else CANNOT_TELL, text + retest.replace(" it ", " the least "), numbers)
    return (
        Finding("no", text, numbers) if density.exact else Finding(CANNOT_TELL, f"{text} More may lie below.", numbers)
    )


def _nash(stationary: Finding, saddles: Mapping[str, Finding], evidence: Evidence) -> Finding:
    numbers = {name: finding.numbers["least"] for name, finding in saddles.items()}
    if names := [name for name, finding in saddles.items() if finding.answer == "yes"]:
        return Finding(
            "no", f"{names[0]} has a curvature of {numbers[names[0]]:.4g}, so it could do better alone.", numbers
        )
    if stationary.answer == "no":
        return Finding("no", "The point is not stationary.", numbers)
    if all(d.exact and d.nodes[0] > d.margin for d in evidence.densities.values()):
        return Finding(
            stationary.answer, f"Every curvature is positive; the least is {min(numbers.values()):.4g}.", numbers
        )
    flat = all(finding.answer == "no" for finding in saddles.values())
    reason = "the least is 0, where higher orders decide" if flat else "not all of them are known"
    return Finding(
        CANNOT_TELL, f"No curvature is clearly negative, which is consistent with one, but {reason}.", numbers
    )
