"""Read a standard from its limit table: one that comes with the program, or a user's own in the same format.

In the built-in tables, `sources_agreeing` counts the public transcriptions that give the same row.
"""

import csv
import math
import os.path
import re
from itertools import pairwise
from pathlib import Path
from unicodedata import normalize

from msgspec import Struct, structs

from station_agent.errors import InputError, suggestion
from station_agent.grading.from_files.saved_rows import decimal_marks, parse_cell, saved_rows
from station_agent.grading.standards import NUMERALS, Indicator, Limits, Standard, worse_than
from station_agent.records import NOT_DETECTED
from station_agent.units import same_unit

WATER_BODIES = ("river", "lake")
_LAKE_ROW = "_lake"
_MOST_INDICATORS = 1000
_LARGEST_BYTES = 2**20  # the resident process reads the table too
_LONGEST_CELL = 100  # characters, of a cell that is used; a note may be longer
_USED_COLUMNS = ("key", "name_en", "name_zh", "unit", "basis", "direction")
_LARGEST_VALUE = 1e15
_PH_SCALE, _MOST_OXYGEN_MG_L = (0.0, 14.0), 100.0
_SIGNED_UNITS = ("mV", "degC")
_DIRECTIONS = {"<=": "le", "≤": "le", "<": "lt", ">=": "ge", "≥": "ge", ">": "gt"}


class _BuiltIn(Struct, frozen=True):
    title: str
    acceptable: int
    last_label: str | None = None  # None: "worse than" the last class with a limit


BUILT_IN = {
    "gbt14848": _BuiltIn("GB/T 14848-2017", acceptable=3, last_label="V"),
    "gb3838": _BuiltIn("GB 3838-2002", acceptable=3),
    "gb3097": _BuiltIn("GB 3097-1997", acceptable=2),
}


def load_standard(name: str, water_body: str | None = None, folder: Path = Path()) -> Standard:
    """`name` is a built-in standard, or the path of a table, which starts at `folder` if it is relative."""
    if short_name := _built_in_name(name):
        path, about = Path(__file__).with_name("tables") / f"{short_name}.csv", BUILT_IN[short_name]
        with path.open(encoding="utf-8", newline="") as file:
            rows = list(enumerate(csv.reader(file), 1))
    else:
        path = folder / name
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises if the name is too long)
            raise InputError(f"'{name}' is neither a standard nor a file of limits. {suggestion(name, BUILT_IN)}")
        if path.stat().st_size > _LARGEST_BYTES:
            raise InputError(f"{path}: a limit table may be up to {_LARGEST_BYTES >> 20} MiB. Save only the limits.")
        about, rows = _BuiltIn(path.name, acceptable=3), saved_rows(path)
    classes, indicators = _parse_table(path, rows)
    water_body = water_body.strip().lower() if water_body else None
    return Standard(
        name=path.stem,
        title=about.title,
        water_body=water_body,
        labels=(*classes, about.last_label or worse_than(classes[-1])),
        acceptable=min(about.acceptable, len(classes)),
        indicators=_for_water_body(about.title, indicators, water_body),
    )


def _built_in_name(name: str) -> str | None:
    """gb3838 for GB3838, GB 3838-2002 and the like."""
    spelled = re.sub(r"[\s/_-]", "", name).lower()
    for short_name, about in BUILT_IN.items():
        if spelled in (short_name, re.sub(r"[\s/-]", "", about.title).lower()):
            return short_name
    return None


def _for_water_body(title: str, indicators: dict[str, Indicator], water_body: str | None) -> dict[str, Indicator]:
    """A row `tp_lake` stands in for the row `tp` at lakes and reservoirs."""
    lake_rows = {key.removesuffix(_LAKE_ROW): row for key, row in indicators.items() if key.endswith(_LAKE_ROW)}
    if not lake_rows and water_body:
        raise InputError(f"{title} has the same limits for every water body. Leave the water body out.")
    if lake_rows and water_body not in WATER_BODIES:
        raise InputError(
            f"{title} has other limits for {', '.join(lake_rows)} in lakes and reservoirs than in rivers. Say which "
            "this is: --water-body river or lake on the command line, water_body in the configuration."
        )
    chosen = {key: row for key, row in indicators.items() if not key.endswith(_LAKE_ROW)}
    if water_body == "lake":
        chosen |= {key: structs.replace(row, key=key) for key, row in lake_rows.items()}
    return chosen


