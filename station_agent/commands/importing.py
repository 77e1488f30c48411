"""Imports. The files are read and judged outside the writer, which only applies the staging file."""

from station_agent.commands.request import Request
from station_agent.jobs.imports import apply_staged, finish_abandoned, stage_in_child
from station_agent.station.importing.report import ImportOptions, Report
from station_agent.station.station import Station
from station_agent.store import staging
from station_agent.store.staging import Progress
from station_agent.tasks import Task


class ApplyImport(Request, frozen=True):
    name: str  # of the staging file

    def run(self, station: Station) -> Task[Progress]:
        return apply_staged(station, self.name)


class FinishImports(Request, frozen=True):
    def run(self, station: Station) -> Task[None]:
        return finish_abandoned(station)


class ImportFiles(Request, frozen=True):
    """The whole of an import, for files that have reached the daemon by another way than its command line."""

    paths: tuple[str, ...]
    options: ImportOptions = ImportOptions()

    def run(self, station: Station) -> Task[Report]:
        with staging.new_file(station.config.station.data_dir) as staged:
            report = yield from stage_in_child(
                station, "stage:stage_for_daemon", Report, paths=self.paths, options=self.options, staged=staged
            )
            report.settle((yield from ApplyImport(name=staged.name).run(station)))
        return report
