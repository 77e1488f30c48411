"""Numbering corrections and rejections so that no number is given twice.

A restored or replaced database would count again from where its backup stood, and `--undo 3` would then take back
another edit than the one that was meant. So the last numbers are also kept in a file beside the database.
"""

from typing import Literal

import msgspec
from msgspec import Struct, structs

from station_agent.durable import write_durably
from station_agent.writer.station import Station

FILE_NAME = "edit-numbers.json"


class _LastNumbers(Struct, frozen=True):
    format: int = 1
    corrections: int = 0
    maintenance: int = 0  # the table that holds the rejections


def next_number(station: Station, table: Literal["corrections", "maintenance"]) -> int:
    """Take the next number of this table. One that is taken and not used leaves a gap, which does no harm."""
    path = station.config.station.data_dir / FILE_NAME
    try:
        last = msgspec.json.decode(path.read_bytes(), type=_LastNumbers)
    except (FileNotFoundError, ValueError):
        last = _LastNumbers()
    sql = f"SELECT max(id) FROM {table} UNION ALL SELECT seq FROM sqlite_sequence WHERE name = '{table}'"
    number: int = 1 + max(getattr(last, table), *(used or 0 for (used,) in station.store.db.execute(sql)))
    write_durably(path, msgspec.json.encode(structs.replace(last, **{table: number})))
    return number
