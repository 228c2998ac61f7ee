"""How numbers are written in file names."""

from landscape.errors import CheckpointError

# A place in the order of training: a step, an epoch, or an epoch and a step.
Position = tuple[float, ...]

NUMBER = (
    r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)"  # 1,000 or 1000
    r"(?:\.\d+)?"  # 1.5
    r"(?:[eE][-+]?\d\d?(?![0-9a-z]))?"  # 1e+06
    r"(?:[kKmM](?![a-zA-Z]))?"  # 2k or 1M
)
_EXPONENTS = {"k": 3, "m": 6}


class AmbiguousOrder(CheckpointError):
    """The names of a folder's files can be put in more than one order."""


def value_of(text: str) -> float:
    """The value of a text that matches `NUMBER`, with or without a sign."""
    digits = text.replace(",", "").lower()
    if digits[-1] in _EXPONENTS:
        # Rounding removes the binary error of a product such as 4.35 × 1000.
        return round(float(digits[:-1]) * 10 ** _EXPONENTS[digits[-1]], 6)
    return float(digits)
