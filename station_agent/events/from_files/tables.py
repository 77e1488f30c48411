"""A table's columns as the detector's readings."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
from numpy.typing import NDArray

from station_agent.errors import InputError, suggestion
from station_agent.events.detector import LARGEST, Readings, Record, with_service
from station_agent.files.table import Column, ReadOptions, Table
from station_agent.models.manifest import Input
from station_agent.times import from_ms, parse_instant, parse_zone
from station_agent.units import conversion

Remark = Callable[[str], None]


class History:
    """One site's rows. Times without a zone are counted as UTC."""

    def __init__(
        self,
        table: Table,
        options: ReadOptions,
        remark: Remark,
        serviced: Mapping[str, Sequence[int]] | None = None,
        normal: Sequence[tuple[int, int]] = (),
    ) -> None:
        """A station's database also tells when each channel was `serviced`, and which periods were called `normal`."""
        self.normal = normal
        self.table, self.path, self.remark = table, table.path, remark
        self._serviced = serviced or {}
        self._moments = [moment for moment in table.times if moment]
        if not self._moments:
            raise InputError(f"{self.path}: there are no dated rows.")
        sites = sorted({site for site in table.labels.get(table.site_heading or "", ()) if site})
        if len(sites) > 1:
            raise InputError(
                f"{self.path}: column '{table.site_heading}' names {len(sites)} sites ({', '.join(sites[:3])}...), "
                "and normal water is that of one. Give it that site's rows alone."
            )
        self.site = sites[0] if sites else ""
        self.zoned = self._moments[0].tzinfo is not None
        self.zone: tzinfo = parse_zone(options.timezone) if options.timezone else self._moments[0].tzinfo or UTC
        self.times_ms = _milliseconds(self._moments)  # in the file's order
        self._order = np.argsort(self.times_ms, kind="stable")
        for sentence in table.notes:
            remark(f"{self.path}: {sentence}")
        if table.rejected:
            line, reason = table.rejected[0]
            remark(f"{self.path}: left out {len(table.rejected):,} of the rows; the first is line {line}: {reason}")

    def instant(self, text: str) -> int:
        """A time typed on the command line."""
        return parse_instant(text, self.zone)

    def when(self, time_ms: int) -> str:
        return f"{from_ms(time_ms, self.zone):%Y-%m-%d %H:%M}"

    def time_texts(self) -> Sequence[str]:
        """Each row's time in ISO 8601, spelt as the file has it if that is ISO 8601 too."""
        written = self.table.labels.get(self.table.time_heading or "", [])
        with suppress(ValueError):
            if list(map(datetime.fromisoformat, written)) == self._moments:
                return written
        return [moment.isoformat() for moment in self._moments]

    def column(self, name: str) -> Column:
        """The column of that name or heading. One that is blank throughout comes back without values."""
        columns, folded = self.table.columns, name.casefold()
        found = [each for each in columns if each.name == name] or [
            each for each in columns if folded in (each.name.casefold(), each.heading.casefold())
        ]
        if len(found) > 1:
            headings = " and ".join(f"'{each.heading}'" for each in found)
            raise InputError(f"{self.path}: {headings} are both '{name}'. Rename one with --column HEADING=NAME.")
        if found:
            return found[0]
        if any(heading.casefold() == folded for heading in self.table.labels):
            return Column.empty(name, name, None)
        hint = suggestion(name, [each.name for each in columns])
        raise InputError(f"{self.path}: there is no numeric column '{name}'. {hint} --column HEADING=NAME renames one.")

    def readings(self, column: Column, unit: str | None = None) -> Readings:
        """A column's values in time order, and in `unit` if both that and the column's own are known."""
        if not column.values:
            return Readings([], [])
        try:
            factor, offset = conversion(column.unit, unit) if column.unit and unit else (1.0, 0.0)
        except InputError as error:
            raise InputError(f"{self.path}: column '{column.heading}': {error}") from None
        for sentence in self.table.unreadable(column):
            self.remark(f"{self.path}: {sentence}")
        values = np.asarray(column.values)[self._order]
        known = abs(values) < LARGEST
        found = Readings(self.times_ms[self._order][known].tolist(), (values[known] * factor + offset).tolist())
        return with_service(found, self._serviced.get(column.heading, ()))

    def record(self, inputs: Sequence[Input]) -> Record:
        """A model's inputs."""
        return {each.name: self.readings(self.column(each.name), each.unit) for each in inputs}


def _milliseconds(moments: list[datetime]) -> NDArray[np.int64]:
    naive, aware, unit = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
    return np.array([(moment - (aware if moment.tzinfo else naive)) // unit for moment in moments], np.int64)
