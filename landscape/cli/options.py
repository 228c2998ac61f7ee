"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from landscape.errors import LandscapeError

_WHERE = "a file, a folder, a step in RUN, or PLAYER=FILE[:KEY]. Repeatable."

Folder = Annotated[
    Path | None, Argument(metavar="[RUN]", help="A run, or with --model a folder of checkpoints.")
]
Model = Annotated[
    Path | None, Option(help="A recording, or a Python file whose game() builds your GAN.")
]
Start = Annotated[list[str] | None, Option(metavar="WHERE", help=f"The first checkpoint: {_WHERE}")]
End = Annotated[list[str] | None, Option(metavar="WHERE", help=f"The last checkpoint: {_WHERE}")]
Out = Annotated[Path | None, Option(help="The folder for the results. [default: RUN/results]")]
Data = Annotated[
    Path | None, Option(help="A torchvision folder, an .npz or .npy file, or a folder of images.")
]
Arguments = Annotated[
    list[str] | None,
    Option("--arg", metavar="NAME=VALUE", help="An argument for game(). Repeatable."),
]
Samples = Annotated[
    int | None,
    Option(help="How many to evaluate on. [default: 5000 for paths, else 200 to 1000]"),
]
BatchSize = Annotated[
    int | None, Option(help="Part of the game under BatchNorm. [default: as trained]")
]
Seed = Annotated[int | None, Option(help="Fixes the sample, latents and dropout masks.")]
Layers = Annotated[
    list[str] | None,
    Option(metavar="PATTERN", help="Only these layers, as 'generator.*'. Repeatable."),
]
Averaged = Annotated[bool, Option("--averaged", help="Use averaged weights at the end.")]
Average = Annotated[
    str | None, Option(metavar="KIND", help="Which of a run's averages: ema or uniform.")
]
Modes = Annotated[int, Option("-k", "--k", help="How many leading modes.")]
Kinks = Annotated[bool, Option(help="Count the curvature of rectifiers, as training feels it.")]
Check = Annotated[bool, Option(help="Test the derivatives against a finite difference first.")]
StepSizes = Annotated[
    bool, Option("--step-sizes", help="Multiply the Jacobian by the optimiser's step sizes.")
]
Optimizer = Annotated[str | None, Option(help="The update rule. [default: the run's]")]
Rates = Annotated[
    list[str] | None, Option(metavar="[PLAYER=]RATE", help="Its rates. [default: the run's]")
]
Trust = Annotated[
    bool, Option("--trust", help="Let a recording import the custom Functions that it names.")
]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. [default: CUDA if there is one]")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


def parse_arguments(pairs: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is text, unless it reads as a number, truth value or list."""
    arguments = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals:
            raise LandscapeError(f"--arg takes NAME=VALUE, not {pair!r}.")
        try:
            arguments[name] = json.loads(_PYTHON_WORDS.get(text, text))
        except ValueError:
            arguments[name] = text
    return arguments


def parse_rates(texts: list[str] | None, players: list[str]) -> dict[str, float] | None:
    """A bare number is the rate of each player that has none of its own."""
    rates: dict[str, float] = {}
    for text in texts or ():
        player, _, number = text.rpartition("=")
        try:
            rate = float(number)
        except ValueError:
            raise LandscapeError(f"--lr takes a number or PLAYER=RATE, not {text!r}.") from None
        rates = rates | {player: rate} if player else dict.fromkeys(players, rate) | rates
    return rates or None
