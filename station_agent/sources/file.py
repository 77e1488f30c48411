"""A logger's growing file, or a folder in which files arrive. importing/watching.py does the watching."""

import os
from contextlib import suppress
from fnmatch import fnmatch
from typing import Literal

from msgspec import Struct

from station_agent.files.table import ReadOptions, check_encoding
from station_agent.languages import Text, zh
from station_agent.sources.interface import SourceError, WatchedSettings
from station_agent.times import Duration, parse_zone

SAMPLE = """\
[sources.logger]
type = "file"
path = "/var/lib/logger"       # a file, or a folder
pattern = "*.dat"              # optional: which of the folder's files
timezone = "+08:00"            # of times that state none; by default the station's

[channels.water_temp]
source = "logger"
column = "WTemp_Avg"           # leave out if the column is called like the channel
unit = "degC"
"""

MOST_FILES = 20_000
_UNFINISHED = (".part", ".partial", ".tmp", ".filepart", ".crdownload", "~")


class Settings(WatchedSettings, frozen=True, kw_only=True):
    pattern: str = "*"
    every: Duration = Duration(2000)
    timezone: str | None = None
    dayfirst: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    time: str | None = None
    site: str | None = None
    parameter: str | None = None
    only_site: str | tuple[str, ...] = ()
    totals: Literal["start", "end"] | None = None

    def __post_init__(self) -> None:
        if self.every.seconds < 1:
            raise ValueError("every: it must be 1s or longer")
        if "/" in self.pattern or set("*?") & set(str(self.path)):
            raise ValueError('`path` is one file or folder, and `pattern` picks names in that folder, like "*.dat"')
        if self.timezone:
            parse_zone(self.timezone)
        if self.encoding:
            check_encoding(self.encoding)

    @property
    def only_sites(self) -> tuple[str, ...]:
        return (self.only_site,) if isinstance(self.only_site, str) else self.only_site

    def read_options(self, station_zone: str) -> ReadOptions:
        return ReadOptions(
            timezone=self.timezone,
            dayfirst=self.dayfirst,
            decimal=self.decimal,
            encoding=self.encoding,
            sheet=self.sheet,
            time=self.time,
            site=self.site,
            parameter=self.parameter,
            default_zone=station_zone,
        )


class Point(Struct, frozen=True, kw_only=True):
    column: str | None = None
    column_unit: str | None = None  # where the file states none, or one that is not understood


def look(settings: Settings) -> dict[str, tuple[int, int]]:
    """The size and modification time, in nanoseconds, of each file. Raises SourceError."""
    found: dict[str, tuple[int, int]] = {}
    try:
        if not settings.path.is_dir():
            status = settings.path.stat()
            return {str(settings.path): (status.st_size, status.st_mtime_ns)}
        with os.scandir(settings.path) as entries:
            for entry in entries:
                if _is_wanted(entry.name, settings.pattern) and entry.is_file():
                    if len(found) == MOST_FILES:
                        raise SourceError(
                            Text(
                                f"{settings.path} holds over {MOST_FILES:,} files. Move the old ones away.",
                                f"{settings.path} 中的文件超过 {MOST_FILES:,} 个。请移走旧文件。",
                            )
                        )
                    with suppress(FileNotFoundError):  # it was renamed just now
                        status = entry.stat()
                        found[entry.path] = (status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise SourceError(Text(f"{error.filename}: {error.strerror}.", f"{zh(error)}。")) from None
    return found


def _is_wanted(name: str, pattern: str) -> bool:
    hidden_or_unfinished = name.startswith((".", "~$")) or name.lower().endswith(_UNFINISHED)
    return not hidden_or_unfinished and name.isprintable() and fnmatch(name.lower(), pattern.lower())
