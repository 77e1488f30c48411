"""What the three programs' command lines share: lazy commands, one-message errors and exit codes."""

import logging
import os
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Annotated

import typer

from station_agent import __version__
from station_agent.errors import InputError, StationError


def new_app(summary: str, *, runs_alone: bool = False) -> typer.Typer:
    """A program or a group of subcommands. Plain help, because loading rich would double the time to answer."""
    return typer.Typer(
        help=summary,
        no_args_is_help=not runs_alone,
        invoke_without_command=runs_alone,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


def note(message: str) -> None:
    """Progress and remarks go to standard error, so that results can be piped."""
    print(message, file=sys.stderr)


def run_program(program: str, summary: str, commands: Mapping[str, str], extra: str | None = None) -> None:
    """Run the command named on the command line. `commands` gives each as "module:function or group"."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(message)s")
    try:
        _build(summary, commands)(prog_name=program)
    except StationError as error:
        note(f"{program}: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except ModuleNotFoundError as error:
        extra = extra or "demo"
        note(
            f"{program}: this command needs the [{extra}] extra ({error.name} is not installed). "
            f"In the project's folder, run: pip install '.[{extra}]'"
        )
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        note(f"{program}: {error.filename}: {error.strerror}." if error.filename else f"{program}: {error}")
        sys.exit(2 if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError) else 1)


def _build(summary: str, commands: Mapping[str, str]) -> typer.Typer:
    app = new_app(summary)
    app.callback()(_root)
    # Only the command being run is imported: the daemon stays small and the others start quickly.
    for name in [name for name in sys.argv[1:2] if name in commands] or commands:
        module, attribute = commands[name].split(":")
        command = getattr(import_module(module), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass
