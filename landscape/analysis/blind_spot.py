"""What autograd leaves out: its extreme directions, valued with kinks counted, and measured."""

from landscape.analysis.linearisation import Linearisation
from landscape.analysis.modes import Modes
from landscape.analysis.response import Response
from landscape.autodiff.sandbox import Point
from landscape.game.game import Game
from landscape.records import Record
from landscape.wording import format_eigenvalue

SEARCH_PRODUCTS = 100
TOLERANCE = 0.03  # the direction is then valued on other data, so it need not be exact


class Direction(Record):
    """A direction that the pointwise Jacobian singles out, valued in three ways on other data.

    Attributes:
        player: Whose Hessian it is from, or None for the plane of a complex pair of the game.
        name: `"most negative"`, `"most positive"` or `"fastest rotation"`.
        pointwise: Autograd's value.
        response: The value with kinks counted, and the measured one.
    """

    kind = "direction"

    player: str | None
    name: str
    pointwise: complex
    response: Response

    def summary(self) -> str:
        return (
            f"Autograd's {self.name} for {self.player or 'the game'}: pointwise "
            f"{format_eigenvalue(self.pointwise, 3)}, with kinks {self.response}"
        )


def extreme_directions(game: Game, point: Point, progress: bool) -> list[Direction]:
    """Each player's two ends of the pointwise spectrum, and the game's fastest rotation."""
    wanted: list[tuple[str | None, str, str]] = [(None, "LI", "fastest rotation")]
    for player in game.players:
        wanted += [(player, "SR", "most negative"), (player, "LR", "most positive")]
    directions = []
    for whose, which, name in wanted:
        layout = game.layout(whose)
        pointwise = Linearisation(game, point, layout, kinks=False)
        modes = Modes(pointwise, progress, use_right_vectors=True)
        modes.add(1, which, tol=TOLERANCE, max_products=SEARCH_PRODUCTS, search_for_missed=False)
        pointwise.jacobian.release()
        for mode in modes.found[:1]:
            if which == "LI" and not mode.found.imag:
                continue
            response = Linearisation(game, point, layout).referee(mode.rows)
            directions.append(
                Direction(whose, name, pointwise.retest([mode.rows])[0].value, response)
            )
    return directions
