"""`landscape solve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from landscape.cli import options as o
from landscape.files import make_folder

_GAMES = (
    "bilinear, saddle, absolute, no-saddle, matching-pennies, cubic, dirac-gan, linear-wgan, example-1, "
    "rock-paper-scissors, or a model file."
)


def solve(
    game: Annotated[str, Argument(help=_GAMES)],
    method: Annotated[
        list[str] | None, Option(help="An update rule, or ridge. Repeatable. [default: extragradient]")
    ] = None,
    lr: Annotated[float, Option(help="The rate.")] = 0.1,
    steps: Annotated[int, Option(help="Iterations; for ridge, a cap.")] = 1000,
    arguments: o.Arguments = None,
    out: Annotated[Path | None, Option(help="A folder for the solutions and their phase portrait.")] = None,
    as_json: o.Json = False,
) -> None:
    """Run methods on a small game, and print where each ends and the gap that remains."""
    from landscape.equilibria.minmax import named_game
    from landscape.equilibria.solve import solve
    from landscape.experiments.model_file import game_from_file

    built = (game_from_file if game.endswith(".py") else named_game)(game, **o.parse_arguments(arguments))
    folder = out and make_folder(out)
    found = {name: solve(built, name, lr, steps) for name in method or ["extragradient"]}
    first, *others = found.values()
    o.show("\n".join(solution.summary() for solution in found.values()), found if others else first, as_json)
    if folder:
        from landscape.figures.games import plot_portrait
        from landscape.figures.style import new_figure, save_figure

        for name, solution in found.items():
            solution.save(folder / f"{name}.npz")
        figure, (ax,) = new_figure()
        plot_portrait(found.values(), ax)
        save_figure(figure, folder / "portrait.png")
        o.note(f"Wrote the solutions and portrait.png in {folder}")
