"""Imports. The files are read and judged outside the writer, which only applies the staging file."""

from pathlib import Path
from typing import ClassVar

from station_agent.commands.request import Request
from station_agent.importing import staging_file
from station_agent.importing.applying import apply_staged, finish_abandoned, in_child
from station_agent.importing.child_jobs import stage_files
from station_agent.importing.report import ImportOptions, Report
from station_agent.importing.staging_file import Progress
from station_agent.store.event_notes import LAST_IMPORT
from station_agent.tasks import Task
from station_agent.writer.station import Station


class ApplyImport(Request, frozen=True):
    resumes: ClassVar[bool] = True
    name: str  # of the staging file

    def run(self, station: Station) -> Task[Progress]:
        station.store.put(LAST_IMPORT, self.name)
        return apply_staged(station, self.name)


class FinishImports(Request, frozen=True):
    def run(self, station: Station) -> Task[None]:
        return finish_abandoned(station)


class ImportFiles(Request, frozen=True):
    """The whole of an import, for files that have reached the daemon by another way than its command line."""

    paths: tuple[str, ...]
    options: ImportOptions = ImportOptions()

    def run(self, station: Station) -> Task[Report]:
        with staging_file.new_file(station.config.station.data_dir) as staged:
            report = yield from in_child(stage_files, station.config, [*map(Path, self.paths)], self.options, staged)
            report.settle((yield from ApplyImport(name=staged.name).run(station)))
        return report
