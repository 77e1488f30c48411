"""Which column of a file belongs to which channel, and in what unit."""

import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct, structs

from station_agent import units
from station_agent.config.schema import Config
from station_agent.errors import InputError, suggestion
from station_agent.files.indicators import Match, fold, match_column, unclear_basis
from station_agent.files.measurements import LEFT_OUT
from station_agent.files.table import Column, Table
from station_agent.quality.derived.kinds import Barometric, pascals
from station_agent.station.importing.report import FileReport
from station_agent.station.lineage import derived_from

# How a column found its channel, the surest way first.
_BY_OPTION, _BY_SOURCE, _BY_NAME, _BY_LABEL, _BY_INDICATOR = range(5)
_SCALED_UNIT = re.compile(r"(0?\.0*1|10+) ?([^\d\s].*)")  # 0.1 mm


class Link(Struct):
    column: Column
    channel: str
    rank: int
    factor: float = 1.0
    offset: float = 0.0
    raw: bool = False  # the channel's own logger wrote it, so the channel's calibration applies


def names_column(wanted: str, heading: str, name: str) -> bool:
    return " ".join(wanted.split()).casefold() in (" ".join(text.split()).casefold() for text in (heading, name))


def title(column: Column) -> str:
    """Some long tables head every parameter alike, and only the name tells them apart."""
    return column.heading if column.mapped or fold(column.name) in fold(column.heading) else column.name


