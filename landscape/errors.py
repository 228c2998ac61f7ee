"""The failures that a user can cause, and the wording they share."""

import difflib
import numbers
from collections.abc import Collection, Iterable


class LandscapeError(Exception):
    """Something in the input needs changing; the message says what."""


class CheckpointError(LandscapeError):
    """A checkpoint cannot be read, or does not fit the game's players."""


class NotFiniteWeights(CheckpointError):
    """A checkpoint has NaN or infinite weights."""

    def __init__(self, tensor: str, source: str) -> None:
        super().__init__(tensor, source)
        self.tensor = tensor
        self.source = source

    def __str__(self) -> str:
        return (
            f"{self.tensor} has NaN or infinite values in {self.source}; training had diverged by "
            "then."
        )


class DerivativeError(LandscapeError):
    """Autograd cannot be trusted to give this game's Jacobian."""


class DivergenceError(LandscapeError):
    """Losses, gradients or weights are no longer finite."""


class RecordingError(LandscapeError):
    """A training loop cannot be recorded faithfully, or a recording's file cannot be opened."""


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Refuse a name that is not among `choices`, suggesting the nearest one."""
    if isinstance(value, str) and value in choices:
        return
    nearest = difflib.get_close_matches(str(value), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise LandscapeError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def require_count(what: str, value: object, minimum: int = 1) -> None:
    """Refuse anything but a whole number of at least `minimum`."""
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or int(value) < minimum:  # type: ignore[call-overload]
        raise LandscapeError(f"{what} must be a whole number of at least {minimum}, not {value!r}.")


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    shown = ", ".join(names[:most])
    if len(names) <= most:
        return shown
    return f"{shown} and {len(names) - most} more"


def cause(error: BaseException) -> str:
    """Another library's exception, in one line."""
    first_line = str(error).strip().splitlines()[:1]
    return ": ".join([type(error).__name__, *first_line])
