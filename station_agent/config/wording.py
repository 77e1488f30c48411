"""What msgspec and tomllib refuse in a configuration, told in the agent's own words."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, inspect

from station_agent.errors import suggestion
from station_agent.times import Duration

_SIMPLE = {  # one, and several
    inspect.FloatType: ("a number", "numbers"),
    inspect.IntType: ("a whole number", "whole numbers"),
    inspect.StrType: ("text in quotes", "texts in quotes"),
    inspect.BoolType: ("true or false", "true or false"),
    inspect.DateType: ("a date like 2026-05-01", "dates"),
    Duration: ('a duration like "15m"', "durations"),
    Path: ("a path in quotes", "paths in quotes"),
}
_TABLE = "a table in {braces}", "tables in {braces}"
# By a pattern in tomllib's message.
_TOML_CURES = {
    "overwrite|twice|Duplicate|immutable|redefine": "a key or a table is given twice. Remove one of them",
    "Unescaped|hex value|Unicode scalar": "a \\ in double quotes starts a code. Put a path in 'single quotes'",
    "Illegal character|Unterminated|Expected .'": "a quote is not closed, or a control character is in the way",
    "Unclosed array": "a list needs commas between its items, and a ] at its end",
    "Unclosed inline": "a table in {braces} needs commas between its keys, and a } on the same line",
    "declaration": 'write a heading like [channels.level], and an unusual name in quotes: [channels."水位"]',
    "after a key|Invalid statement|key part": (
        'write key = value, # before a remark, and an unusual name in quotes, like [channels."水位"]'
    ),
}
_TOML_OTHERWISE = 'text and durations go in quotes, like "15m", a number is written like 27.6, and true in lower case'
_WIDE_SIGNS = re.compile("[“”‘’＝，［］｛｝＃\u3000\u00a0]")


def toml_mistake(error: ValueError, text: str) -> str:
    """The line is not quoted: it may hold a password."""
    cure = next((cure for words, cure in _TOML_CURES.items() if re.search(words, str(error))), _TOML_OTHERWISE)
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    line = int(place[1]) if place else text.rstrip().count("\n") + 1
    rest = text.split("\n")[line - 1][int(place[2]) - 1 if place else 0 :]
    if wide := _WIDE_SIGNS.match(rest):
        cure = f"{wide[0]!r} is a word processor's or a full-width sign. Type the plain one"
    elif not place and "end of document" not in str(error):
        return "this is not valid TOML: a number in it has thousands of digits."
    return f"this is not valid TOML at line {line}: {cure}."


def value_mistake(error: msgspec.ValidationError, table: Mapping[str, Any], kind: type[Struct]) -> str:
    """The key, and either the objection of the table's own check or what the key must hold."""
    text, path = str(error), ""
    if located := re.fullmatch(r"(.*) - at `(?:key` in `)?\$\.?(.*)`", text, re.DOTALL):
        text, path = located[1], located[2]
    if isinstance(error.__cause__, ValueError):
        return f"{path}: {text}" if path else text
    if missing := re.match(r"Object missing required field `(.+)`", text):
        return f"{path}: `{missing[1]}` is missing" if path else f"`{missing[1]}` is missing"
    key = path.partition("[")[0]
    wanted: inspect.Type = inspect.type_info(kind)
    value: Any = table
    for step in key.split("."):
        wanted, value = _field_type(wanted, value, step), value.get(step)
    if isinstance(value, str) and (longest := re.match(r"Expected `str` of length <= (\d+)", text)):
        return f"{key}: it is longer than {longest[1]} characters"
    choices = [choice for option in _options(wanted) for choice in getattr(option, "values", ())]
    if isinstance(value, str) and choices and all(isinstance(choice, str) for choice in choices):
        return f"{key}: {value!r} is not known. {suggestion(value, choices)}"
    return f"{key}: must be {_described(wanted)}"


def _field_type(holder: inspect.Type, table: Mapping[str, Any], key: str) -> inspect.Type:
    for option in _options(holder):
        if isinstance(option, inspect.StructType) and option.tag in (None, table.get(option.tag_field or "")):
            return next((field.type for field in option.fields if field.encode_name == key), inspect.StrType())
    return inspect.StrType()  # the tag itself


def _options(wanted: inspect.Type) -> list[inspect.Type]:
    if isinstance(wanted, inspect.Metadata):
        return _options(wanted.type)
    members = wanted.types if isinstance(wanted, inspect.UnionType) else (wanted,)
    return [member for member in members if not isinstance(member, inspect.NoneType)]


def _described(wanted: inspect.Type, *, several: bool = False) -> str:
    options = _options(wanted)
    if any(isinstance(option, inspect.FloatType) for option in options):
        options = [option for option in options if not isinstance(option, inspect.IntType)]
    return " or ".join(dict.fromkeys(_described_option(option, several) for option in options))


def _described_option(wanted: inspect.Type, several: bool) -> str:
    a_list = "lists" if several else "a list"
    match wanted:
        case inspect.LiteralType(values=values):
            return " or ".join(msgspec.json.encode(value).decode() for value in values)
        case inspect.TupleType(item_types=items):
            return f"{a_list} in [brackets] of {len(items)} {_described(items[0], several=True)}"
        case inspect.CollectionType(item_type=item):
            return f"{a_list} in [brackets] of {_described(item, several=True)}"
        case inspect.DictType(value_type=item):
            return f"{_TABLE[several]} of {_described(item, several=True)}"
    words = _SIMPLE.get(wanted.cls if isinstance(wanted, inspect.CustomType) else type(wanted), _TABLE)[several]
    bounds = {"ge": "from", "gt": "above", "le": "up to", "lt": "below"}
    limits = ((word, getattr(wanted, name, None)) for name, word in bounds.items())
    return " ".join([words, *(f"{word} {limit}" for word, limit in limits if limit is not None)])
