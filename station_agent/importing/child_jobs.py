"""What the daemon has a child process do with files. The file reader is loaded only there.

Each takes the configuration in force, which may not be the one on disk.
"""

from pathlib import Path

from station_agent.config.schema import Config
from station_agent.importing.bookmarks import Bookmark
from station_agent.importing.report import Harvest, ImportOptions, Report
from station_agent.records import Sample


def stage_files(config: Config, paths: list[Path], options: ImportOptions, staged: Path) -> Report:
    from station_agent.importing.stage import stage

    return stage(config, paths, options, staged)


def read_watched(
    config: Config,
    source: str,
    path: Path,
    bookmark: Bookmark,
    finished: bool,
    clock_verified: bool,
    staged: Path | None,
) -> Harvest:
    from station_agent.importing.watched import harvest

    return harvest(config, source, path, bookmark, finished, clock_verified, staged)


def derive_again(config: Config, samples: list[Sample], staged: Path) -> Report:
    from station_agent.importing.watched import rederive

    return rederive(config, samples, staged)
