"""The two failures a command reports as one message, without a traceback."""

from collections.abc import Iterable


class StationError(Exception):
    """Something went wrong that is not the user's input. Commands exit with 1."""


class InputError(StationError):
    """Bad input or configuration. The message names the file, the place and the cure. Commands exit with 2."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown X": the nearest known word, or else all of them."""
    import difflib

    choices = sorted(known)
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."
