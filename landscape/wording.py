"""Numbers and checkpoints as they appear in summaries."""

import textwrap
from collections.abc import Mapping, Sequence

from landscape.records import Settings

LINE_WIDTH = 100


def format_eigenvalue(value: complex, digits: int = 4) -> str:
    """A real value, or a conjugate pair as `a ± bi`."""
    is_rounding = abs(value.real) <= 1e-7 * abs(value)
    real = f"{0 if is_rounding else value.real:.{digits}g}"
    return f"{real} ± {abs(value.imag):.{digits}g}i" if value.imag else real


def format_rates(rates: Mapping[str, float]) -> str:
    if len(set(rates.values())) == 1:
        return f"{next(iter(rates.values())):.3g}"
    return ", ".join(f"{player} {rate:.3g}" for player, rate in rates.items())


_SCORE_WORDS = {"is": "IS", "fid": "FID", "kid": "KID", "inception": "Inception", "dino": "DINOv2"}


def score_label(name: str) -> str:
    """`classifier_is` as "classifier IS". Scores from two networks are not comparable."""
    return " ".join(_SCORE_WORDS.get(word, word) for word in name.split("_"))


# By the ending of a score's name in the log.
WEIGHTS_BY_ENDING = {
    "": "last weights",
    "/uniform": "uniform average",
    "/ema": "exponential average",
}


def higher_is_better(score: str) -> bool:
    return score.endswith(("_is", "modes", "_precision", "_recall"))


def checkpoint_name(settings: Settings, key: str = "at") -> str:
    """The checkpoint that a result's settings name, without its folders."""
    sources = str(settings.get(key, "snapshot")).split(", ")
    return ", ".join(source.replace("\\", "/").rpartition("/")[2] for source in sources)


def paragraph(text: str, hanging: bool = False) -> str:
    """Indented and wrapped for a terminal."""
    later_lines = " " * (6 if hanging else 2)
    return textwrap.fill(text, LINE_WIDTH, initial_indent="  ", subsequent_indent=later_lines)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines, for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
