"""Running a detector over a whole record."""

from collections.abc import Iterator
from datetime import tzinfo

from msgspec import Struct

from station_agent.events.detector import Detector, Record, carries_on, in_parts
from station_agent.events.episodes import Episode
from station_agent.events.from_files.bundles import Model
from station_agent.times import DAY_MS

PART_MS = 30 * DAY_MS  # judged at once, which bounds the memory that the misses take


class Replayed(Struct):
    times: list[int] = []  # of each row that was judged
    scores: list[float] = []
    alarms: dict[int, Episode] = {}  # by row
    episodes: dict[int, Episode] = {}  # by first time


def replay(model: Model, record: Record, alarms_per_month: float, zone: tzinfo | None) -> Replayed:
    """`zone` is None if the record's times have none."""
    first_ms = min((each.times[0] for each in record.values() if each.times), default=0)
    follows = carries_on(model.details, first_ms, zone)
    detector = Detector(model.details, alarms_per_month, carries_on=follows, distances=model.distances)
    whole = Replayed()
    for part in in_parts(record, PART_MS):
        verdicts = detector.judge(part)
        whole.alarms |= {len(whole.times) + row: episode for row, episode in verdicts.alarms.items()}
        whole.episodes |= {episode.first_ms: episode for episode in verdicts.episodes}
        whole.times += verdicts.rows.times
        whole.scores += verdicts.rows.scores
    return whole


def losses(model: Model, record: Record, start_ms: int, stop_ms: int) -> Iterator[tuple[str, int, int]]:
    """The longest stretch for which each channel was not heard, if that is over a day: its name, start and end."""
    for channel in model.details.channels:
        times = [start_ms, *record[channel.name].between(start_ms, stop_ms).times, stop_ms]
        gaps = list(map(int.__sub__, times[1:], times))
        if (longest := max(gaps)) > DAY_MS or len(times) == 2:
            at = gaps.index(longest)
            yield channel.name, times[at], times[at + 1]
