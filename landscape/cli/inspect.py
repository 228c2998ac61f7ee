"""`landscape inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from landscape.cli import options as o
from landscape.cli.output import show

TOP_LEVEL = "(top level)"


def inspect(
    file: Annotated[Path, Argument(help="A checkpoint, or a folder of them.")],
    as_json: o.Json = False,
) -> None:
    """Show what is in a checkpoint and how to name it. No code from the file runs."""
    from landscape.loading import describe

    files = describe.inspect(file)
    lines = [line for found in files for line in _lines(found)]
    names = [group["name"] for found in files for group in found["groups"]]
    if names:
        lines += [
            "Players are found by their layers' names and shapes. To choose one yourself, put its "
            "name for PLAYER:",
            f"  --end PLAYER={names[0]}",
            f"  ls.load(game, {{'PLAYER': {names[0]!r}}})",
        ]
    show("\n".join(map(_printable, lines)), files, as_json)


def _printable(line: str) -> str:
    """A key from the file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def _lines(file: dict[str, Any]) -> list[str]:
    entries = []
    for group in file["groups"]:
        size = f"{group['values']:,} values in {group['tensors']} tensors"
        facts = [size, *group["dtypes"], f"first {group['first']}"]
        entries.append(("averaged" if group["averaged"] else "weights", group["key"], facts))
    for state in file["optimizers"]:
        facts = [f"state for {state['parameters']} tensors", *state["holds"]]
        if state["lr"]:
            facts.append(f"lr {state['lr']}")
        entries.append(("optimiser", state["key"], facts))

    width = max((len(key or TOP_LEVEL) for _, key, _ in entries), default=0)
    rows = [
        f"  {kind:9}  {key or TOP_LEVEL:{width}}  {', '.join(facts)}"
        for kind, key, facts in entries
    ]
    step = "" if file["step"] is None else f" (step or epoch {file['step']:,})"
    return [file["file"] + step, *(rows or ["  no tensors"]), ""]
