"""Which column of a file belongs to which channel, and in what unit."""

import re
from collections.abc import Iterator
from functools import partial

from msgspec import Struct, structs

from station_agent import units
from station_agent.config.lineage import derived_from
from station_agent.config.schema import Config
from station_agent.errors import InputError, suggestion
from station_agent.files.headings import unread_brackets, words
from station_agent.files.indicators import Match, fold, match_column, unclear_basis
from station_agent.files.measurements import LEFT_OUT
from station_agent.files.resemblance import lookalikes, repeat_of
from station_agent.files.table import Column, Table, column_option, encoding_hint
from station_agent.files.vendors import LOGGERS
from station_agent.importing.report import FileReport
from station_agent.quality.derived.kinds import Barometric, Elevation, pascals

# How a column found its channel, the surest way first.
_BY_OPTION, _BY_SOURCE, _BY_NAME, _BY_LABEL, _BY_INDICATOR = range(5)
# A name can say which zero a plain unit counts from, as in "Depth to water (m)".
_ZEROS_IN_NAMES = {
    "depth": re.compile(r"depth to|below (?:ground|land|surface|toc|top)|埋深", re.IGNORECASE),
    "asl": re.compile(r"elevation|above (?:mean )?(?:sea|datum)|高程|标高", re.IGNORECASE),
    "absolute": re.compile(r"\babs(?:olute)?\b|绝压", re.IGNORECASE),
}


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
    """What to call a column: its heading, or its name where the heading is a code or is shared, like "Value"."""
    return column.heading if column.mapped or fold(column.name) in fold(column.heading) else column.name


def _with_zero(unit: str, zero: str | None) -> str:
    """The unit counted from `zero`, unless it has a basis already or is not of that quantity."""
    bare, basis = units.split_basis(unit)
    return f"{bare} {zero}" if zero and not basis and units.zero_kind(f"{bare} {zero}") else unit


def _is_surveyed(unit: str) -> bool:
    """Whether a length counts from a datum, the ground or the casing, and so is no height of water."""
    return units.zero_kind(unit) in ("elevation", "depth") and units.split_basis(unit)[1] != "depth"


def _hides_a_unit(column: Column) -> bool:
    """Whether a heading with no unit that was understood may state one all the same, as RiverLevelCm does."""
    last_word = words(column.heading).rpartition(" ")[2]
    return not column.unit and bool(unread_brackets(column.heading) or units.quantity(last_word) not in (None, "none"))


def _unit_of(column: Column) -> str | None:
    named = (zero for zero, pattern in _ZEROS_IN_NAMES.items() if pattern.search(column.heading))
    return column.unit and _with_zero(column.unit, next(named, None))


