"""TOML tables to typed structs, with errors that name the key and the cure."""

import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, structs

from station_agent.config.wording import value_mistake
from station_agent.errors import InputError, suggestion
from station_agent.times import Duration

S = TypeVar("S", bound=Struct)


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put the place in front of whatever is refused inside."""
    try:
        yield
    except (InputError, ValueError) as error:
        text = str(error)
        raise InputError(f"{place} {text}{'' if text.endswith(('.', '?')) else '.'}") from None


def keys_of(kind: type[Struct]) -> set[str]:
    return set(kind.__struct_encode_fields__)


def only(table: Mapping[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key in keys}


def refuse_unknown(table: Mapping[str, Any], known: set[str], within: str = "") -> None:
    for key in table:
        if key not in known:
            raise InputError(f"unknown key '{within}{key}'. {suggestion(key, known)}")


def convert(table: Mapping[str, Any], kind: type[S], folder: Path) -> S:
    """Check a table and make a `kind` of it. Relative paths start at `folder`."""

    def decode(wanted: type, value: object) -> object:
        try:
            if wanted is Duration:
                return Duration.parse(str(value))
        except InputError as error:
            raise ValueError(str(error)) from None
        if not isinstance(value, str):
            raise TypeError("a path is text")
        if "\0" in value:
            raise ValueError("a path cannot hold the character \\u0000")
        try:
            return folder / Path(value).expanduser()
        except RuntimeError:
            raise ValueError(f"there is no home folder for {value}") from None

    _check_keys(table, kind, "")
    try:
        return msgspec.convert(table, kind, dec_hook=decode)
    except msgspec.ValidationError as error:
        raise InputError(value_mistake(error, table, kind)) from None


def _check_keys(table: Mapping[str, Any], kind: type[Struct], within: str) -> None:
    tag_field = kind.__struct_config__.tag_field
    refuse_unknown(table, keys_of(kind) | ({tag_field} if tag_field else set()), within)
    if not any(isinstance(value, dict) for value in table.values()):
        return
    for field in structs.fields(kind):
        if isinstance(inner := table.get(field.encode_name), dict):
            options = [
                option for option in _options(field.type) if isinstance(option, type) and issubclass(option, Struct)
            ]
            for option in options:
                config = option.__struct_config__
                if config.tag_field is None or inner.get(config.tag_field) == config.tag:
                    _check_keys(inner, option, f"{within}{field.encode_name}.")
                    break
            else:
                if options:
                    tags = [str(option.__struct_config__.tag) for option in options]
                    key = str(options[0].__struct_config__.tag_field)
                    raise InputError(f"{field.encode_name}.{key} is not known. {suggestion(str(inner.get(key)), tags)}")


def _options(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the values of a Literal, flattened."""
    if typing.get_origin(annotation) in (dict, tuple, list) or not typing.get_args(annotation):
        return (annotation,)
    return tuple(option for argument in typing.get_args(annotation) for option in _options(argument))
