"""Looking for a direction in which one player's loss curves down."""

from typing import NamedTuple

from landscape.analysis.density import Density, density_of, lanczos_run
from landscape.analysis.linearisation import Linearisation
from landscape.analysis.response import Response

DENSITY_STEPS = 24  # enough for the outline of the density, and for an edge that stands apart
POINTWISE_STEPS = 10  # the pointwise Hessian's negative edge is far nearer to its largest value


class Curvature(NamedTuple):
    """One player's Hessian.

    Attributes:
        response: That of the most negative direction found, if any is negative.
        is_exact: Whether the density's nodes are all of the eigenvalues.
        is_positive: Whether all of them are known to be positive.
    """

    density: Density
    response: Response | None
    is_exact: bool
    is_positive: bool


def player_curvature(linearisation: Linearisation, progress: bool) -> Curvature:
    run = lanczos_run(linearisation, DENSITY_STEPS, progress)
    linearisation.jacobian.release()
    least = run.nodes[0]
    directions = [run.lowest_vector] if least < -run.lowest_error else []
    is_exact = run.exact and not linearisation.holds_out
    if linearisation.kinks and not is_exact:
        # Kinks add large positive curvature and noise, under which a short search loses the
        # negative edge. Without them it stands out, so that direction is tried too.
        pointwise = lanczos_run(linearisation.without_kinks(), POINTWISE_STEPS, progress)
        if pointwise.nodes[0] < -pointwise.lowest_error:
            directions.append(pointwise.lowest_vector)
    response = None
    if directions:
        estimates = linearisation.retest([direction[None] for direction in directions])
        upper_bounds = [found.value.real + 2 * found.error.real for found in estimates]
        best = upper_bounds.index(min(upper_bounds))
        response = linearisation.referee(directions[best][None], estimates[best])
    is_positive = is_exact and least > run.lowest_error
    return Curvature(density_of(linearisation, [run]), response, is_exact, is_positive)
