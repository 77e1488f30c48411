"""How a failure reaches the user: one message and an exit code."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from station_agent.errors import InputError, StationError


@contextmanager
def reporting(program: str, extra: str) -> Iterator[None]:
    """`extra` is the part of the package that holds this program's optional dependencies."""
    say = partial(print, file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(message)s")
    try:
        yield
    except StationError as error:
        say(f"{program}: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("station_"):
            raise
        say(
            f"{program}: this command needs the [{extra}] extra ({error.name} is not installed). "
            f"In the project's folder, run: pip install '.[{extra}]'"
        )
        sys.exit(1)
    except UnicodeEncodeError as error:
        if not any(error.object[error.start] in argument for argument in sys.argv):
            raise
        say(f"{program}: some text on the command line is not UTF-8. Set the terminal to UTF-8, and type it again.")
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        say(f"{program}: {error.filename}: {error.strerror}." if error.filename else f"{program}: {error}")
        sys.exit(2 if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError) else 1)
