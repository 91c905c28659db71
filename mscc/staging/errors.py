"""Staging raises these exceptions, to refuse a program or to steer itself, and marks the program's own."""

from __future__ import annotations

from mscc.ir import Location
from mscc.tensors.trace import NeedsRunTime

# Attributes that staging puts on an exception.
DELIBERATE, PLACES = "_mscc_deliberate", "_mscc_places"
UNLIKE_ITEMS = (
    "this list grows in a run-time loop, so its items must have one dtype and one shape; "
    "write them into an array that is made before the loop, or join them with `stack` if their sizes are equal"
)


class Refusal(NotImplementedError):
    """What the program asks for is valid Python that mscc cannot compile. A staged `except` never catches this."""


class BeyondLimit(Refusal):
    """The program is too large in some way, which unrolling its loops would only make worse."""


class NotKnownYet(Refusal, NeedsRunTime):
    """Python needs a run-time value at a place where no callback can stand in."""


class Reason(str):
    """This says why a call needs a callback, and has its own advice for where none is allowed."""

    advice: str

    def __new__(cls, cause: str, advice: str = "") -> Reason:
        reason = super().__new__(cls, cause)
        reason.advice = advice
        return reason


class Restart(BaseException):
    """Staging must treat something otherwise from the start, and has noted that in its `RestartHints`."""


class CannotRoll(Exception):
    """The loop that is being rolled speculatively has to be unrolled."""


class NeverReturns(BaseException):
    """Every path from here has raised at run time, so there is nothing more to stage."""


def refusal_at(location: Location | None, message: str) -> Refusal:
    """Make a refusal to raise at run time, where staging cannot add the user's line."""
    return Refusal(f"{message}\n{location.excerpt()}" if location else message)


def mark_deliberate(error: BaseException) -> BaseException:
    """Mark an exception as coming from the user's own `raise` or `assert`."""
    vars(error)[DELIBERATE] = True
    return error


def unmark(error: BaseException) -> BaseException:
    """Remove all that staging has put on it."""
    for name in [name for name in vars(error) if name.startswith("_mscc")]:
        del vars(error)[name]
    return error


def is_deliberate(error: BaseException) -> bool:
    return DELIBERATE in vars(error)


def is_from_program(error: BaseException) -> bool:
    """Return whether the staged program raised it. A signal's handler did not, nor did staging for its own ends."""
    return isinstance(error, Exception) or is_deliberate(error)


def places_of(error: BaseException) -> list[Location]:
    """Return the user's lines that were being staged when it was raised, innermost first."""
    places: list[Location] = vars(error).setdefault(PLACES, [])
    return places
