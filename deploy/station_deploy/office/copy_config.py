"""The configuration of a copy: what its station described, or else what its tables and messages show."""

import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import structs

from station_agent.config.schema import Config, ForecastTable, StationTable
from station_agent.errors import InputError, suggestion
from station_agent.forecasting.message import Forecast
from station_agent.grading.limit_tables import BUILT_IN
from station_agent.grading.live import GradingConfig, bind
from station_agent.grading.message import GradeMessage
from station_agent.languages import Text, untranslated
from station_agent.quality.channel import Channel
from station_agent.remote.pull.description import DESCRIPTION, bare_config, config_of
from station_agent.store import outbox, queries
from station_agent.store.state import OWNER, TARGET_IS
from station_agent.uplink import topics
from station_deploy.copying.logs import NAME
from station_deploy.office.settings import FILE_NAME, StationSettings

_OFFICE_GRADE = "water"
_NOT_UNDERSTOOD = Text(
    "Its settings cannot be read here, so its labels, limits and rules are unknown. Upgrade the office.",
    "中心无法解析该站的配置，因此其名称标签、限值和规则均未知。请升级中心程序。",
)
_NOT_DESCRIBED = [
    Text(
        "It has not sent its settings, which version 0.1.0 cannot do: labels, limits, rules, place, intervals and "
        f"which way is up are unknown. Upgrade it, or give them in [stations.ID] of {FILE_NAME}.",
        "该站未发送其配置（0.1.0 版不支持）：名称标签、限值、规则、位置、采样间隔和水位方向均未知。"
        f"请升级该站，或在 {FILE_NAME} 的 [stations.ID] 中填写。",
    ),
    Text(
        "Its history of alerts and grades holds only what `serve` has heard. Upgrading it brings the rest.",
        "该站的告警和水质类别历史仅含 `serve` 运行期间收到的部分。升级该站后即可补全。",
    ),
]


def read_config(
    db: sqlite3.Connection, station: str, given: StationSettings, folder: Path
) -> tuple[Config, list[Text], bool]:
    """The configuration, what it lacks, and whether the station described it."""
    try:
        config, described = config_of(DESCRIPTION.read(db), station), True
    except ValueError:
        config, described = _guess(db, station), False
    lacks = [] if described else [_NOT_UNDERSTOOD] if DESCRIPTION.read(db) else list(_NOT_DESCRIBED)
    config = _filled_in(config, given, folder, lacks)
    if not described:
        _add_heard(db, config, lacks)
    return config, lacks, described


def _guess(db: sqlite3.Connection, station: str) -> Config:
    way_up = TARGET_IS.read(db)
    channels = {
        name: Channel(
            unit=stored.unit,
            aggregate=stored.aggregate,
            measures=None if name not in way_up else "depth" if way_up[name] == "depth" else "elevation",
        )
        for name, stored in queries.channels(db).items()
    }
    table = StationTable(id=station, name=NAME.read(db) or None, timezone=OWNER.read(db).timezone, data_dir=Path())
    return bare_config(table, channels)


def _add_heard(db: sqlite3.Connection, config: Config, lacks: list[Text]) -> None:
    """Add the grades and forecasts whose messages the copy holds."""
    for topic, payload in outbox.retained(db, topics.FORECASTS).items():
        with suppress(ValueError, InputError):
            model = msgspec.json.decode(payload, type=Forecast).model
            config.forecasts[topics.name_in(topic)] = ForecastTable(model=model)
    for topic, payload in {} if config.grading else outbox.retained(db, topics.GRADES).items():
        name = topics.name_in(topic)
        with suppress(ValueError, InputError):
            grade = msgspec.json.decode(payload, type=GradeMessage)
            if grade.standard in BUILT_IN:  # any other name is a file on the station
                channels = {key: each.channel for key, each in grade.indicators.items() if each.counted}
                table = GradingConfig(standard=grade.standard, water_body=grade.water_body, indicators=channels)
                config.bindings[name], config.grading[name] = bind(table, config.units), table
        if name not in config.grading:
            lacks.append(
                Text(
                    f"The limits of its grade '{name}' are not known here. Name its `standard` in {FILE_NAME}.",
                    f"中心不知道其评价“{name}”所用的限值。请在 {FILE_NAME} 中填写 `standard`。",
                )
            )


def _filled_in(config: Config, given: StationSettings, folder: Path, lacks: list[Text]) -> Config:
    """With what office.toml says, wherever the station has said nothing."""

    def misfit(why: object) -> None:
        place = f"[stations.{config.station.id}]"
        lacks.append(
            Text(f"{place} of {FILE_NAME} does not fit it: {why}", f"{FILE_NAME} 的 {place} 有误。{untranslated(why)}")
        )

    station = structs.replace(config.station, name=config.station.name or given.name)
    if station.latitude is None:
        station = structs.replace(station, latitude=given.latitude, longitude=given.longitude)
    for name in sorted({*given.measures, *given.expect_every}):
        if (channel := config.channels.get(name)) is None:
            misfit(f"there is no channel '{name}'. {suggestion(name, config.channels)}")
            continue
        config.channels[name] = structs.replace(
            channel,
            measures=channel.measures if channel.way_up else given.measures.get(name),
            expect_every=channel.expect_every or given.expect_every.get(name),
        )
    if given.standard is not None and not config.grading:
        table = GradingConfig(standard=given.standard, water_body=given.water_body, indicators=given.indicators)
        try:
            config.bindings[_OFFICE_GRADE], config.grading[_OFFICE_GRADE] = bind(table, config.units, folder), table
        except InputError as error:
            misfit(error)
    return structs.replace(config, station=station)
