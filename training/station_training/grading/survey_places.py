"""Where the sites are: from a list of coordinates, or from the laboratory sheet's own columns."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.files.names import name_key
from station_agent.files.table import Table
from station_agent.grading.from_files.saved_rows import saved_rows

_WORD = r"(?:^|[^a-z])(?:{})(?:$|[^a-z])"
# The headings of the eastward and the northward coordinate, and whether they are in degrees.
_AXES = (
    (_WORD.format("lon|long|lng|longitude") + "|经度|东经", _WORD.format("lat|latitude") + "|纬度|北纬", True),
    (_WORD.format("easting"), _WORD.format("northing"), False),
    (r"^x(?:$|[\s(_]*m\b|坐标)", r"^y(?:$|[\s(_]*m\b|坐标)", False),
)
_PART = r"(\d{1,9}(?:[.,]\d+)?(?:e[-+]?\d{1,2})?)"
_ANGLE = re.compile(
    rf"([-+nsew]?)\s*{_PART}(?:[°o度d:\s]+(?:{_PART}(?:['′’分:\s]+(?:{_PART}[\"'′”秒]*)?)?)?)?\s*([nsew]?)"
)
_LONGEST_ANGLE = 60  # characters
_NO_VALUE = ("", "-", "--", "/", "na", "n/a", "nan")
_CURE = "Write degrees like 117.01 or 117°00'36\"E, and check that the two are not swapped."


class Places(Struct):
    points: dict[str, tuple[float, float]] = {}  # by name_key: (east, north)
    in_degrees: bool = True
    faults: list[str] = []  # for each site whose coordinates are not a place: where they stand, and what they are

    def warnings(self) -> list[str]:
        if not self.faults:
            return []
        others = f" Sites left off for this reason: {len(self.faults)}." if len(self.faults) > 1 else ""
        return [f"{self.faults[0]}, so it is ranked but left off the map.{others} {_CURE}"]


def places_in_sheet(table: Table) -> Places:
    """The coordinates in the sheet's own columns. It may have none."""
    assert table.site_heading is not None
    columns: dict[str, Sequence[str | float]] = {
        column.heading: [column.unreadable.get(row, value) for row, value in enumerate(column.values)]
        for column in table.columns
        if any(re.search(pattern, name_key(column.heading)) for *patterns, _ in _AXES for pattern in patterns)
    }
    return _places(table.path, table.lines, table.labels[table.site_heading], columns | table.labels)


def read_places(path: Path, site_names: Sequence[str]) -> Places:
    """Read a list of coordinates. Its column of sites is the one that holds most of their names."""
    rows = saved_rows(path)
    start = next((at for at, (_, cells) in enumerate(rows) if _find_axes(cells)), len(rows))
    body = rows[start + 1 :]
    if not body:
        raise InputError(f"{path}: no coordinates were found. It needs the columns site, longitude and latitude.")
    columns = {
        heading: [cells[at] if at < len(cells) else "" for _, cells in body]
        for at, heading in enumerate(rows[start][1])
    }
    wanted = set(map(name_key, site_names))
    written = max(columns.values(), key=lambda cells: len(wanted.intersection(map(name_key, cells))))
    names = [name if name_key(name) in wanted else None for name in written]  # other rows need not be places
    places = _places(str(path), [line for line, _ in body], names, columns)
    if places.faults and not places.points:
        raise InputError(f"{places.faults[0]}. {_CURE}")
    if not places.points:
        raise InputError(
            f"{path} gives coordinates for none of the sites. Name them as the samples do: '{site_names[0]}'."
        )
    return places


def _find_axes(headings: Sequence[str]) -> tuple[str, str, bool] | None:
    for *patterns, in_degrees in _AXES:
        east, north = (
            next((heading for heading in headings if re.search(pattern, name_key(heading))), None)
            for pattern in patterns
        )
        if east and north and east != north:
            return east, north, in_degrees
    return None


def _places(
    path: str, lines: Sequence[int], names: Sequence[str | None], columns: Mapping[str, Sequence[str | float]]
) -> Places:
    if (axes := _find_axes(list(columns))) is None:
        return Places()
    east_heading, north_heading, in_degrees = axes
    places = Places(in_degrees=in_degrees)
    # The last row of a site stands, so only that one is parsed.
    located = {
        name: (line, cells)
        for line, name, *cells in zip(lines, names, columns[east_heading], columns[north_heading], strict=True)
        if name and all(str(cell).strip().lower() not in _NO_VALUE for cell in cells)
    }
    for name, (line, cells) in located.items():
        east, north = map(_coordinate, cells)
        if not math.isfinite(east + north) or (in_degrees and (abs(east) > 360 or abs(north) > 90)):
            places.faults.append(
                f"{path}, line {line}: {east_heading} '{cells[0]!s:.40}' and {north_heading} '{cells[1]!s:.40}' of "
                f"'{name}' are not a place"
            )
        elif east or north:  # 0, 0 is how a receiver without a fix says "unknown"
            places.points[name_key(name)] = (east, north)
    return places


def _coordinate(cell: str | float) -> float:
    """Read decimal degrees, or degrees, minutes and seconds. NaN if it is neither."""
    text = " ".join(normalize("NFKC", str(cell)).lower().replace("−", "-").split())
    if len(text) > _LONGEST_ANGLE or not (found := _ANGLE.fullmatch(text)):
        return math.nan
    *leading, _ = filter(None, found.group(2, 3, 4))
    if not all(part.isdigit() for part in leading):  # only the last part has a fraction: 36.6O1 is not 36.6° 1′
        return math.nan
    whole, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.group(2, 3, 4))
    size = whole + minutes / 60 + seconds / 3600 if max(minutes, seconds) <= 60 else math.nan
    return -size if {found[1], found[5]} & {"-", "s", "w"} else size
