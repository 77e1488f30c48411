"""docs/commands.md, made from the three programs' own definitions.

`python tests/support/command_reference.py > docs/commands.md` writes it, and a test fails while that file differs.
"""

import re
from importlib import import_module

import typer.main

from station_agent.terminal.app import build_app

PACKAGES = {"station-agent": "station_agent", "station-train": "station_training", "station-deploy": "station_deploy"}

INTRODUCTION = """# Commands

This page is generated from the code. `--help` on any command gives the same, with an example.

Results go to standard output, and remarks to standard error. The exit code is 2 for bad input, and 1 for any other
failure. An output's suffix decides its format. Wherever a table is accepted, a station's database is too.
"""

# Options that many commands share are listed once: each group's title, a command that has them, and their names.
SHARED = {
    "files": (
        "station-agent preview",
        "--timezone --dayfirst --decimal --encoding --sheet --time --site --parameter --column",
    ),
    "the broker": ("station-deploy status", "--broker --username --password-file --ca-file --cert-file --key-file"),
    "signed commands": ("station-deploy rollback", "--station --all --key --timeout --expires"),
}


def programs():
    tables = {name: import_module(f"{package}.cli").COMMANDS for name, package in PACKAGES.items()}
    return {name: typer.main.get_command(build_app(name, commands)) for name, commands in tables.items()}


def commands_of(name, group):
    """Each command under a program or a group, with the words that call it."""
    for word, command in getattr(group, "commands", {}).items():
        if getattr(command, "invoke_without_command", True):
            yield f"{name} {word}", command
        yield from commands_of(f"{name} {word}", command)


def page():
    commands = {words: each for name, program in programs().items() for words, each in commands_of(name, program)}
    shared = {
        title: [line for line, name in _options(commands[words]).items() if name in names.split()]
        for title, (words, names) in SHARED.items()
    }
    parts = [INTRODUCTION]
    for title, lines in shared.items():
        parts += [f"## Options for {title}\n", "".join(lines)]
    listed = {}  # the anchor of the command under which each option was first described
    for words, command in commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = [each.metavar or each.name.upper() for each in arguments]
        own = _options(command)
        groups = [title for title, lines in shared.items() if own.keys() >= set(lines)]
        own = {line: name for line, name in own.items() if not any(line in shared[title] for title in groups)}
        also = [f"[`{name}`](#{listed[line]})" for line, name in own.items() if line in listed]
        also += [f"[{title}](#options-for-{title.replace(' ', '-')})" for title in groups]
        summary = " ".join(command.help.partition("\n\n")[0].split())
        heading = " ".join([words, *usage])
        parts += [f"## {heading}\n", f"{summary}\n"]
        lines = [line for line in own if line not in listed] + ([f"- As above: {', '.join(also)}\n"] if also else [])
        parts += ["".join(lines)] if lines else []
        listed = dict.fromkeys(own, anchor(heading)) | listed
    return "\n".join(parts)


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def _options(command):
    """Each option's line in the page, with its name."""
    lines = {}
    for option in command.params:
        if option.param_type_name == "option":
            names, meaning = option.get_help_record(typer.Context(command))
            lines[f"- `{names}` {' '.join(meaning.split())}\n"] = option.opts[0]
    return lines


if __name__ == "__main__":
    print(page(), end="")
