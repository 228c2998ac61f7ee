"""The code in the manual and the notebooks runs, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from helpers import ROOT
from typer.testing import CliRunner

from landscape.cli import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """`python` and `sh` blocks are run. `console` blocks need data, a GPU or an installation."""
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_the_code_runs(page, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    names = {}
    for language, code in blocks(page):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        for program, *words in map(shlex.split, code.splitlines() if language == "sh" else ()):
            if program == "python":
                subprocess.run([sys.executable, *words], check=True)
            else:
                assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [title.lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name
)
def test_notebooks_run_and_are_stored_with_their_pictures(path, monkeypatch):
    def pictures(notebook):
        return sum(
            "image/png" in out.get("data", {})
            for cell in notebook.cells
            for out in cell.get("outputs", [])
        )

    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "1")
    Path("checkpoints").symlink_to(ROOT / "checkpoints")
    Path("notebooks").mkdir()
    monkeypatch.chdir("notebooks")
    stored = pictures(notebook := nbformat.read(path, as_version=4))
    assert pictures(nbclient.NotebookClient(notebook, timeout=300).execute()) == stored > 0
