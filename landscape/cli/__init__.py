"""The `landscape` command. Its modules import torch only inside a command, so help is instant."""

import io
import sys

import typer

from landscape.cli import demo, diagnose, inspect, measure, record, solve, study, train
from landscape.errors import LandscapeError

app = typer.Typer(
    help="Find out what is wrong with a GAN's training.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(demo.demo)
for script_command in (record.watch, record.record):
    # Whatever follows the script's name is the script's.
    app.command(context_settings={"allow_interspersed_args": False})(script_command)
for command in (
    diagnose.health,
    diagnose.diagnose,
    measure.path,
    measure.spectrum,
    measure.portrait,
    measure.history,
    measure.bands,
    study.figures,
    train.train,
    train.compare,
    study.study,
    study.export,
    inspect.inspect,
    solve.solve,
):
    app.command()(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="landscape")
    except LandscapeError as error:
        sys.exit(f"error: {error}")