class Matcher:
    def __init__(self, config: Config, source: str | None = None) -> None:
        """With a watched `source`, only its channels are matched."""
        self._config = config
        self._watching = source is not None
        self._names = [name for name, channel in config.channels.items() if source in (None, channel.source)]
        self._columns = {
            name: point.column
            for each in config.sources.values()
            if each.type == "file"
            for name, point in each.points.items()
        }
        self._feeds = {feed.channel: feed.indicator for binding in config.bindings.values() for feed in binding.feeds}
        self._meanings = {name: self._meaning(name) for name in self._names}
        self._compensations = {
            name: channel.derive for name, channel in config.channels.items() if isinstance(channel.derive, Barometric)
        }

    def links(self, table: Table, report: FileReport) -> list[Link]:
        """Raises InputError where a match would be a guess."""
        found: dict[str, list[Link]] = {}
        for column in table.columns:
            if link := self._link(table, column):
                found.setdefault(link.channel, []).append(link)
        links = [link for rivals in found.values() for link in self._best(table, rivals)]
        if table.file_format != "table":
            links = self._of_a_logger(table, links, report)
        for link in links:
            self._convert(table, link, report)
        return links

    def no_match(self, path: str, headings: list[str]) -> InputError:
        if not self._names:
            return InputError(f"{path}: {self._config.path} has no channels. Add a [channels.NAME] table for each.")
        return InputError(
            f"{path}: no column matches a channel. The columns are {', '.join(headings)}; the channels are "
            f"{', '.join(self._names)}. Say which is which with --column 'HEADING=CHANNEL'."
        )

    def _meaning(self, name: str) -> Match | None:
        unit = self._config.channels[name].unit
        for called in (self._feeds[name].key if name in self._feeds else name, self._config.label(name)):
            if match := match_column(Column.empty(called, called, unit)):
                return match
        return None

    def _candidates(self, column: Column) -> Iterator[tuple[int, str]]:
        match, spellings = match_column(column), {fold(column.name), fold(column.heading)} - {""}
        # A pH channel has no unit that would refuse the voltage which sondes log beside the pH.
        electrode = match and match.key == "ph" and match.unit in ("mV", "V") and not column.mapped
        for name in self._names:
            meaning = self._meanings[name]
            if wanted := None if column.mapped else self._columns.get(name):
                if names_column(wanted, column.heading, column.name):
                    yield _BY_SOURCE, name
                    continue
                if self._watching:
                    continue
            if electrode and meaning and not self._fits(column, name):
                continue
            if name == column.name or (fold(name) in spellings and column.name not in self._names):
                yield _BY_NAME, name
            elif fold(self._config.label(name)) in spellings:
                yield _BY_LABEL, name
            elif match and meaning and match.key == meaning.key:
                yield _BY_INDICATOR, name

    def _link(self, table: Table, column: Column) -> Link | None:
        if column.mapped and column.name == LEFT_OUT:
            return None
        candidates = sorted(self._candidates(column))
        if not candidates:
            if column.mapped:
                raise InputError(
                    f"{table.path}: --column: there is no channel '{column.name}'. "
                    + suggestion(column.name, self._names)
                )
            return None
        rank = candidates[0][0]
        names = [name for each, name in candidates if each == rank]
        fitting = [name for name in names if self._fits(column, name)] or names[:1]
        if len(fitting) > 1:
            raise InputError(
                f"{table.path}: column '{column.heading}' could be for channel {' or '.join(fitting)}. "
                f"Say which with --column '{column.heading}=CHANNEL'."
            )
        return Link(column, fitting[0], _BY_OPTION if column.mapped else rank)

    def _fits(self, column: Column, name: str) -> bool:
        try:
            units.conversion(column.unit or self._config.units[name], self._config.units[name])
        except InputError:
            return False
        return True

    def _best(self, table: Table, rivals: list[Link]) -> list[Link]:
        """A long table has a column for each unit of one parameter, and these share a channel."""
        rank = min(link.rank for link in rivals)
        best = [link for link in rivals if link.rank == rank]
        best = [link for link in best if self._fits(link.column, link.channel)] or best
        filled = [
            link for link in best if any(value == value for value in link.column.values) or any(link.column.qualifiers)
        ]
        if len({fold(title(link.column)) for link in filled}) > 1 and rank != _BY_OPTION:
            headings = " and ".join(f"'{title(link.column)}'" for link in filled)
            raise InputError(
                f"{table.path}: columns {headings} could each be channel {best[0].channel}. "
                f"Say which with --column 'HEADING={best[0].channel}'."
            )
        return best

    def _of_a_logger(self, table: Table, links: list[Link], report: FileReport) -> list[Link]:
        """Level loggers call their reading LEVEL with the air still in it, and barometers call theirs the same."""
        for name, kind in self._compensations.items():
            compensated = {name, *derived_from(self._config, [name])}
            for link in links:
                if link.rank > _BY_SOURCE and link.channel in compensated and kind.barometer:
                    option = f"--column '{link.column.heading}="
                    raise InputError(
                        f"{table.path}: column '{link.column.heading}' may still include the air's pressure. Pass "
                        f"{option}{kind.pressure}' for a logger in the water, {option}{kind.barometer}' for the "
                        f"barometer, or {option}{link.channel}' if it has been compensated."
                    )
        barometers = {kind.barometer for kind in self._compensations.values()}
        guessed_temperatures = [
            link
            for link in links
            if link.rank > _BY_SOURCE and (meaning := self._meanings[link.channel]) and meaning.key == "temp"
        ]
        others = [link for link in links if link not in guessed_temperatures]
        if guessed_temperatures and others and all(link.channel in barometers for link in others):
            report.note("A barometer's temperature is the air's, so it is left out unless --column names it.")
            return others
        return links

    def _convert(self, table: Table, link: Link, report: FileReport) -> None:
        column, name = link.column, link.channel
        channel, meaning = self._config.channels[name], self._meanings[name]
        link.raw = (
            self._watching
            or link.rank == _BY_SOURCE
            or (self._columns.get(name, "") is None and link.rank > _BY_OPTION)
        )
        if link.raw and (channel.scale != 1 or channel.offset):
            return
        unit, wanted, scale = column.unit, channel.unit, 1.0
        if unit and not units.is_known(unit) and (scaled := _SCALED_UNIT.fullmatch(unit)):
            scale, unit = float(scaled[1]), scaled[2]
        match = match_column(structs.replace(column, unit=unit))
        if match and meaning and match.key == meaning.key:
            if match.unclear and not meaning.unclear and link.rank != _BY_SOURCE:
                raise unclear_basis(table.path, column, match)
            if meaning.unclear and not match.unclear and link.rank == _BY_INDICATOR:
                raise InputError(
                    f"{table.path}: channel {name} does not say whether it counts the element or the whole ion. Give "
                    f"it a unit like 'mg/L as N', or take it as it is with --column '{column.heading}={name}'."
                )
            unit, wanted = match.unit, meaning.unit or wanted
            if unit is None and match.is_key and name in self._feeds and not link.raw and self._feeds[name].needs_unit:
                unit = self._feeds[name].unit
                report.note(f"'{column.heading}' states no unit, so it is taken to be in the standard's, {unit}.")
        if not unit and wanted:
            report.note(f"'{column.heading}' states no unit, so it is taken to be in the channel's, {channel.unit}.")
        if unit and wanted:
            link.factor, link.offset = self._conversion(table, link, unit, wanted)
        link.factor *= scale
        if (link.factor, link.offset) != (1, 0):
            report.note(f"'{column.heading}' is converted from {column.unit or unit} to {channel.unit}.")

    def _conversion(self, table: Table, link: Link, unit: str, wanted: str) -> tuple[float, float]:
        try:
            return units.conversion(unit, wanted)
        except InputError as error:
            compensated = any(link.channel in kind.inputs for kind in self._compensations.values())
            if compensated or (table.file_format.startswith("Diver") and fold(link.column.name) == "pressure"):
                with suppress(InputError):
                    return pascals(unit) / pascals(wanted), 0.0
            raise InputError(
                f"{table.path}: column '{link.column.heading}' does not fit channel {link.channel}: {error} Give its "
                f"true channel or unit with --column '{link.column.heading}=CHANNEL:UNIT', "
                f"or leave it out with '{link.column.heading}={LEFT_OUT}'."
            ) from None
