"""Reading station.toml, and refusing one that would not do what it says."""

import re
import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, structs

from station_agent.alerts.rules import Rule
from station_agent.config.convert import at, convert, keys_of, only, refuse_unknown
from station_agent.config.overlay import Changes, Table, apply_what_fits, overlay_path, read_overlay
from station_agent.config.schema import Config, ForecastTable, Remote, Source, StationTable
from station_agent.config.web import Web
from station_agent.config.wording import toml_mistake
from station_agent.errors import InputError, suggestion
from station_agent.events.model import EventsTable
from station_agent.grading.live import GradingConfig, bind
from station_agent.languages import Text, zh
from station_agent.models.manifest import check_name
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.filters import overlap, share_prefix
from station_agent.quality.channel import Channel, InstrumentStatus, status_point
from station_agent.quality.derived.deriver import Deriver
from station_agent.sources import presets, source_module
from station_agent.sources.interface import SubscribedSettings, check_shared_buses
from station_agent.uplink.settings import Mqtt
from station_agent.weather.settings import WeatherSettings

S = TypeVar("S", bound=Struct)

DEFAULT_PATHS = (Path("station.toml"), Path("/etc/station-agent/station.toml"))

_LARGEST_BYTES = 1024 * 1024
_LONGEST_NAME = 100
_MOST_TABLES = 1000  # in each section
# tomllib's memory grows with the square of a dotted key's length.
_TOO_MANY_DOTS = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){50}""")
_SINGLE_TABLES = {"station", "mqtt", "web", "remote", "weather"}
_NAMED_TABLES = {"sources", "channels", "alerts", "grading", "forecasts", "events"}


def find_config(path: Path | None) -> Path:
    found = path or next((default for default in DEFAULT_PATHS if default.exists()), None)
    if found is None:
        raise InputError(
            f"There is no {DEFAULT_PATHS[0]} here and no {DEFAULT_PATHS[1]}. "
            "Name one with -c, or write one with `station-agent init`."
        )
    return found


def load_config(path: Path | None) -> Config:
    """The local file, with what the office has changed."""
    path = find_config(path)
    with at(f"{path}:"):
        document = read_document(path)
        local = build_config(document, path)
    try:
        changes = read_overlay(overlay_path(local.station.data_dir)).changes
    except InputError as error:
        return structs.replace(
            local,
            set_aside=(Text(f"The office's changes are set aside: {error}", f"中心下发的配置已暂停使用：{zh(error)}"),),
        )
    return apply_what_fits(document, changes, partial(build_config, path=path)) if changes else local


def read_document(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            return parse_toml(file.read(_LARGEST_BYTES + 1))
    except OSError as error:
        raise InputError(f"{error.strerror}. `station-agent init` writes a configuration.") from None


def parse_toml(content: bytes) -> Table:
    if len(content) > _LARGEST_BYTES:
        raise InputError(f"it is larger than {_LARGEST_BYTES // 1024} KiB, which no configuration is.")
    try:
        text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
        if _TOO_MANY_DOTS.search(text):
            raise InputError("it is nested too deeply.")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8. Save it with that encoding.") from None
    except ValueError as error:
        raise InputError(toml_mistake(error, text)) from None
    except RecursionError:
        raise InputError("it is nested too deeply.") from None


def build_config(document: Table, path: Path) -> Config:
    folder = path.absolute().parent
    _check_outline(document)

    def single(section: str, kind: type[S], **defaults: Any) -> S:
        with at(f"[{section}]"):
            return convert(defaults | document.get(section, {}), kind, folder)

    def named(section: str, kind: type[S]) -> dict[str, S]:
        converted = {}
        for name, table in document.get(section, {}).items():
            with at(f"[{section}.{name}]"):
                converted[name] = convert(table, kind, folder)
        return converted

    station = single("station", StationTable, data_dir="data")
    sources, channels = _sources_and_channels(document, folder)
    config = Config(
        path=path,
        station=station,
        mqtt=single("mqtt", Mqtt) if "mqtt" in document else None,
        web=single("web", Web) if "web" in document else None,
        weather=single("weather", WeatherSettings) if "weather" in document else None,
        remote=single("remote", Remote),
        sources=sources,
        channels=channels,
        alerts=named("alerts", Rule),
        grading=named("grading", GradingConfig),
        bindings={},
        forecasts=named("forecasts", ForecastTable),
        events=named("events", EventsTable),
    )
    for name, grading in config.grading.items():
        with at(f"[grading.{name}]"):
            config.bindings[name] = bind(grading, config.units, folder)
            if grading.every.seconds < 1:
                raise InputError("every: it must be 1s or longer")
            if grading.model is not None:
                check_name(grading.model)
    _check_references(config)
    return config


def check_tables(changes: Changes) -> None:
    """What can be checked of the office's changes without knowing the station."""
    kinds: dict[str, type[Struct]] = {
        "alerts": Rule,
        "grading": GradingConfig,
        "forecasts": ForecastTable,
        "events": EventsTable,
    }
    for key, table in changes.items():
        section = key.partition(".")[0]
        if table is not None and section == "channels":
            with at(f"[{key}]"):
                convert(only(table, keys_of(Channel) - {"status"}), Channel, Path())
        elif table is not None:
            with at(f"[{key}]"):
                convert({"standard": ""} | table if section == "grading" else table, kinds[section], Path())


