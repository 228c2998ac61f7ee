"""`landscape inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from landscape.cli import options as o


def inspect(
    file: Annotated[Path, Argument(help="A checkpoint, or a folder of them.")], as_json: o.Json = False
) -> None:
    """Show what is in a checkpoint and how to name it. No code from the file runs."""
    from landscape.loading import describe

    files = describe.inspect(file)
    lines = [line for found in files for line in _lines(found)]
    if names := [group["name"] for found in files for group in found["groups"]]:
        lines += [
            "Players are found by their layers' names and shapes. To choose one yourself, put its name for PLAYER:",
            f"  --end PLAYER={names[0]}",
            f"  ls.load(game, {{'PLAYER': {names[0]!r}}})",
        ]
    o.show("\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines), files, as_json)


def _lines(found: dict[str, Any]) -> list[str]:
    lines = [found["file"] + ("" if found["step"] is None else f" (step or epoch {found['step']:,})")]
    width = max((len(entry["key"] or "(top level)") for entry in found["groups"] + found["optimizers"]), default=0)
    for group in found["groups"]:
        facts = [
            f"{group['values']:,} values in {group['tensors']} tensors",
            *group["dtypes"],
            f"first {group['first']}",
        ]
        kind = "averaged " if group["averaged"] else "weights  "
        lines.append(f"  {kind}  {group['key'] or '(top level)':{width}}  {', '.join(facts)}")
    for state in found["optimizers"]:
        facts = [
            f"state for {state['parameters']} tensors",
            *state["holds"],
            *[f"lr {state['lr']}"] * bool(state["lr"]),
        ]
        lines.append(f"  optimiser  {state['key'] or '(top level)':{width}}  {', '.join(facts)}")
    return [*lines, ""] if len(lines) > 1 else [*lines, "  no tensors", ""]
