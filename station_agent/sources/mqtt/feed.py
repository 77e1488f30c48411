"""One source's messages turned into samples."""

import functools
import logging
from collections.abc import Mapping
from datetime import tzinfo
from operator import attrgetter

from msgspec import Struct
from paho.mqtt.client import topic_matches_sub

from station_agent.clock import SKEW_MS, Clock
from station_agent.languages import Text
from station_agent.mqtt.client import Message
from station_agent.mqtt.filters import unshared
from station_agent.quality.channel import status_point
from station_agent.records import TIME_UNVERIFIED, RawValue, Sample
from station_agent.sources import payload
from station_agent.sources.mqtt import explaining
from station_agent.sources.mqtt.picking import Group, Picker, grouped, plain_values
from station_agent.sources.mqtt.senml import RELATIVE_BELOW_S
from station_agent.sources.mqtt.settings import Point, Settings
from station_agent.sources.mqtt.splitting import Record, split
from station_agent.sources.payload import ABSENT, EACH, BadPayload, Path, parse_path
from station_agent.times import SECOND_MS, parse_zone

log = logging.getLogger(__name__)

_TOPICS_REMEMBERED = 256
_STATUS_ENDING = status_point("")


class _Readers(Struct, frozen=True):
    """The points that read one topic."""

    live: list[Group]
    history: list[Group]


