"""The rows of a file in which a target and its inputs were all measured."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from station_agent.errors import InputError, suggestion
from station_agent.files.indicators import indicator_key, match_column, unclear_basis
from station_agent.files.names import name_key
from station_agent.files.table import Column, Table
from station_agent.grading.model import Booleans, Integers
from station_agent.models.manifest import Input
from station_agent.models.program import Floats
from station_training.grading.holdout import site_keys

_LARGEST = 1e15  # a larger value is no measurement


class Pairs(Struct, frozen=True):
    table: Table
    rows: Integers  # of the table
    target: Input
    inputs: tuple[Input, ...]
    y: Floats
    x: Floats
    only_site: str | None
    notes: list[str]


def read_pairs(table: Table, target: str, inputs: Sequence[str], only_site: str | None = None) -> Pairs:
    names = [target, *inputs]
    columns = [_column(table, name) for name in names]
    if len({id(column) for column in columns}) < len(columns) or not inputs:
        raise InputError("--target and --inputs must name different columns, each once, and at least one input.")
    values = np.column_stack([np.frombuffer(column.values) for column in columns])
    wanted = _at_site(table, only_site)
    censored = np.column_stack([np.frombuffer(column.qualifiers, np.uint8) for column in columns]).any(axis=1) & wanted
    complete = (abs(values) < _LARGEST).all(axis=1)
    rows = np.flatnonzero(wanted & complete & ~censored)
    notes = []
    if censored.any():
        notes.append(f"Rows left out for a non-detect or an over-range result: {censored.sum()}.")
    if incomplete := wanted.sum() - censored.sum() - len(rows) + len(table.rejected):
        notes.append(f"Rows left out for want of a number for {' or '.join(names)}: {incomplete}.")
    for column in columns:
        notes += table.unreadable(column)
    notes += table.unused({column.heading for column in columns})
    first_input, *others = map(_as_input, names, columns)
    if unitless := [each.name for each in (first_input, *others) if each.unit is None and each.name.lower() != "ph"]:
        notes.append(f"No unit is stated for {', '.join(unitless)}, so each is taken to be in its channel's unit.")
    return Pairs(table, rows, first_input, tuple(others), values[rows, 0], values[rows, 1:], only_site, notes)


def _column(table: Table, name: str) -> Column:
    """Find a column by its own name, or else by any name that the same indicator goes by."""
    found = [each for each in table.columns if name.casefold() in (each.name.casefold(), each.heading.casefold())]
    if not found and (key := indicator_key(name)):
        found = [each for each in table.columns if indicator_key(each.name) == key]
        for column in found:
            if (match := match_column(column)) and match.unclear:
                raise unclear_basis(table.path, column, match)
    found = [column for column in found if column.mapped] or found
    if not found:
        known = suggestion(name, (column.name for column in table.columns))
        raise InputError(f"{table.path} has no column of numbers called '{name}'. {known}")
    if len(found) > 1:
        raise InputError(
            f"{table.path}: columns '{found[0].heading}' and '{found[1].heading}' could both be {name}. "
            f"Choose one, as in --column '{found[0].heading}={name}'."
        )
    return found[0]


def _as_input(name: str, column: Column) -> Input:
    """Name an input as the station's channel is named: as the user typed it, less a unit from the heading."""
    match = match_column(column)
    return Input(name=column.name if name == column.heading else name, unit=match.unit if match else column.unit)


def _at_site(table: Table, site: str | None) -> Booleans:
    if site is None:
        return np.ones(len(table.lines), np.bool_)
    if not table.site_heading:
        raise InputError(f"{table.path}: --only-site needs a column of sites. Name it with --site.")
    here: Booleans = site_keys(table) == name_key(site)
    if not here.any():
        names = list(dict.fromkeys(map(str.strip, table.labels[table.site_heading])))
        raise InputError(f"{table.path} has no site '{site}'. {suggestion(site, names[:2000])[:300]}")
    return here