def _check_outline(document: Table) -> None:
    refuse_unknown(document, _SINGLE_TABLES | _NAMED_TABLES)
    for section, content in document.items():
        if not isinstance(content, dict):
            raise InputError(f"`{section}` must be a table, written [{section}] with single brackets.")
        if len(content) > _MOST_TABLES:
            raise InputError(f"[{section}] has more than {_MOST_TABLES:,} entries. Share them among several stations.")
        for name, table in content.items() if section in _NAMED_TABLES else ():
            if not isinstance(table, dict):
                raise InputError(f"[{section}] `{name}` must be inside a table with a name: [{section}.NAME].")
            if not name.strip() or not name.isprintable() or len(name) > _LONGEST_NAME:
                raise InputError(
                    f"[{section}] {name[:_LONGEST_NAME]!r}: a name is 1 to {_LONGEST_NAME} printable characters."
                )


def _sources_and_channels(document: Table, folder: Path) -> tuple[dict[str, Source], dict[str, Channel]]:
    sources, channels = {}, {}
    for name, table in presets.share_stop_bits(document.get("sources", {})).items():
        with at(f"[sources.{name}]"):
            sources[name] = _source(presets.expand_source(table), folder)
    check_shared_buses({name: each.settings for name, each in sources.items() if each.is_polled})
    _check_shared_subscriptions(sources)
    for name, table in document.get("channels", {}).items():
        with at(f"[channels.{name}]"):
            if "source" not in table:
                if pointing := {"field", "register"} & table.keys():
                    raise InputError(f"`{pointing.pop()}` needs a `source`. {suggestion('', sources)}")
                channels[name] = convert(table, Channel, folder)
                continue
            source = _named(table["source"], sources, "source")
            expanded = presets.expand_channel(document["sources"][source], table)
            channels[name] = _fed_channel(name, expanded, sources[source], folder)
    return sources, channels


def _check_shared_subscriptions(sources: Mapping[str, Source]) -> None:
    """Refuse topics that would bring a message twice: once for a group, and once for another subscription."""
    subscribed = {name: source for name, source in sources.items() if source.is_subscribed and not source.broker}
    topics = {name: source.settings.topic for name, source in subscribed.items()}
    for name, topic in topics.items():
        for other, other_topic in topics.items() if share_prefix(topic) else ():
            if share_prefix(topic) != share_prefix(other_topic) and overlap(topic, other_topic):
                raise InputError(
                    f"sources '{name}' ({topic}) and '{other}' ({other_topic}) would each bring the same messages. "
                    f"Begin both topics with {share_prefix(topic)}, or neither"
                )