def _parse_table(path: Path, rows: list[tuple[int, list[str]]]) -> tuple[tuple[str, ...], dict[str, Indicator]]:
    start = next((at for at, (_, cells) in enumerate(rows) if "key" in map(str.lower, cells)), None)
    if start is None:
        raise InputError(
            f"{path}: no header row was found. A limit table has the columns key, unit, direction, I, II..."
        )
    header = [normalize("NFKC", cell).lower().removesuffix("类") for cell in rows[start][1]]
    classes = tuple(numeral for numeral in NUMERALS[:-1] if numeral.lower() in header)
    for needed in ("unit", "direction", *NUMERALS[: max(len(classes), 1)]):
        if header.count(needed.lower()) != 1:
            raise InputError(f"{path}, line {rows[start][0]}: the header needs exactly one column '{needed}'.")
    if not 0 < len(rows) - start - 1 <= _MOST_INDICATORS:
        raise InputError(f"{path}: a limit table has 1 to {_MOST_INDICATORS:,} rows below its header.")
    indicators: dict[str, Indicator] = {}
    marks = decimal_marks(rows)
    for line, cells in rows[start + 1 :]:
        if cells == rows[start][1]:
            continue
        row = dict(zip(header, [*cells, *[""] * len(header)], strict=False))
        try:
            if any(cells[len(header) :]) and header[-1] != "note":
                raise ValueError("the row has more cells than the header. Put quotes round a cell that holds a comma")
            indicator = _parse_indicator(row, classes, marks)
            if indicator.key in indicators:
                raise ValueError(f"'{indicator.key}' is listed twice. Keep one row")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None
        indicators[indicator.key] = indicator
    return classes, indicators


def _parse_indicator(row: dict[str, str], classes: tuple[str, ...], marks: str) -> Indicator:
    for column in (*_USED_COLUMNS, *classes):
        if len(row.get(column.lower(), "")) > _LONGEST_CELL:
            raise ValueError(f"the cell under '{column}' is longer than {_LONGEST_CELL} characters. Shorten it")
    key = normalize("NFKC", row["key"]).lower()
    if not key or re.search(r"[,;]", key):
        raise ValueError("the row needs a key: a short name such as nh3n, without commas or semicolons")
    cells = [normalize("NFKC", row[numeral.lower()]) for numeral in classes]
    direction = normalize("NFKC", row["direction"]).lower().removesuffix(".")
    sides = _parse_sides(_DIRECTIONS.get(direction, direction), cells, marks)
    basis = row.get("basis", "")
    return Indicator(
        key=key,
        name_en=row.get("name_en") or key,
        name_zh=row.get("name_zh", ""),
        unit=f"{row['unit']} as {basis[3:]}" if basis.lower().startswith("as ") else row["unit"],
        sides=sides,
        possible=_possible(key, row["unit"], sides),
        official=not row.get("note", "").lower().startswith("not assessed"),
    )


def _possible(key: str, unit: str, sides: tuple[Limits, ...]) -> tuple[float, float]:
    if key == "ph":
        return _PH_SCALE
    if key == "do" and same_unit(unit, "mg/L"):  # as a saturation it can pass 100
        return 0.0, _MOST_OXYGEN_MG_L
    signed = any(same_unit(unit, each) for each in _SIGNED_UNITS) or any(min(side.values) < 0 for side in sides)
    return -_LARGEST_VALUE if signed else 0.0, _LARGEST_VALUE


def _parse_sides(direction: str, cells: list[str], marks: str) -> tuple[Limits, ...]:
    if direction == "none":
        return ()
    if direction not in ("le", "lt", "ge", "gt", "range"):
        raise ValueError(f"'{direction}' is not a direction. Write le, lt, ge, gt, range or none")
    while cells and not cells[-1]:
        cells.pop()
    if not cells or "" in cells:
        raise ValueError("a limit is empty. Only the last classes may have none; repeat a limit that classes share")
    sides: tuple[Limits, ...]
    if direction == "range":
        lows, highs = zip(*(_parse_range(cell, marks) for cell in cells), strict=True)
        middle = (lows[0] + highs[0]) / 2
        sides = (Limits(1, highs, middle), Limits(-1, lows, middle))
    else:
        limits = tuple(_parse_limit(cell, marks) for cell in cells)
        sign = 1 if direction[0] == "l" else -1
        sides = (Limits(sign, limits, limits[0] - sign * abs(limits[0]), strict=direction[1] == "t"),)
    if any(side.sign * (worse - better) < 0 for side in sides for better, worse in pairwise(side.values)):
        raise ValueError(f"a worse class has a stricter limit than a better one. Check them against '{direction}'")
    return sides


def _parse_range(cell: str, marks: str) -> tuple[float, float]:
    ends = [_parse_limit(end, marks) for end in re.split(r"\.\.|[~–]|to|(?<=\d) ?-", cell)]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"'{cell}' is not a range. Write it like 6.5..8.5")
    return ends[0], ends[1]


def _parse_limit(cell: str, marks: str) -> float:
    found = parse_cell(cell.replace("不得检出", "ND"), marks)
    if found.qualifier == NOT_DETECTED:
        return 0.0
    if math.isnan(found.value) or abs(found.value) >= _LARGEST_VALUE:
        raise ValueError(f"'{cell}' is not a number that can be a limit. Write it like 0.05")
    return found.value
