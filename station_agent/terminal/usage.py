"""A mistake on the command line, told in the programs' own words and not in those of typer or its validator."""

import re
import sys
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup

from station_agent.errors import suggestion

# typer exports only this subclass, and keeps the base in click or in its own copy of click, by version.
_UsageError: Any = typer.BadParameter.__base__


class Program(TyperGroup):
    """The root command. Every subcommand is parsed inside its `invoke`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _reworded(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _reworded(ctx):
            return super().invoke(ctx)


@contextmanager
def _reworded(root: Any) -> Iterator[None]:
    try:
        yield
    except _UsageError as error:
        if type(error).__name__ == "NoArgsIsHelpError":
            raise
        context = error.ctx or root
        command = " ".join([context.command_path, *filter(None, [None if error.ctx else root.invoked_subcommand])])
        words = "".join(sign if sign.isprintable() else "?" for sign in _mistake(error, context))
        print(f"{root.command_path}: {words} See `{command} --help`.", file=sys.stderr)
        raise typer.Exit(2) from None


def _mistake(error: Any, context: Any) -> str:
    message = str(error.message)
    if parameter := getattr(error, "param", None):
        is_option = parameter.param_type_name == "option"
        name = max(parameter.opts, key=len) if is_option else parameter.metavar or parameter.name.upper()
        if type(error).__name__ == "MissingParameter":
            return f"{name} is missing."
        return f"{name} {_what_it_takes(parameter, context)}."
    if hasattr(error, "possibilities"):
        known = [name for each in context.command.get_params(context) for name in each.opts if name.startswith("--")]
        return f"there is no option {error.option_name}. {suggestion(error.option_name, known)}"
    if option := getattr(error, "option_name", None):
        return f"{option} takes no value." if "not take" in message else f"{option} needs a value after it."
    if unknown := re.match(r"""No such command ['"](.*?)['"]""", message):
        return f"there is no command '{unknown[1]}'. {suggestion(unknown[1], context.command.commands)}"
    if extra := re.match(r"Got unexpected extra argument\S* \((.*)\)", message, re.DOTALL):
        return f"'{extra[1]}' is more than the command takes. Put a value with spaces in quotes."
    return "name a command." if message.startswith("Missing command") else f"{message.rstrip('.')}."


def _what_it_takes(parameter: Any, context: Any) -> str:
    """From the annotation in the command's signature."""
    annotation = typing.get_type_hints(context.command.callback, include_extras=True)[parameter.name]
    parts = list(_parts(annotation))
    choices = [str(part) for part in parts if isinstance(part, str | int)]
    choices += [str(each.value) for part in parts if isinstance(part, type) and issubclass(part, Enum) for each in part]
    if choices:
        return f"must be one of: {', '.join(choices)}"
    if Path in parts:
        return "names a file that cannot be read. Check the name, and who may read it"
    if int not in parts and float not in parts:
        return "cannot take this value"
    limits = next((part for part in parts if hasattr(part, "min")), None)
    low, high = (limits.min, limits.max) if limits else (None, None)
    number = "must be a whole number" if int in parts else "must be a number"
    if low is not None and high is not None:
        return f"{number} from {low} to {high}"
    if low is not None or high is not None:
        return f"{number}, {low} or more" if high is None else f"{number}, {high} or less"
    return number if int in parts else f"{number}, written like 27.6 and without a unit"


def _parts(annotation: Any) -> Iterator[Any]:
    """The types, literal values and option settings in an annotation."""
    arguments = typing.get_args(annotation)
    if not arguments:
        yield annotation
    for argument in arguments:
        yield from _parts(argument)
