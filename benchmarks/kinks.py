"""Curvature with kinks counted, for several kernel widths, beside the field's measured response.

Directions are found on one draw of the sample. Every value comes from another.
"""

from unittest import mock

from common import add_cases, header, open_case, parser, row

from landscape.analysis.linearisation import FieldProbe, Linearisation, orthonormal
from landscape.analysis.modes import leading_modes
from landscape.analysis.response import estimate
from landscape.autodiff.kinks import counting
from landscape.autodiff.sandbox import point_of

WIDTHS = (0.05, 0.15, 0.3, 0.6)
STEPS = (2e-5, 1e-4, 4e-4, 2e-3)  # as shares of ‖w‖


def with_error(found):
    return f"{found.value.real:,.4g} ± {abs(found.error):.2g}"


def direction_row(case, game, player):
    linearisation = Linearisation(game, point_of(game, case.end.weights), game.layout(player))
    top = max(leading_modes(linearisation, 2, progress=False), key=lambda mode: mode.value.real)
    direction = orthonormal(top.rows[:1], game.device)
    pointwise = Linearisation(game, linearisation.point, linearisation.layout, kinks=False)
    cells = [with_error(pointwise.retest([direction])[0])]
    for width in WIDTHS:
        with mock.patch.object(counting, "KERNEL_WIDTH", width):
            cells.append(with_error(linearisation.retest([direction])[0]))
    test = linearisation.test_game
    probe = FieldProbe(test, linearisation.point, linearisation.layout, direction)
    for step in STEPS:
        slopes = probe.slope(direction[0], step * probe.weight_norm)
        cells.append(with_error(estimate(slopes[:, :, None], test.batch_weights)))
    row(f"{case.name}, {player}", *cells)


def main():
    arguments = parser(__doc__)
    add_cases(arguments, ["mnist-nsgan", "mnist-wgan-gp"])
    arguments.add_argument("--samples", type=int, default=256)
    options = arguments.parse_args()
    widths = [f"Width {width}" for width in WIDTHS]
    header("Stiffest direction", "Pointwise", *widths, *(f"Step {step:g}" for step in STEPS))
    for name in options.cases:
        case = open_case(name, options)
        game = case.on(options.samples)
        for player in game.players:
            direction_row(case, game, player)


if __name__ == "__main__":
    main()
