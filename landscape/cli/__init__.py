"""The `landscape` command. Its modules import torch only inside a command, so that help is instant."""

import sys
import warnings

import typer

from landscape.cli import analyse, demo, diagnose, inspect, solve, study, train
from landscape.errors import LandscapeError

app = typer.Typer(
    help="See why a GAN trains the way it does.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_ANALYSES = (analyse.path, analyse.spectrum, diagnose.diagnose, diagnose.history, diagnose.bands)
_RUNS = (study.figures, train.compare, study.study, study.export)
for command in (demo.demo, train.train, *_ANALYSES, *_RUNS, inspect.inspect, solve.solve):
    app.command()(command)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app(prog_name="landscape")
    except LandscapeError as error:
        sys.exit(f"error: {error}")
