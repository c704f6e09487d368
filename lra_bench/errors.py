"""The one error that commands show without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake that the user can correct. The message names the key, file or row, and the remedy."""


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or lists them all if none is near."""
    names = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def require_choice(key: str, value: object, valid: Iterable[str]) -> None:
    names = list(valid)
    if value not in names:
        raise UserError(f"{key} cannot be '{value}'. {suggest(value, names)}")


def describe(error: BaseException) -> str:
    """An error in one phrase. A user's mistake needs no class name."""
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
