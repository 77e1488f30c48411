"""Inserting many rows with each statement, which costs half as much as one row at a time."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_ROWS_PER_INSERT = 125

ExecuteMany = Callable[[str, Iterable[Sequence[Any]]], sqlite3.Cursor]


def insert_flat(execute_many: ExecuteMany, insert: str, row: str, flat: Sequence[Any]) -> int:
    """`insert` ends in VALUES, `row` is like (?,?), and `flat` is row after row. Returns how many were inserted."""
    width = row.count("?")
    whole = len(flat) - len(flat) % (width * _ROWS_PER_INSERT)
    inserted = 0
    for rows, start, stop in ((_ROWS_PER_INSERT, 0, whole), (1, whole, len(flat))):
        batches = (flat[at : at + width * rows] for at in range(start, stop, width * rows))
        inserted += execute_many(f"{insert} {','.join([row] * rows)}", batches).rowcount
    return inserted
