"""The failures that a user can cause, and the wording they share."""

import difflib
from collections.abc import Collection, Iterable


class LandscapeError(Exception):
    """Something in the input needs changing; the message says what."""


class CheckpointError(LandscapeError):
    """A checkpoint cannot be read, or does not fit the game's players."""


class DerivativeError(LandscapeError):
    """Autograd cannot be trusted to give this game's Jacobian."""


class DivergenceError(LandscapeError):
    """Losses, gradients or weights are no longer finite."""


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Refuse a name that is not among `choices`, suggesting the nearest one."""
    if isinstance(value, str) and value in choices:
        return
    nearest = difflib.get_close_matches(str(value), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise LandscapeError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def require_count(what: str, value: object) -> None:
    """Refuse anything but a whole number of at least one."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < 1:
        raise LandscapeError(f"{what} must be a whole number of at least 1, not {value!r}.")


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def cause(error: BaseException) -> str:
    """Another library's exception, in one line."""
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
