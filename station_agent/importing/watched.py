"""The new rows of a watched file, parted into live samples and history. This runs in a child process."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from station_agent.alerts.late import OLDEST_TOLD_MS
from station_agent.clock import LONGEST_POWER_CUT_MS, present_ends_ms
from station_agent.config.lineage import derived_from
from station_agent.config.schema import Config
from station_agent.errors import InputError
from station_agent.files.growing import Position, read_new
from station_agent.files.table import Table
from station_agent.importing.bookmarks import Bookmark
from station_agent.importing.report import FileReport, Harvest, ImportOptions, Report
from station_agent.importing.series import ChannelSeries, SeriesReader
from station_agent.importing.stage import Stage, staging_area
from station_agent.records import TIME_UNVERIFIED, Sample
from station_agent.sources.file import Settings
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, HOUR_MS, now_ms

_RECENT_MS = 6 * HOUR_MS
_FEW_ROWS = 100  # appended rows are live whatever their date, unless there are more, as in a slow copy of an old file
_MOST_LIVE_READINGS = 5000
_READINGS_A_RUN = 200_000  # then the source's other files get their turn


def series_reader(config: Config, source: str, *, clock_verified: bool) -> SeriesReader:
    settings: Settings = config.sources[source].settings
    options = ImportOptions(only_sites=settings.only_sites, totals=settings.totals)
    # An unverified station clock never overrules a device's time.
    return SeriesReader(config, options, present_ends_ms() + (0 if clock_verified else LONGEST_POWER_CUT_MS), source)


def harvest(
    config: Config,
    source: str,
    path: Path,
    bookmark: Bookmark,
    finished: bool,
    clock_verified: bool,
    staged: Path | None,
) -> Harvest:
    result = Harvest(bookmark)
    with staging_area(config) as area:
        reading = _Reading(config, source, area, result, series_reader(config, source, clock_verified=clock_verified))
        reading.read(path, finished=finished)
        result.live = reading.live_samples()
        area.write(staged, result.report)
    result.rederive = _needs_rederiving(config, result.live)
    return result


def _needs_rederiving(config: Config, live: list[Sample]) -> bool:
    """Whether a derived channel has an input in another file, so that the live pipeline may pair them wrongly."""
    channels = {name for sample in live for name in sample.values}
    reached = channels.union(derived_from(config, channels))
    backlog = len({sample.time_ms for sample in live}) > 1
    kinds = [kind for name in reached if (kind := config.channels[name].derive)]
    return any(not reached.issuperset(kind.inputs) and (backlog or kind.inputs[0] not in reached) for kind in kinds)


def rederive(config: Config, samples: list[Sample], staged: Path) -> Report:
    """Stage live samples that are now stored, which works out their derived channels again."""
    report = Report()
    with staging_area(config) as area:
        for sample in samples:
            for name, value in sample.values.items():
                assert not isinstance(value, str)
                area.add(ChannelSeries(name, [sample.time_ms], [value], [sample.status], raw=True))
        area.write(staged, report)
    return report


class _Reading:
    def __init__(self, config: Config, source: str, area: Stage, result: Harvest, reader: SeriesReader) -> None:
        self._config = config
        self._source = source
        self._area = area
        self._result = result
        self._reader = reader
        self._history_until_ms = result.bookmark.history_until_ms
        self._live: list[ChannelSeries] = []
        self._live_since_ms = now_ms() - _RECENT_MS

    def read(self, path: Path, *, finished: bool) -> None:
        """Read on from the bookmark. If a block of rows is refused, those before it are kept."""
        bookmark, account = self._result.bookmark, FileReport(str(path))
        self._result.report.files.append(account)
        position = start = _position(bookmark)
        settings: Settings = self._config.sources[self._source].settings
        options = settings.read_options(self._config.station.timezone)
        self._reader.sites = bookmark.sites
        was_read, count = bookmark.seen is not None, 0
        try:
            for table, reached in read_new(path, options, start, finished=finished):
                appended = was_read and bool(table.lines) and reached.offset > 0 and start.line <= table.lines[0]
                bookmark.growing = bookmark.growing or (appended and not finished)
                for series in self._series(table, account):
                    self._sort(series, all_live=appended and account.rows <= _FEW_ROWS)
                    count += len(series.times)
                position, bookmark.sites = reached, {} if settings.only_sites else self._reader.sites
                if count >= _READINGS_A_RUN and position.offset and not position.seen:
                    break
        except InputError as error:
            self._result.problem = str(error)
        bookmark.position, bookmark.seen = msgspec.json.encode(position).decode(), position.seen
        if position.seen:
            bookmark.history_until_ms = None

    def _series(self, table: Table, account: FileReport) -> Iterator[ChannelSeries]:
        found = list(self._reader.read(table, account, self._area.stored_times))
        if table.lines and not account.used:
            raise self._reader.matcher.no_match(table.path, account.unused)
        present_ms = present_ends_ms()
        for series in found:
            if max(series.times, default=0) > present_ms:
                pairs = zip(series.times, series.statuses, strict=True)
                series.statuses = [
                    status | TIME_UNVERIFIED if time_ms > present_ms else status for time_ms, status in pairs
                ]
            yield series

    def _sort(self, series: ChannelSeries, *, all_live: bool) -> None:
        since_ms, until_ms = self._live_since_ms, END_OF_TIME_MS
        if self._history_until_ms is not None:
            since_ms, until_ms = max(since_ms, self._history_until_ms), now_ms()
        live = [all_live or since_ms <= time_ms <= until_ms for time_ms in series.times]
        self._stage(series.where([not each for each in live]))
        if any(live):
            self._live.append(series.where(live))
            self._trim()

    def _stage(self, series: ChannelSeries) -> None:
        """Stage rows as history. Those of the last days are judged as late, unless they predate the source."""
        self._area.add(series)
        since_ms = max(now_ms() - OLDEST_TOLD_MS, self._history_until_ms or BEGINNING_MS)
        if recent := [time_ms for time_ms in series.times if time_ms >= since_ms]:
            caught_up = self._result.caught_up
            recent += caught_up.get(series.channel, ())
            caught_up[series.channel] = min(recent), max(recent)

    def _trim(self) -> None:
        """The writer takes live samples in one go, so only the newest of a large backlog stay live."""
        if sum(len(series.times) for series in self._live) <= _MOST_LIVE_READINGS:
            return
        oldest_ms = sorted(time_ms for series in self._live for time_ms in series.times)[-_MOST_LIVE_READINGS // 2]
        self._live_since_ms = max(self._live_since_ms, oldest_ms + 1)
        for series in self._live:
            self._stage(series.where([time_ms <= oldest_ms for time_ms in series.times]))
        newer = (series.where([time_ms > oldest_ms for time_ms in series.times]) for series in self._live)
        self._live = [series for series in newer if series.times]

    def live_samples(self) -> list[Sample]:
        samples: dict[tuple[int, int], list[Sample]] = {}
        for series in self._live:
            for time_ms, value, status in zip(series.times, series.values, series.statuses, strict=True):
                alike = samples.setdefault((time_ms, status), [])
                if not alike or series.channel in alike[-1].values:
                    alike.append(Sample(self._source, time_ms, {}, device_time=True, status=status))
                alike[-1].values[series.channel] = value
        return [sample for key in sorted(samples) for sample in samples[key]]


def _position(bookmark: Bookmark) -> Position:
    try:
        return msgspec.json.decode(bookmark.position or "{}", type=Position)
    except msgspec.ValidationError:  # another version wrote it. Reading the file again adds nothing twice
        return Position()
