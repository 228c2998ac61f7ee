"""`landscape solve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from landscape.cli import options as o
from landscape.cli.output import note, show

GAMES = (
    "bilinear, saddle, absolute, no-saddle, matching-pennies, cubic, dirac-gan, linear-wgan, "
    "example-1, rock-paper-scissors, or a model file."
)


def solve(
    game: Annotated[str, Argument(help=GAMES)],
    method: Annotated[
        list[str] | None,
        Option(help="An update rule, or ridge. Repeatable. [default: extragradient]"),
    ] = None,
    lr: Annotated[float, Option(help="The rate.")] = 0.1,
    steps: Annotated[int, Option(help="Iterations; for ridge, a cap.")] = 1000,
    arguments: o.Arguments = None,
    out: Annotated[
        Path | None, Option(help="A folder for the solutions and their portrait.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Run methods on a small game, and print where each ends and the gap that remains."""
    from landscape.equilibria.minmax import named_game
    from landscape.equilibria.solve import solve
    from landscape.experiments.model_file import game_from_file
    from landscape.files import OutputFolder

    given = o.parse_arguments(arguments)
    built = game_from_file(game, **given) if game.endswith(".py") else named_game(game, **given)
    folder = out and OutputFolder(out)
    solutions = {name: solve(built, name, lr, steps) for name in method or ["extragradient"]}
    first, *others = solutions.values()
    text = "\n".join(solution.summary() for solution in solutions.values())
    show(text, solutions if others else first, as_json)
    if folder:
        from landscape.figures.games import plot_portrait
        from landscape.figures.style import figure_bytes, figure_of

        figure = figure_of([lambda ax: plot_portrait(solutions.values(), ax)])
        files = {f"{name}.npz": solution.to_bytes() for name, solution in solutions.items()}
        folder.write_all(files | {"portrait.png": figure_bytes(figure)})
        note(f"Wrote the solutions and portrait.png in {folder.path}")
