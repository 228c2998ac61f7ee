"""A report as one HTML file, which needs no other file and runs no script."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader


@dataclass
class Picture:
    png: bytes
    caption: str


@dataclass
class Section:
    """A heading with what stands under it. One with nothing is left out.

    Attributes:
        folded: The reader must open it.
    """

    heading: str
    text: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    pictures: Sequence[Picture] = ()
    folded: bool = False


@dataclass
class Verdict:
    """What the page opens with. `tone` is "good", "bad" or "plain"."""

    sentences: Sequence[str]
    change: str = ""
    tone: str = "plain"


def render(title: str, verdict: Verdict, sections: Sequence[Section]) -> bytes:
    loader = PackageLoader("landscape.figures", "")
    pages = Environment(loader=loader, autoescape=True, trim_blocks=True)
    pages.filters["base64"] = lambda png: base64.b64encode(png).decode()
    page = pages.get_template("page.html").render(title=title, verdict=verdict, sections=sections)
    return page.encode(errors="replace")