class Matcher:
    def __init__(self, config: Config, source: str | None = None) -> None:
        """With a watched `source`, only its channels are matched."""
        self._config = config
        self._watching = source is not None
        self._names = [name for name, channel in config.channels.items() if source in (None, channel.source)]
        points = {
            name: point for each in config.sources.values() if each.is_watched for name, point in each.points.items()
        }
        self._columns = {name: point.column for name, point in points.items()}
        self._column_units = {name: point.column_unit for name, point in points.items()}
        self._encoding: str | None = None  # of the last table
        self._feeds = {feed.channel: feed.indicator for binding in config.bindings.values() for feed in binding.feeds}
        self._meanings = {name: self._meaning(name) for name in self._names}
        self._compensations = {
            name: channel.derive for name, channel in config.channels.items() if isinstance(channel.derive, Barometric)
        }

    def links(self, table: Table, report: FileReport) -> list[Link]:
        """The columns that feed a channel, with their conversions. Raises InputError where a match would be a guess."""
        found: dict[str, list[Link]] = {}
        self._encoding = table.encoding
        for column in table.columns:
            if link := self._link(table, column):
                found.setdefault(link.channel, []).append(link)
        links = [link for rivals in found.values() for link in self._best(table, rivals)]
        self._check_lookalikes(table, links, report)
        if not self._watching:
            self._check_repeats(table, links)
        if table.file_format in LOGGERS:
            links = self._of_a_logger(table, links, report)
        for link in links:
            self._convert(table, link, report)
        linked = {id(link.column) for rivals in found.values() for link in rivals}
        unmatched = [
            each.heading for each in table.columns if not (id(each) in linked or each.mapped or match_column(each))
        ]
        for hint in encoding_hint(table.encoding, unmatched):
            report.note(hint)
        return links

    def _cure(self, column: Column, target: str) -> str:
        """How to say that a column is a channel's. `target` is CHANNEL or CHANNEL:UNIT."""
        if not self._watching:
            return column_option(title(column), target)
        name, _, unit = target.partition(":")
        return (
            f'column = "{title(column)}"' + (f' and column_unit = "{unit}"' if unit else "") + f" in [channels.{name}]"
        )

    def _check_lookalikes(self, table: Table, links: list[Link], report: FileReport) -> None:
        """Refuse a column that resembles a channel which gets nothing. If a watched file has other matches, note it."""
        fed = {link.channel for link in links} | set(report.used.values())
        keys = {name: meaning.key for name, meaning in self._meanings.items() if meaning}
        lacking = {
            key: name
            for name, key in keys.items()
            if key not in {keys.get(each) for each in fed}
            and not (self._config.channels[name].derive or self._columns.get(name))
        }
        free = [column for column in table.columns if all(link.column is not column for link in links)]
        doubts = [
            f"column '{title(column)}' looks like channel {lacking[key]}, which the file otherwise lacks. If it is, "
            f"say so with {self._cure(column, lacking[key] + (':UNIT' if _hides_a_unit(column) else ''))}"
            + ("." if self._watching else f"; if not, with {self._cure(column, LEFT_OUT)}.")
            for column, key in lookalikes(free, {key: self._channel_unit(name) for key, name in lacking.items()})
        ]
        if doubts and not (self._watching and links):
            raise InputError(f"{table.path}: " + "\n  ".join(doubts))
        for doubt in doubts:
            report.note(f"The {doubt}")

    def _check_repeats(self, table: Table, links: list[Link]) -> None:
        """Refuse to take the first of two columns with one heading, which may be of two gauges."""
        for link in links:
            if link.rank > _BY_SOURCE and (second := repeat_of(table, link.column)):
                raise InputError(
                    f"{table.path}: two columns are headed '{link.column.heading}'. Take the first with "
                    f"{self._cure(link.column, link.channel)}, or the second with "
                    f"{column_option(second.heading, link.channel)}."
                )

    def no_match(self, path: str, headings: list[str]) -> InputError:
        if not self._names:
            return InputError(f"{path}: {self._config.path} has no channels. Add a [channels.NAME] table for each.")
        cure = "`column` in each channel" if self._watching else "--column 'HEADING=CHANNEL'"
        return InputError(
            f"{path}: no column matches a channel. The columns are {', '.join(headings)}; the channels are "
            f"{', '.join(self._names)}. Say which is which with {cure}."
            + "".join(f" {hint}" for hint in encoding_hint(self._encoding, headings))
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
                f"Say which with {self._cure(column, 'CHANNEL')}."
            )
        return Link(column, fitting[0], _BY_OPTION if column.mapped else rank)

    def _implied_zero(self, name: str) -> str | None:
        """The zero that a channel counts from by its other settings, whatever its unit says."""
        channel = self._config.channels[name]
        for kind in self._compensations.values():
            if name in kind.inputs:
                return "gauge" if kind.vented else "absolute"
        is_elevation = channel.measures == "elevation" or isinstance(channel.derive, Elevation)
        return "depth" if channel.is_depth else "asl" if is_elevation else None

    def _channel_unit(self, name: str) -> str:
        return _with_zero(self._config.channels[name].unit, self._implied_zero(name))

    def _fits(self, column: Column, name: str) -> bool:
        try:
            units.conversion(_unit_of(column) or self._config.units[name], self._channel_unit(name))
        except InputError:
            return False
        return True

    def _best(self, table: Table, rivals: list[Link]) -> list[Link]:
        """Of the columns that match one channel, those to use. A long table has one for each unit of a parameter."""
        named = [link for link in rivals if link.rank <= _BY_SOURCE]
        fitting = named or [link for link in rivals if self._fits(link.column, link.channel)] or rivals
        rank = min(link.rank for link in fitting)
        best = [link for link in fitting if link.rank == rank]
        best = [link for link in best if self._fits(link.column, link.channel)] or best
        filled = [link.column for link in best if not link.column.is_empty()]
        zeros = {
            units.split_basis(column.unit)[1] for column in filled if units.zero_kind(column.unit or "") and column.unit
        }
        if len(zeros) > 1 or (len({fold(title(column)) for column in filled}) > 1 and rank != _BY_OPTION):
            name = best[0].channel
            if len({title(column) for column in filled}) > 1:
                listed = " and ".join(f"'{title(column)}'" for column in filled)
                likeliest = min(filled, key=lambda column: units.zero_kind(column.unit or "") == "depth")
                cure = f"Choose one, as in {self._cure(likeliest, name)}."
            else:
                listed = f"'{title(filled[0])}' in {' and '.join(str(column.unit) for column in filled)}"
                cure = f'Give the channel the unit of one, as in unit = "{filled[0].unit}".'
            raise InputError(f"{table.path}: columns {listed} could each be channel {name}. {cure}")
        return best

    def _of_a_logger(self, table: Table, links: list[Link], report: FileReport) -> list[Link]:
        """Refuse a logger's LEVEL that may still include the air's pressure, and drop a barometer's temperature."""
        for name, kind in self._compensations.items():
            compensated = {name, *derived_from(self._config, [name])}
            for link in links:
                if link.rank > _BY_SOURCE and link.channel in compensated and kind.barometer:
                    option = partial(column_option, link.column.heading)
                    raise InputError(
                        f"{table.path}: column '{link.column.heading}' may still include the air's pressure. Pass "
                        f"{option(kind.pressure)} for a logger in the water, {option(kind.barometer)} for the "
                        f"barometer, or {option(link.channel)} if it has been compensated."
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
        unit, wanted = _unit_of(column), self._channel_unit(name)
        if link.rank == _BY_SOURCE or self._watching:
            unit = self._column_units.get(name) or unit or unread_brackets(column.heading)
        match = match_column(structs.replace(column, unit=unit))
        if match and meaning and match.key == meaning.key:
            if match.unclear and not meaning.unclear and link.rank != _BY_SOURCE:
                raise unclear_basis(table.path, column, match)
            if meaning.unclear and not match.unclear and link.rank == _BY_INDICATOR:
                raise InputError(
                    f"{table.path}: channel {name} does not say whether it counts the element or the whole ion. Give "
                    f"it a unit like 'mg/L as N', or take it as it is with {column_option(column.heading, name)}."
                )
            unit, wanted = match.unit, wanted if units.zero_kind(wanted) else meaning.unit or wanted
            if unit is None and match.is_key and name in self._feeds and not link.raw and self._feeds[name].needs_unit:
                self._refuse_two_units(table, link, self._feeds[name].unit, wanted)
        if not unit and wanted:
            report.note(f"'{column.heading}' states no unit, so it is taken to be in the channel's, {channel.unit}.")
        if unit and wanted:
            link.factor, link.offset = self._conversion(table, link, unit, wanted)
        elif unit:
            link.factor = units.power_of_ten(unit)
        if unit and channel.measures == "water_column" and _is_surveyed(unit):
            raise InputError(
                f"{table.path}: column '{title(column)}' is in '{unit}', but channel {name} measures the water above "
                f"its sensor. Give its true channel or unit with {self._cure(column, 'CHANNEL:UNIT')}."
            )
        if unit and units.zero_kind(unit) == "depth" and not units.zero_kind(wanted):
            doubt = (
                f"'{title(column)}' is a depth, which grows as the water falls. If channel {name} is one too, give it "
                'measures = "depth"; if not, these readings do not belong in it'
            )
            if link.rank > _BY_SOURCE and meaning and meaning.key == "level":
                leave_out = "give it another `column`" if self._watching else f"pass {self._cure(column, LEFT_OUT)}"
                raise InputError(
                    f"{table.path}: {doubt}: {leave_out}. To take them as they are, use {self._cure(column, name)}."
                )
            report.note(f"{doubt}.")
        if (link.factor, link.offset) != (1, 0):
            report.note(f"'{title(column)}' is converted from {column.unit or unit} to {channel.unit}.")

    def _refuse_two_units(self, table: Table, link: Link, standards: str, channels: str) -> None:
        """A bare key may come from a logger, in the channel's unit, or from a laboratory, in the standard's."""
        if channels and self._conversion(table, link, standards, channels) != (1, 0):
            cures = (self._cure(link.column, f"{link.channel}:{unit}") for unit in (channels, standards))
            raise InputError(
                f"{table.path}: column '{title(link.column)}' states no unit. Channel {link.channel} is in {channels}, "
                f"but the standard is in {standards}. Say which the column is in, with {' or '.join(cures)}."
            )

    def _conversion(self, table: Table, link: Link, unit: str, wanted: str) -> tuple[float, float]:
        try:
            return units.conversion(unit, wanted)
        except InputError as error:
            # Level loggers state pressure as a height of water.
            zero = self._implied_zero(link.channel)
            of_a_diver = table.file_format.startswith("Diver") and fold(link.column.name) == "pressure"
            as_height = {units.quantity(unit), units.quantity(wanted)} == {"length", "pressure"}
            if as_height and (zero in ("gauge", "absolute") or of_a_diver) and units.zero_kind(unit) in (None, zero):
                return pascals(unit) / pascals(wanted), 0.0
            leave_out = "" if self._watching else f", or leave it out with '{title(link.column)}={LEFT_OUT}'"
            cure = self._cure(link.column, f"{link.channel}:UNIT" if self._watching else "CHANNEL:UNIT")
            raise InputError(
                f"{table.path}: column '{title(link.column)}' does not fit channel {link.channel}: {error} Give its "
                f"true channel or unit with {cure}{leave_out}."
                + "".join(f" {hint}" for hint in encoding_hint(table.encoding, [unit]))
            ) from None
