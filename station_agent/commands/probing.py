"""For `probe`: one look at a source that is not polled, and what any source's answer means for its channels."""

import secrets
import time
from pathlib import Path

from msgspec import Struct

from station_agent.clock import Clock
from station_agent.config.schema import Config
from station_agent.config.spans import possible_span
from station_agent.errors import InputError
from station_agent.models.registry import Registry
from station_agent.mqtt.client import Message
from station_agent.mqtt.filters import unshared
from station_agent.mqtt.link import Link
from station_agent.quality.channel import status_point
from station_agent.quality.flags import Flagger, NotANumber
from station_agent.records import (
    ABOVE,
    BELOW,
    FAIL,
    FLAG_BITS,
    MAINTENANCE,
    NOT_DETECTED,
    QUALIFIER_BITS,
    QUALIFIERS,
    SUSPECT,
    RawValue,
)
from station_agent.sources import file
from station_agent.sources.interface import SourceError
from station_agent.sources.mqtt import Feed
from station_agent.sources.payload import BadPayload
from station_agent.times import Duration, iso, now_ms
from station_agent.writer.deriving import SoftSensors, new_deriver

_SHOWN_BYTES = 2000
_TURN_S = 0.05
_QUALIFIED = {
    0: "",
    BELOW: "below this detection limit",
    ABOVE: "above this, the end of its range",
    NOT_DETECTED: "not detected",
}


class Probed(Struct):
    trace: list[str] = []
    values: dict[str, RawValue] = {}  # before calibration, by point
    problem: str | None = None


def channel_rows(config: Config, source: str, probed: Probed) -> list[tuple[object, ...]]:
    """Name, raw value, final value, unit and remark, for the source's channels and those derived from them."""
    rows: list[tuple[object, ...]] = []
    readings = []
    for name, channel in config.channels.items():
        if channel.source == source:
            value, status, remark = _reading(config, name, probed.values)
            rows.append((name, probed.values.get(name), value, channel.unit, remark))
            readings.append((name, value, status))
    deriver = new_deriver(config, SoftSensors(Registry(config.models_folder), config.units))
    for name, value, status in deriver.feed(now_ms(), readings):
        if value is not None and not status & MAINTENANCE:
            remark = "derived, suspect" if status & FLAG_BITS == SUSPECT else "derived"
            rows.append((name, None, value, config.units[name], remark))
    return rows


def _reading(config: Config, name: str, values: dict[str, RawValue]) -> tuple[float | None, int, str]:
    """The value and status that a first reading would be stored with, and a remark that explains them."""
    flagger = Flagger(config.channels[name], possible_span(config, name))
    try:
        value, marks = flagger.read(values.get(name), values.get(status_point(name)))
    except NotANumber:
        return None, FAIL, "not a number"
    status, _ = flagger.flag(now_ms(), value, marks)
    if value is None and marks & QUALIFIER_BITS != NOT_DETECTED:
        remark = "no value" if name in values else "not read"
    elif marks & (FLAG_BITS | MAINTENANCE):
        remark = f"the instrument reports {'maintenance' if marks & MAINTENANCE else 'fault'}"
    elif flagger.span and status & FLAG_BITS == FAIL:
        remark = "outside its valid span, {:g} to {:g}".format(*flagger.span)
    else:
        suspect = "suspect" if status & FLAG_BITS == SUSPECT else ""
        remark = ", ".join(filter(None, (_QUALIFIED[marks & QUALIFIER_BITS], suspect)))
    return value, status, remark


