"""The two failures a command reports as one message, without a traceback."""

from collections.abc import Iterable

from station_agent.languages import Text


class StationError(Exception):
    """Something went wrong that is not the user's input. Commands exit with 1."""


class InputError(StationError):
    """Bad input or configuration. The message names the file, the place and the cure. Commands exit with 2."""


class Interrupted(StationError):
    """The agent was reloaded, stopped or lost its disk while it was doing this."""


class Remark(UserWarning):
    """What a command would say on standard error, as the Python functions give it."""


def suggestion(word: str, known: Iterable[str]) -> Text:
    """The sentence that follows "unknown X": the nearest known word, or else all of them."""
    import difflib

    choices = sorted(known)
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return Text(f"Did you mean '{nearest[0]}'?", f"是否应为“{nearest[0]}”？")
    return (
        Text(f"Choose from: {', '.join(choices)}.", f"可选：{'、'.join(choices)}。")
        if choices
        else Text("There are none.", "没有可选项。")
    )
