"""Reading files, and deciding against the store as it stands what is to be written. The store is not changed."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec import structs

from station_agent.clock import present_ends_ms
from station_agent.config.convert import at
from station_agent.config.lineage import derived_from
from station_agent.config.schema import Config
from station_agent.errors import InputError, StationError
from station_agent.files import reader
from station_agent.files.table import ReadOptions
from station_agent.importing import staging_file
from station_agent.importing.exported import ExportReader, exported_blocks
from station_agent.importing.incoming import Incoming
from station_agent.importing.lane import Lane
from station_agent.importing.merge import Merge
from station_agent.importing.report import FileReport, ImportOptions, Report
from station_agent.importing.series import ChannelSeries, SeriesReader
from station_agent.importing.staging_file import Heading, Writes
from station_agent.models.registry import Registry
from station_agent.store import corrections, maintenance, queries, recent
from station_agent.store.database import connect_memory, snapshot
from station_agent.store.store import check_units
from station_agent.times import now_ms
from station_agent.writer.deriving import SoftSensors, new_deriver, stored_offsets

_FEW = 8


class Stage:
    def __init__(self, config: Config, db: sqlite3.Connection) -> None:
        self.db = db
        self._config = config
        self._incoming = Incoming(db)
        with at(f"{config.path}:"):
            check_units(db, config.units)
        stored = {name: channel.id for name, channel in queries.channels(db).items()}
        # A channel that the store has yet to hear of gets a number of its own meanwhile.
        spare = max(stored.values(), default=0) + 1
        self.ids = {name: stored.get(name, spare + at) for at, name in enumerate(config.channels)}

    def add(self, series: ChannelSeries) -> None:
        channel = self._config.channels[series.channel]
        values = list(map(channel.calibrate, series.values)) if series.raw and channel.calibrated else series.values
        self._incoming.add(self.ids[series.channel], series.times, values, series.statuses)

    @property
    def first_ms(self) -> int:
        return self._incoming.first_ms

    def stored_times(self, channel: str, before_ms: int) -> list[int]:
        return [each.time_ms for each in queries.latest(self.db, self.ids[channel], _FEW, before_ms=before_ms)]

    def write(self, staged: Path | None, report: Report, *, revise: bool = False) -> None:
        """Without a staging file the readings are only counted."""
        config, incoming = self._config, self._incoming
        imported = [name for name, number in self.ids.items() if number in incoming.channels]
        derivations = {name: kind for name in derived_from(config, imported) if (kind := config.channels[name].derive)}
        names = {*imported, *derivations, *(name for kind in derivations.values() for name in kind.inputs)}
        periods = maintenance.periods(self.db) + maintenance.periods(self.db, rejected=True)
        periods.sort(key=lambda period: period.start_ms)
        lanes = {name: Lane(name, self.ids[name], config, periods) for name in names}
        for lane in lanes.values():
            self._prime(lane)
        reach_ms = max((kind.max_age.ms for kind in derivations.values()), default=0)
        until_ms = max([incoming.last_ms + reach_ms, *map(incoming.next_stored_ms, incoming.channels)])
        soft_sensors = SoftSensors(Registry(config.models_folder), config.units)
        offset = stored_offsets(self.db, self.ids)
        deriver = new_deriver(config, soft_sensors, offset, only=derivations)
        with ExitStack() as stack:
            file = stack.enter_context(staged.open("wb")) if staged else None

            def emit(frame: Heading | Writes) -> None:
                if file:
                    staging_file.write_frame(file, frame)

            in_force = {each.id for each in corrections.corrections(self.db) if not each.undone}
            emit(Heading({lane.id: (name, lane.channel.unit) for name, lane in lanes.items()}, in_force))
            merge = Merge(lanes, deriver, offset, report, emit, first_ms=incoming.first_ms, revise=revise)
            merge.run(incoming.among_stored([lane.id for lane in lanes.values()], until_ms))
            if file:
                staging_file.finish(file)

    def _prime(self, lane: Lane) -> None:
        earlier = recent.for_checks(self.db, lane.id, *lane.flagger.checker.history, self._incoming.first_ms)
        self._incoming.add_earlier(lane.id, earlier)


@contextmanager
def staging_area(config: Config) -> Iterator[Stage]:
    stored = snapshot(config.database) if config.database.is_file() else closing(connect_memory())
    with stored as db:
        try:
            yield Stage(config, db)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise
            raise StationError("There is no room to sort the readings. Point TMPDIR at a folder that has.") from None


def stage(config: Config, paths: Sequence[Path], options: ImportOptions, staged: Path | None) -> Report:
    """Raises InputError if any of the files is refused."""
    report = Report(files=[FileReport(str(path)) for path in paths])
    with staging_area(config) as area:
        tables = SeriesReader(config, options, present_ends_ms())
        exports = ExportReader(config, area.db, area.ids, options.read, present_ends_ms())
        for path, account in zip(paths, report.files, strict=True):
            count = 0
            blocks = exported_blocks(path, options.read)
            for series in (
                exports.read(blocks, account) if blocks else _table_series(config, tables, path, options.read, account)
            ):
                area.add(series)
                count += len(series.times)
            _check_yield(tables, account, count)
            report.rejected += account.rejected
        keep = config.station.keep_readings
        if keep and area.first_ms < now_ms() - keep.ms:
            report.files[-1].note(
                f"The station keeps readings for {keep}. Of older ones only hourly summaries will stay."
            )
        tables.check_sites(", ".join(map(str, paths)))
        area.write(staged, report, revise=options.revise)
    return report


def _table_series(
    config: Config, tables: SeriesReader, path: Path, options: ReadOptions, account: FileReport
) -> Iterator[ChannelSeries]:
    zone = config.station.timezone
    for table in reader.read_blocks(path, structs.replace(options, default_zone=zone)):
        if not options.timezone and any(
            each and each.utcoffset() == config.zone.utcoffset(each.replace(tzinfo=None)) for each in table.times[:2]
        ):
            account.note(f"Times that state no zone are taken to be in the station's, {zone} (see --timezone).")
        yield from tables.read(table, account)


def _check_yield(tables: SeriesReader, account: FileReport, readings: int) -> None:
    if not account.used and account.unused:
        raise tables.matcher.no_match(account.path, account.unused)
    if not readings:
        tables.check_sites(account.path)
        cause = f" The first that was rejected is on {account.examples[0]}." if account.examples else ""
        raise InputError(
            f"{account.path}: it holds no reading for {', '.join(account.used.values()) or 'any channel'}.{cause}"
        )
