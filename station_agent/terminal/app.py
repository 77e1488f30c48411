"""What the three programs' command lines share in typer."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Annotated, Any

import typer

from station_agent import __version__
from station_agent.terminal.reporting import reporting
from station_agent.terminal.usage import Program

Command = Callable[..., None]


def new_app(summary: str, *, runs_alone: bool = False, cls: type[Program] | None = None) -> typer.Typer:
    """A program or a group of subcommands. Plain help, because loading rich would double the time to answer."""
    return typer.Typer(
        cls=cls,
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


def takes(name: str, build: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command the options of `build`. It receives the result as its keyword-only parameter `name`."""
    shared = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(**arguments: Any) -> None:
            built = build(**{key: arguments.pop(key) for key in shared})
            command(**{name: built}, **arguments)

        own = [parameter for key, parameter in inspect.signature(command).parameters.items() if key != name]
        parameters = [*own, *shared.values()]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_options

    return decorate


def run_program(program: str, summary: str, commands: Mapping[str, str], extra: str) -> None:
    """Run the command named on the command line. `commands` gives each as "module:function or group"."""
    with reporting(program, extra):
        # Only the command being run is imported, so that it starts quickly.
        named = {name: commands[name] for name in sys.argv[1:2] if name in commands}
        build_app(summary, named or commands)(prog_name=program)


def build_app(summary: str, commands: Mapping[str, str]) -> typer.Typer:
    app = new_app(summary, cls=Program)
    app.callback()(_root)
    for name, target in commands.items():
        module, attribute = target.split(":")
        command = getattr(import_module(module), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, short_help=_first_paragraph(command.info.help))
        else:
            app.command(name, short_help=_first_paragraph(command.__doc__))(command)
    return app


def _first_paragraph(text: str | None) -> str:
    """Left to itself, typer cuts the summaries short in the list of commands."""
    return " ".join((text or "").partition("\n\n")[0].split())


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass
