"""A file's blocks as series of readings, a channel each. What is left out goes into the file's report."""

from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import compress
from operator import eq
from typing import cast

from msgspec import Struct

from station_agent.config.schema import Config
from station_agent.errors import InputError, suggestion
from station_agent.files import gap_codes, headings
from station_agent.files.names import name_key
from station_agent.files.several_series import runs_one_way, telling_heading
from station_agent.files.table import Table
from station_agent.files.values import why_unreadable
from station_agent.importing.matching import Link, Matcher, names_column, title
from station_agent.importing.report import MOST_EXAMPLES, FileReport, ImportOptions
from station_agent.importing.totals import Restamping, are_whole_days, restamping, usual_step_ms
from station_agent.quality.channel import status_point
from station_agent.records import WHOLE_DAY, RawValue
from station_agent.sources.payload import raw_value
from station_agent.times import DAY_MS, END_OF_TIME_MS, all_to_ms, iso, to_ms

_LINKS_CHECKED = 5  # for several series. Rows that mix them do so in every column

StoredTimes = Callable[[str, int], list[int]]  # of a channel's last few readings before a time


class ChannelSeries(Struct):
    channel: str
    times: list[int]
    values: list[float | None]
    statuses: list[int]
    raw: bool = False  # the channel's calibration is still to be applied

    def where(self, kept: list[bool]) -> "ChannelSeries":
        times, statuses = list(compress(self.times, kept)), list(compress(self.statuses, kept))
        return ChannelSeries(self.channel, times, list(compress(self.values, kept)), statuses, self.raw)

    def convert(self, factor: float, offset: float) -> None:
        if (factor, offset) != (1, 0):
            self.values = [None if each is None else float(f"{each * factor + offset:.12g}") for each in self.values]


def latest_allowed_ms(config: Config, name: str, present_ends_ms: int) -> int:
    """The latest time that a reading may bear. A channel that nothing measures may hold a plan, so it has none."""
    channel = config.channels[name]
    return present_ends_ms if channel.source or channel.derive else END_OF_TIME_MS


def dated_ahead(config: Config, name: str, time_ms: int) -> str:
    return f"{name} is dated {iso(time_ms, config.zone)}, in the future; check the file's zone and the station's clock"


class SeriesReader:
    def __init__(self, config: Config, options: ImportOptions, present_ends_ms: int, source: str | None = None) -> None:
        self.matcher = Matcher(config, source)
        self._config = config
        self._options = options
        self._present_ends_ms = present_ends_ms
        self._watching = source is not None
        self.sites: dict[str, str] = {}  # of all files, by their folded spelling
        self._restampings: dict[tuple[str, str], Restamping] = {}

    def read(
        self, table: Table, report: FileReport, stored_times: StoredTimes | None = None
    ) -> Iterator[ChannelSeries]:
        """One block's series. `stored_times` shows the interval of totals when the block has only a few rows."""
        report.rows += len(table.lines) + len(table.rejected)
        for line, reason in table.rejected:
            report.reject(line, reason)
        for remark in table.notes:
            report.note(remark)
        if not table.lines:
            return
        ours = self._our_rows(table, report)
        links = self.matcher.links(table, report)
        report.used |= {title(link.column): link.channel for link in links}
        labels = [heading for heading in table.labels if heading not in (*table.time_headings, table.site_heading)]
        seen = dict.fromkeys([*report.unused, *map(title, table.columns), *labels])
        report.unused = [heading for heading in seen if heading not in report.used]
        moments = cast(list[datetime], table.times)
        times = all_to_ms(moments) if links else []
        if not runs_one_way(times):
            self._check_one_series(table, links, ours, continued=report.rows > len(table.lines) + len(table.rejected))
        for link in links:
            if self._config.channels[link.channel].aggregate == "sum":
                self._learn_stamps(table, link, stored_times, report)
            yield self._series(table, link, times, ours, report)

    def check_sites(self, path: str) -> None:
        """Refuse an --only-site that none of the rows read so far has named."""
        for site in self._options.only_sites:
            if name_key(site) not in self.sites and self.sites:
                raise InputError(f"{path}: no row is for site '{site}'. {suggestion(site, self.sites.values())}")

    def _check_one_series(self, table: Table, links: list[Link], ours: list[bool] | None, *, continued: bool) -> None:
        for link in links[:_LINKS_CHECKED]:
            rows = [row for row, value in enumerate(link.column.values) if value == value and (not ours or ours[row])]
            measured = [each.column.heading for each in links]
            if heading := telling_heading(table, link.column, rows, measured, continued=continued):
                raise InputError(
                    f"{table.path}: column '{heading}' parts '{title(link.column)}' into several series, and a channel "
                    f"is one. Choose it with {self._option('site')} '{heading}' and {self._option('only_site')} NAME."
                )

    def _option(self, key: str) -> str:
        """A setting as its user writes it: in a watched source's table, or on the command line."""
        return f"`{key}`" if self._watching else f"--{key.replace('_', '-')}"

    def _our_rows(self, table: Table, report: FileReport) -> list[bool] | None:
        """Which rows are this station's. None: all of them."""
        if table.site_heading is None:
            return None
        sites = table.labels[table.site_heading]
        keys = {site: name_key(site) for site in dict.fromkeys(sites)}
        self.sites = {key: site for site, key in keys.items() if site} | self.sites
        if wanted := set(map(name_key, self._options.only_sites)):
            ours = [keys[site] in wanted for site in sites]
            report.other_sites += ours.count(False)
            return ours
        if len(self.sites) > 1:
            listed = ", ".join(map(repr, sorted(self.sites.values())[:MOST_EXAMPLES]))
            listed += " and more" if len(self.sites) > MOST_EXAMPLES else ""
            cure = (
                f"Say which rows are its own with {self._option('only_site')} NAME, once for each name that it goes by."
            )
            if headings.find(headings.SERIES, [table.site_heading]) is not None:
                cure += f" If they are its different sensors, give {self._option('parameter')} '{table.site_heading}'."
            raise InputError(
                f"{table.path}: column '{table.site_heading}' names several sites ({listed}), and a station is one. "
                + cure
            )
        return None

    def _series(
        self, table: Table, link: Link, times: list[int], ours: list[bool] | None, report: FileReport
    ) -> ChannelSeries:
        column, channel = link.column, self._config.channels[link.channel]
        values = column.values.tolist()
        kept = list(map(eq, values, values))  # NaN is a gap
        if column.qualifiers.strip(b"\0"):
            kept = [present or qualifier > 0 for present, qualifier in zip(kept, column.qualifiers, strict=True)]
        for row, text in column.unreadable.items():
            code = gap_codes.suspected(text)
            if code and (channel.valid or code in channel.missing):  # the channel says what the figure is
                values[row], kept[row] = code, True
            elif ours is None or ours[row]:
                report.reject(table.lines[row], why_unreadable(text, column.heading))
                kept[row] = self._watching and bool(code)  # as a missing reading, so that a failed sensor is noticed
        if ours:
            kept = [present and own for present, own in zip(kept, ours, strict=True)]
        latest_ms = latest_allowed_ms(self._config, link.channel, self._present_ends_ms)
        if max(times) > latest_ms:
            for row in [row for row in compress(range(len(times)), kept) if times[row] > latest_ms]:
                report.reject(table.lines[row], dated_ahead(self._config, link.channel, times[row]))
                kept[row] = False
        series = ChannelSeries(link.channel, times, list(values), self._statuses(table, link), link.raw)
        if not all(kept):
            series = series.where(kept)
        if are_whole_days(table, compress(cast(list[datetime], table.times), kept)):
            series.statuses = [status | WHOLE_DAY for status in series.statuses]
        if channel.aggregate == "sum" and series.times:
            moments = list(compress(cast(list[datetime], table.times), kept))
            series.times = self._restampings[table.path, link.channel].times_ms(moments)
        # A sensor's code for "no value" is a raw figure, which a file that needs no calibration also holds.
        missing = channel.missing if link.raw or (channel.scale == 1 and not channel.offset) else ()
        if missing or column.unreadable or any(series.statuses):
            series.values = [None if value in missing or value != value else value for value in series.values]
        series.convert(link.factor, link.offset)
        return series

    def _learn_stamps(self, table: Table, link: Link, stored_times: StoredTimes | None, report: FileReport) -> None:
        rows = zip(cast(list[datetime], table.times), link.column.values, link.column.qualifiers, strict=True)
        moments = [moment for moment, value, qualifier in rows if value == value or qualifier]
        if (key := (table.path, link.channel)) in self._restampings or not moments:
            return
        earlier_ms = stored_times(link.channel, to_ms(min(moments)) + DAY_MS) if stored_times else []
        step_ms = usual_step_ms(earlier_ms, list(map(to_ms, moments))) or self._config.expected_ms(link.channel)
        self._restampings[key] = restamping(table, moments, self._options.totals, step_ms)
        report.note(f"Each total in '{link.column.heading}' {self._restampings[key].remark}.")

    def _statuses(self, table: Table, link: Link) -> list[int]:
        channel, qualifiers = self._config.channels[link.channel], link.column.qualifiers
        if not (link.raw and channel.status and channel.source):
            return list(qualifiers)
        wanted = self._config.sources[channel.source].points[status_point(link.channel)].column
        words: list[RawValue] = [None] * len(qualifiers)
        for column in table.columns:
            if names_column(wanted, column.heading, column.name):
                written = {row: gap_codes.suspected(text) or text for row, text in column.unreadable.items()}
                words = [written.get(row, raw_value(value)) for row, value in enumerate(column.values)]
        for heading, texts in table.labels.items():
            if names_column(wanted, heading, heading):
                words = list(map(raw_value, texts))
        return [each | channel.status.marks(word) for each, word in zip(qualifiers, words, strict=True)]
