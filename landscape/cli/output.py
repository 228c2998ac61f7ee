"""Printing, and what every command that owns its process sets up."""

import functools
import json
import warnings
from collections.abc import Callable

import typer


def analysing(command: Callable[..., None]) -> Callable[..., None]:
    """Under `torchrun`, the command's processes share its batches."""

    @functools.wraps(command)
    def run(**options: object) -> None:
        from landscape.sharding import sharded

        warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
        with sharded():
            command(**options)

    return run


def _is_first_process() -> bool:
    from landscape.sharding import is_first_process

    return is_first_process()


def show(text: str, content: object, as_json: bool) -> None:
    if as_json:
        from landscape import records

        text = json.dumps(records.as_json(content), allow_nan=False)
    if _is_first_process():
        typer.echo(text)


def note(message: object) -> None:
    if _is_first_process():
        typer.echo(message, err=True)