class Feed:
    def __init__(self, name: str, settings: Settings, points: Mapping[str, Point], zone: tzinfo, clock: Clock) -> None:
        self.name = name
        self.topic = settings.topic
        self._settings = settings
        self._points = points
        self._time = parse_path(settings.time)
        self._records = parse_path(settings.records, many=True)
        self._history = parse_path(settings.history, many=True)
        self._history_time = parse_path(settings.history_time)
        self._paths = {name: parse_path(point.field) for name, point in points.items()}
        self._history_paths = {name: self._path_in_history(name) for name in points}
        self._unit_paths = {name: parse_path(point.unit_field) for name, point in points.items() if point.unit_field}
        self._plain = not (self._records or self._history or self._unit_paths)
        self._words = frozenset(name for name in points if name.endswith(_STATUS_ENDING))
        self._by_position = [_is_position(path) for path in self._paths.values()]
        self._zone = parse_zone(settings.timezone) if settings.timezone else zone
        self._clock = clock
        self._agreed = False
        self._told_of_time = False
        self._readers_for = functools.lru_cache(_TOPICS_REMEMBERED)(self._find_readers)

    def samples(self, message: Message, arrived_ms: int) -> list[Sample]:
        """A message's samples, oldest first: none for another source's topic, or a device that no channel asks for.

        Raises BadPayload, which holds the samples of the parts that could be read.
        """
        readers = self._readers_for(message.topic)
        if readers is None:
            return []
        document = payload.decode(message.payload)
        problems: list[Text] = []
        values = plain_values(document, readers.live) if self._plain and type(document) is not list else None
        if values and not (self._words and self._words.issuperset(values)):
            samples = [Sample(self.name, arrived_ms, values)]
            if self._time:
                self._stamp(samples[0], payload.lookup(document, self._time))
        else:
            samples, problems = self._read(document, readers, arrived_ms)
        if message.retained:
            # The broker repeats it at every subscription. Only its own time can show that it is news.
            samples = [sample for sample in samples if sample.device_time]
            for sample in samples:
                sample.retained = True
        if problems:
            raise BadPayload(problems[0], samples)
        return samples

    def why_unused(self, message: Message) -> str | None:
        """Why a sound message gave no sample. None if its topic is not this source's."""
        matched = self._wildcard_levels(message.topic)
        if matched is None:
            return None
        readers = self._readers_for(message.topic)
        if readers is None:
            return f"no channel has device = {'/'.join(matched)[:100]!r}"
        document = payload.decode(message.payload)
        records = self._split(document) or [Record(document)]
        if not any(group.takes(record) for group in readers.live for record in records):
            if held := explaining.unmet(records, readers.live):
                return f"no channel's `where` fits {held}"
        elif message.retained:
            return "the broker had retained it, and it has no time of its own to show that it is new"
        return "its list of records is empty"

    def forget_agreement(self) -> None:
        self._agreed = False

    def _read(self, document: object, readers: _Readers, arrived_ms: int) -> tuple[list[Sample], list[Text]]:
        picker = Picker(self._points, self._unit_paths)
        records = self._split(document)
        picked = [(record, values) for record in records if (values := picker.values(record, readers.live))]
        # The time around the records is theirs only if none has its own; otherwise it is that of sending.
        own_times = any(payload.lookup(record.fields, self._time) is not ABSENT for record, _ in picked)
        samples = [self._sample(record, values, arrived_ms, own_time=own_times) for record, values in picked]
        if self._records and (values := self._beside_records(document, readers, samples, picker)):
            samples.append(self._sample(Record(document), values, arrived_ms, own_time=True))
        if self._history:
            samples += self._resent(document, readers, arrived_ms, picker)
        for sample in samples if picker.mixed else ():
            sample.values = {name: value for name, value in sample.values.items() if name not in picker.mixed}
        samples = _merged(sorted(samples, key=attrgetter("time_ms")), picker.problems)
        samples = [sample for sample in samples if not self._words.issuperset(sample.values)]
        if not samples and not picker.problems:
            problem = explaining.why_nothing(document, records, readers.live, self._settings)
            return [], [problem] if problem else []
        return samples, picker.problems

    def _split(self, document: object) -> list[Record]:
        if self._records or (isinstance(document, list) and not all(self._by_position)):
            return split(document, self._records, rows=any(self._by_position))
        return [Record(document)]

    def _beside_records(
        self, document: object, readers: _Readers, samples: list[Sample], picker: Picker
    ) -> dict[str, RawValue]:
        """The values that no record holds and the message itself does, such as a battery's voltage."""
        if not isinstance(document, dict):
            return {}
        read = {name for sample in samples for name in sample.values}
        left = [
            Group(group.where, {name: path for name, path in group.paths.items() if path and name not in read})
            for group in readers.live
        ]
        return picker.values(Record(document), left)

    def _resent(self, document: object, readers: _Readers, arrived_ms: int, picker: Picker) -> list[Sample]:
        """The readings of `history`. One without a possible time is left out: it must not pass for the present."""
        samples = []
        for record in split(document, self._history, rows=_is_position(self._history_time)):
            if values := picker.values(record, readers.history, own_status=True):
                found = payload.lookup(record.fields, self._history_time)
                time_ms = payload.device_time_ms(found, self._zone, arrived_ms)
                verdict = time_ms and self._clock.judge(time_ms, arrived_ms, agreed=self._agreed)
                if time_ms and verdict != "impossible":
                    status = 0 if verdict == "possible" else TIME_UNVERIFIED
                    samples.append(Sample(self.name, time_ms, values, True, status))
                else:
                    picker.problems.append(
                        Text(
                            f"a record of its history has no possible time at `{self._settings.history_time}`. "
                            "Check `history_time`, and the device's clock",
                            f"有一条历史记录在 `{self._settings.history_time}` 处没有合理的时间。"
                            "请检查 `history_time` 和设备时钟",
                        )
                    )
        return samples

    def _sample(self, record: Record, values: dict[str, RawValue], arrived_ms: int, *, own_time: bool) -> Sample:
        sample, senml_s = Sample(self.name, arrived_ms, values), record.senml_s
        if senml_s is not None and senml_s >= RELATIVE_BELOW_S:
            self._stamp(sample, senml_s)
            return sample
        if self._time and not (senml_s and self._time in (("t",), ("bt",))):
            self._stamp(sample, payload.lookup(record.fields, self._time) if own_time else record.find(self._time))
        # A relative time counts from the envelope's time, or from the arrival. No reading is from the future.
        if senml_s and -RELATIVE_BELOW_S < senml_s < 0:
            sample.time_ms += round(senml_s * SECOND_MS)
        elif senml_s:
            sample.status = TIME_UNVERIFIED
        return sample

    def _stamp(self, sample: Sample, found: object) -> None:
        """Replace the sample's arrival time by the device's, if that is possible."""
        device_ms = payload.device_time_ms(found, self._zone, sample.time_ms)
        if device_ms is None:
            sample.status = TIME_UNVERIFIED
            self._tell_of_time(found)
            return
        verdict = self._clock.judge(device_ms, sample.time_ms, agreed=self._agreed)
        if verdict != "possible":
            sample.status = TIME_UNVERIFIED
        if verdict != "impossible":
            self._agreed = self._agreed or abs(device_ms - sample.time_ms) < SKEW_MS
            sample.time_ms, sample.device_time = device_ms, True

    def _tell_of_time(self, found: object) -> None:
        if not self._told_of_time:
            self._told_of_time = True
            log.warning(
                "Source %s sent %s at `%s`, so the reading bears its arrival time and is marked. "
                "`time` must lead to a Unix time, or to one like 2026-05-01T08:30:00.",
                self.name,
                "nothing" if found is ABSENT else repr(payload.raw_value(found)),
                self._settings.time,
            )

    def _path_in_history(self, name: str) -> Path:
        """With history at object.history, the field object.level is `level` in each of its records."""
        if self._points[name].history_field:
            return parse_path(self._points[name].history_field)
        holder = tuple(step for step in self._history if step != EACH)[:-1]
        path = self._paths[name]
        return path[len(holder) :] if path[: len(holder)] == holder and len(path) > len(holder) else path

    def _wildcard_levels(self, topic_bytes: bytes) -> list[str] | None:
        """What stands in the place of the filter's wildcards. None if the topic does not match."""
        topic, wanted = topic_bytes.decode(errors="replace"), unshared(self.topic)
        if not topic_matches_sub(wanted, topic):
            return None
        pattern = wanted.split("/")
        return [level for at, level in enumerate(topic.split("/")) if pattern[min(at, len(pattern) - 1)] in ("+", "#")]

    def _find_readers(self, topic: bytes) -> _Readers | None:
        matched = self._wildcard_levels(topic)
        if matched is None:
            return None
        devices = (None, "/".join(matched), *matched)
        points = {name: point for name, point in self._points.items() if point.device in devices}
        if not points:
            return None
        return _Readers(grouped(points, self._paths), grouped(points, self._history_paths))


def _is_position(path: Path) -> bool:
    return bool(path) and path[0].lstrip("-").isdecimal()


def _merged(samples: list[Sample], problems: list[Text]) -> list[Sample]:
    """Join neighbours of one time, so that a value meets its status word and a pressure its barometer."""
    merged: list[Sample] = []
    for sample in samples:
        last = merged[-1] if merged else None
        if last and (last.time_ms, last.device_time, last.status) == (
            sample.time_ms,
            sample.device_time,
            sample.status,
        ):
            shared = last.values.keys() & sample.values.keys()
            if not shared:
                last.values |= sample.values
                continue
            differing = [name for name in shared if last.values[name] != sample.values[name]]
            if sample.device_time and differing:
                problems.append(
                    Text(
                        f"it gives {min(differing).removesuffix(_STATUS_ENDING)} several values for one time. "
                        "Pick one series with `where`, or let `time` lead to each record's own",
                        f"{min(differing).removesuffix(_STATUS_ENDING)} 在同一时刻有多个值。请用 `where` 选定一个序列，"
                        "或让 `time` 指向每条记录自己的时间",
                    )
                )
        merged.append(sample)
    return merged