def listen_once(config: Config, name: str, wait: Duration) -> Probed:
    """In a session of its own, which the broker does not keep, so the daemon's is not disturbed."""
    source = config.sources[name]
    broker = source.broker or config.mqtt
    assert broker
    feed = Feed(name, source.settings, source.points, config.zone, Clock(config.station.trust_clock))
    topic = unshared(feed.topic)  # joining the group would take messages away from the daemon
    link = Link(broker, f"probe-{secrets.token_hex(8)}", [topic], persistent=False)
    probed, deadline_s = Probed(), time.monotonic() + wait.seconds
    try:
        while time.monotonic() < deadline_s:
            if any(_decode(config, name, feed, message, probed) for message in link.turn().messages):
                return probed
            if link.problem or link.refused_filters:
                cause = link.problem or f"it refused the subscription ({link.refused_filters[topic]})"
                return Probed(problem=f"Cannot listen on {broker.url}: {cause}.")
            link.wait(_TURN_S)
    finally:
        link.close()
    probed.problem = f"No message for its channels came on {feed.topic} within {wait}. Check the topic, or give --wait."
    return probed


def _decode(config: Config, name: str, feed: Feed, message: Message, probed: Probed) -> bool:
    """False for another device's message."""
    retained, message.retained = message.retained, False
    probed.trace = [
        f"topic    {message.topic.decode(errors='replace')}{' (retained, so it may be old)' * retained}",
        f"payload  {_shown(message.payload)}",
    ]
    try:
        samples = feed.samples(message, now_ms())
    except BadPayload as problem:
        samples = list(problem.samples)
        probed.problem = f"{'Part of the' if samples else 'The'} message is unusable: {problem}."
    if not samples and not probed.problem:
        probed.trace.append(f"unused   {feed.why_unused(message)}")
    if len(samples) > 1:
        probed.trace.append(
            f"times    {len(samples)}, from {iso(samples[0].time_ms, config.zone)}; the newest is shown"
        )
    for sample in samples[-1:]:
        stamp = "the device's" if sample.device_time else "of arrival"
        probed.trace.append(f"time     {iso(sample.time_ms, config.zone)} ({stamp})")
    probed.values = {point: value for sample in samples for point, value in sample.values.items()}
    for point, value in probed.values.items():
        field = config.sources[name].points[point].field
        probed.trace.append(f"{point}: {f'field {field}' if field else 'the payload'} holds {value!r}")
    return bool(samples or probed.problem)


def _shown(content: bytes) -> str:
    shown = content[:_SHOWN_BYTES].decode(errors="backslashreplace")
    return shown + (f" ... ({len(content):,} bytes)" if len(content) > _SHOWN_BYTES else "")


def read_once(config: Config, name: str) -> Probed:
    from station_agent.files.growing import Position, read_new
    from station_agent.importing.report import FileReport, Report, describe
    from station_agent.importing.watched import series_reader

    settings, probed = config.sources[name].settings, Probed()
    try:
        files = file.look(settings)
        if not files:
            raise InputError(f"{settings.path} holds no file like {settings.pattern}.")
        path = Path(max(files, key=lambda each: files[each][1]))
        reader, account = series_reader(config, name, clock_verified=False), FileReport(str(path))
        newest: dict[str, int] = {}
        for table, _ in read_new(path, settings.read_options(config.station.timezone), Position()):
            for series in reader.read(table, account):
                for time_ms, value, status in zip(series.times, series.values, series.statuses, strict=True):
                    if time_ms >= newest.setdefault(series.channel, time_ms):
                        newest[series.channel], probed.values[series.channel] = time_ms, _as_sent(value, status)
        if account.unused and not account.used:
            raise reader.matcher.no_match(str(path), account.unused)
    except (SourceError, InputError) as error:
        return Probed(problem=str(error))
    probed.trace = [*list(describe(Report(files=[account])))[:-1], *_last_line(path)]
    probed.trace += [f"{channel}: newest at {iso(time_ms, config.zone)}" for channel, time_ms in newest.items()]
    return probed


def _as_sent(value: float | None, status: int) -> RawValue:
    """A non-detect as a sensor would send it, like "<0.02"."""
    qualifier = QUALIFIERS[status & QUALIFIER_BITS]
    return f"{qualifier}{'' if value is None else value}" if qualifier else value


def _last_line(path: Path) -> list[str]:
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - _SHOWN_BYTES))
        end = stream.read()
    return [] if b"\0" in end else [f"last line  {_shown(line)}" for line in end.strip().splitlines()[-1:]]
