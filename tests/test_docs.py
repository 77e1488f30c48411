"""The manual is true: its commands parse, its configurations are valid and its links lead somewhere."""

import re
import shlex
import tomllib

import pytest

from support import command_reference
from support.guides import ROOT, blocks

PAGES = [*sorted(ROOT.glob("README*.md")), ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture(scope="module")
def programs():
    return command_reference.programs()


def unknown_words(programs, text):
    """The subcommands and options in `text` that the programs do not have. "command 1" is in signatures."""
    unknown = []
    for line in re.findall(
        r"(?m)(?:^[$ ]*|sudo |&& |`)(station-(?:agent|train|deploy) (?!command 1)[^`\n]*)", text.replace("\\\n", "")
    ):
        name, *words = shlex.split(re.split(r" [|>&#]", line)[0])
        command = programs[name]
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        options = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
        unknown += [(line, word) for word in words if re.match(r"--?[a-z]", word) and word.split("=")[0] not in options]
        if command is programs[name] and not words[0].startswith("-"):
            unknown.append((line, words[0]))
    return unknown


def test_every_command_s_help_has_an_example_that_parses(programs):
    pending = [command for program in programs.values() for command in program.commands.values()]
    for command in pending:
        pending += getattr(command, "commands", {}).values()
        assert re.search(r"Examples?:\s+(\w+=\S+ )*station-", command.help), command.name
        assert unknown_words(programs, command.help) == []
    assert len(pending) > 35


def test_the_documented_commands_and_options_exist(programs):
    assert unknown_words(programs, "station-agent export --form x\nstation-train fly")[0][1] == "--form"
    assert {page.name: found for page in PAGES if (found := unknown_words(programs, page.read_text()))} == {}


def test_every_toml_example_is_toml():
    examples = [tomllib.loads(text) for page in PAGES for language, _, text in blocks(page) if language == "toml"]
    assert len(examples) > 15 and all(examples)


def test_every_link_leads_to_a_file_and_a_heading_and_every_page_is_listed():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if target.is_file() and anchor else []
            anchors = set(map(command_reference.anchor, headings))
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, path, anchor))
    assert broken == []
    listed = (ROOT / "README.md").read_text()
    assert [page for page in (ROOT / "docs").rglob("*.md") if f"({page.relative_to(ROOT)})" not in listed] == []


def test_the_page_of_commands_is_current():
    assert (ROOT / "docs" / "commands.md").read_text() == command_reference.page(), command_reference.__doc__


def test_no_test_reaches_for_a_private_constant():
    private = re.compile(r"""(?:setattr\([^,]+, *["']|\w\.)_[A-Z][A-Z_]+\b""")
    assert [path.name for path in (ROOT / "tests").rglob("*.py") if private.search(path.read_text())] == []
