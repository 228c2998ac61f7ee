"""A hook for MkDocs, which ends the page on commands with each command's own help."""

import typer

from landscape.cli import app


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "commands.md":
        return markdown
    group = typer.main.get_command(app)
    sections = [markdown]
    for name, command in group.commands.items():
        context = command.make_context(
            f"landscape {name}", [], resilient_parsing=True, terminal_width=90
        )
        sections.append(f"## {name}\n\n```text\n{command.get_help(context)}\n```")
    return "\n\n".join(sections)
