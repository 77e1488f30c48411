"""FOLDER/office.toml, which is optional. Each part of the office defines its own table; this puts them together."""

from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct

from station_agent.config.convert import at, convert, keys_of, only, refuse_unknown
from station_agent.config.load import read_document
from station_agent.config.overlay import Table
from station_agent.config.schema import StationTable
from station_agent.errors import InputError
from station_agent.grading.limit_tables import load_standard
from station_agent.languages import Language
from station_agent.records import Words
from station_agent.times import Duration
from station_deploy.office.feeds.settings import FeedSettings, read_feeds
from station_deploy.office.report.settings import ReportSettings

S = TypeVar("S", bound=Struct)

FILE_NAME = "office.toml"


class StationSettings(Struct, frozen=True, kw_only=True):
    """A [stations.ID] table. It fills in what the station does not say itself."""

    name: Words | None = None
    latitude: float | None = None
    longitude: float | None = None
    standard: str | None = None  # as in [grading.NAME]
    water_body: str | None = None
    indicators: dict[str, str] = {}
    measures: dict[str, Literal["elevation", "depth", "water_column", "pressure"]] = {}  # by channel
    expect_every: dict[str, Duration] = {}  # by channel

    def __post_init__(self) -> None:
        StationTable(id="any", latitude=self.latitude, longitude=self.longitude, data_dir=Path())
        if self.standard is None and (self.water_body or self.indicators):
            raise ValueError("`water_body` and `indicators` go with a `standard`")
        if not all(each.ms for each in self.expect_every.values()):
            raise ValueError("`expect_every` must be longer than 0s")


class WebSettings(Struct, frozen=True, kw_only=True):
    """The [web] table. The address is `--listen`."""

    password_file: Path | None = None


class Editor(Struct, frozen=True, kw_only=True):
    """An [editors.NAME] table: someone who may log in on the page, to edit and to approve."""

    password_file: Path


class _General(Struct, frozen=True, kw_only=True):
    language: Language = "en"


class OfficeSettings(Struct, frozen=True, kw_only=True):
    language: Language = "en"
    stations: dict[str, StationSettings] = {}
    web: WebSettings = WebSettings()
    editors: dict[str, Editor] = {}
    report: ReportSettings = ReportSettings()
    feeds: dict[str, FeedSettings] = {}


def load_settings(folder: Path) -> OfficeSettings:
    """Relative paths in the file start at the folder."""
    path = folder / FILE_NAME
    with at(f"{path}:"):
        document = read_document(path) if path.exists() else {}
        refuse_unknown(document, keys_of(OfficeSettings))
        tables = _Tables(document, folder.absolute())
        settings = OfficeSettings(
            language=convert(only(document, keys_of(_General)), _General, folder).language,
            stations=tables.named("stations", StationSettings),
            web=tables.single("web", WebSettings),
            editors=tables.named("editors", Editor),
            report=tables.single("report", ReportSettings),
            feeds=read_feeds(_as_table("feeds", document.get("feeds", {})), tables.folder),
        )
        for station, table in settings.stations.items():
            if table.standard is not None:
                with at(f"[stations.{station}]"):
                    load_standard(table.standard, table.water_body, folder)
    return settings


class _Tables(Struct, frozen=True):
    document: Table
    folder: Path

    def single(self, section: str, kind: type[S]) -> S:
        """The table [section]. Where there is none, its defaults."""
        return self._convert(section, self.document.get(section, {}), kind)

    def named(self, section: str, kind: type[S]) -> dict[str, S]:
        """The tables [section.NAME]."""
        tables = _as_table(section, self.document.get(section, {}))
        return {name: self._convert(f"{section}.{name}", table, kind) for name, table in tables.items()}

    def _convert(self, place: str, content: object, kind: type[S]) -> S:
        table = _as_table(place, content)
        with at(f"[{place}]"):
            return convert(table, kind, self.folder)


def _as_table(place: str, content: object) -> Table:
    if not isinstance(content, dict):
        raise InputError(f"`{place}` must be a table, written [{place}] with single brackets.")
    return content