def _source(table: Table, folder: Path) -> Source:
    kind = str(table.get("type", ""))
    settings = source_module(kind).Settings
    own_broker = issubclass(settings, SubscribedSettings) and "url" in table
    refuse_unknown(table, keys_of(settings) | {"type", "preset"} | (keys_of(Broker) if own_broker else {"url"}))
    broker = convert(only(table, keys_of(Broker)), Broker, folder) if own_broker else None
    own = only({"folder": "."} | table, keys_of(settings))
    for key in ("url", "folder"):
        # Not resolved: a serial port's symbolic link is what finds an adapter again after it was unplugged.
        if isinstance(own.get(key), str) and "://" not in own[key]:
            own[key] = str(folder / own[key])
    return Source(type=kind, settings=convert(own, settings, folder), points={}, broker=broker)


def _fed_channel(name: str, table: Table, source: Source, folder: Path) -> Channel:
    """Make a channel, and add its points to the source. The table holds the keys of both."""
    point = source_module(source.type).Point
    refuse_unknown(table, keys_of(Channel) | keys_of(point))
    source.points[name] = convert(only(table, keys_of(point)), point, folder)
    source.settings.check_point(source.points[name])
    own = only(table, keys_of(Channel))
    if isinstance(status := table.get("status"), dict):
        locating = keys_of(point) - keys_of(Channel) - {"unit_field"}
        refuse_unknown(status, keys_of(InstrumentStatus) | locating, "status.")
        where = only(status, locating)
        if not where:
            raise InputError("status: say where the status word is, with the same keys as for the value")
        with at("status:"):
            source.points[status_point(name)] = convert(only(table, {"device", "where"}) | where, point, folder)
        own["status"] = only(status, keys_of(InstrumentStatus))
    return convert(own, Channel, folder)


def _check_references(config: Config) -> None:
    if config.weather and config.station.latitude is None:
        raise InputError("[weather] needs `latitude` and `longitude` in [station].")
    for name, source in config.sources.items():
        with at(f"[sources.{name}]"):
            if source.is_subscribed and not (source.broker or config.mqtt):
                raise InputError("it has no broker. Add an [mqtt] table with a `url`, or a `url` here")
            if not source.points:
                raise InputError(f'no channel reads from it. Add a [channels.NAME] table with source = "{name}"')
    Deriver({name: channel.derive for name, channel in config.channels.items() if channel.derive}, config.units)
    for name, rule in config.alerts.items():
        with at(f"[alerts.{name}]"):
            if "." in name:
                raise InputError("names with a dot are the agent's own alerts. Use _ or - instead")
            _check_subject(rule, config)


def _check_subject(rule: Rule, config: Config) -> None:
    if rule.channel is not None:
        channel = config.channels[_named(rule.channel, config.channels, "channel")]
        low, high = channel.valid or (float("-inf"), float("inf"))
        if (rule.below is not None and rule.below <= low) or (rule.above is not None and rule.above >= high):
            raise InputError(
                f"this can never fire: readings outside the channel's `valid` span, {low:g} to {high:g}, "
                "count as a sensor fault. Move the limit or widen the span"
            )
    elif rule.events is not None:
        _named(rule.events, config.events, "events", "events table")
    elif rule.forecast is not None:
        _named(rule.forecast, config.forecasts, "forecast")
    elif rule.unfamiliar and config.grading[_named(rule.grade, config.grading, "grade")].model is None:
        raise InputError(f"only a model can find water unfamiliar, and [grading.{rule.grade}] names none")
    elif rule.worse_than is not None:
        standard = config.bindings[_named(rule.grade, config.grading, "grade")].standard
        if standard.class_of(rule.worse_than) == standard.worst_class:
            raise InputError(f"worse_than: nothing in {standard.title} is worse than that. Name a better class")


def _named(name: object, known: Mapping[str, object], what: str, thing: str = "") -> str:
    if not isinstance(name, str) or name not in known:
        raise InputError(f"{what}: there is no {thing or what} '{name}'. {suggestion(str(name), known)}")
    return name
