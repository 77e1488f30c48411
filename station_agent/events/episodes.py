"""From scores to episodes: when an alarm begins, what moved, what kind of thing it is, and when it is over.

A score above 1 begins an episode. Once several channels have moved, they are compared with where they were before it,
not with their recent past, so that water which stays strange is not taken for normal. A lone sensor that steps and
stays, as after a calibration, is let go within hours.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from math import copysign, isnan, sqrt
from typing import Literal

from msgspec import Struct, structs

from station_agent.events.misses import Misses
from station_agent.events.model import Details
from station_agent.events.past import BLOCK_MS
from station_agent.times import BEGINNING_MS, DAY_MS, HOUR_MS, MINUTE_MS

Kind = Literal["water", "sensor", "storm"]
Ending = Literal["back", "settled", "unseen"]

LONGEST_MS = DAY_MS  # after which the water is taken to have a new level
_CALM = 0.9  # the score under which an alarm stops
_CALM_ROWS, _CALM_MS = 5, 30 * MINUTE_MS  # either ends the episode
_ECHO_MS = 4 * HOUR_MS  # for so long afterwards, a return to the old level is no new event
SETTLED_MS = 3 * DAY_MS  # the same, if the episode ended at a new level
_MOVED, _MOVED_A_LITTLE = 2.5, 1.3  # in scales. The second counts if it is a third of the largest miss
_STORM_MS = 6 * HOUR_MS  # how long rain or a rise explains a change
_STORM_MM = 3.0
_STEADY_RISE = 0.04, 0.8  # the share of a rise that came with its last step, if it is still going on and was no jump
_LATE_STORM_MS = HOUR_MS  # a storm that shows later than this into an episode did not cause it


class Move(Struct, frozen=True):
    """One channel at its furthest from what was expected."""

    channel: int
    value: float
    expected: float
    size: float  # in scales
    level: float  # the nearest that was expected when it began to move, less the daily shape

    @property
    def change(self) -> float:
        return self.value - self.expected


class Episode(Struct, frozen=True, kw_only=True):
    first_ms: int
    last_ms: int  # of its last row in alarm
    kind: Kind
    score: float  # the highest
    moves: tuple[Move, ...]  # the largest first
    cause: Literal["rain", "level"] | None = None  # of a storm
    over_ms: int | None = None  # the first row after it
    ending: Ending | None = None


class Rows(Struct):
    """Every channel's latest miss at each time at which any has a reading."""

    times: list[int]
    channels: list[Misses]
    scores: list[float]


class Verdicts(Struct):
    rows: Rows
    alarms: dict[int, Episode] = {}  # by row: its episode as it then stood
    episodes: list[Episode] = []  # each as it stands after the last row


class Episodes(Struct):
    """Its fields are replaced and never changed, so a shallow copy is a checkpoint."""

    details: Details
    score: Callable[[Sequence[float]], float]
    open: Episode | None = None
    ended: tuple[Episode, ...] = ()  # those whose echo may still come
    calm: tuple[int, int] | None = None  # since when the open episode has been out of alarm, and for how many rows
    rain: list[tuple[int, float]] = []  # times and millimetres
    risen_ms: int = BEGINNING_MS  # when a level last rose as in a storm

    def follow(self, rows: Rows, rain: list[tuple[int, float]]) -> Verdicts:
        """Take the next rows. Scores are revised in place wherever an episode bears on them."""
        verdicts, times, scores = Verdicts(rows), rows.times, rows.scores
        self.rain = self.rain + rain
        rises = [self.risen_ms, *self._rises(rows)]
        for row, score in enumerate(scores):
            if score <= 1 and not self.open:
                continue
            time_ms = times[row]
            if self.open and time_ms - self.open.first_ms > LONGEST_MS:
                self._end(verdicts, time_ms, "settled" if time_ms - self.open.last_ms < BLOCK_MS else "unseen")
            misses = self._misses(rows, row)
            scores[row] = score = self.score(misses)
            if score > (_CALM if self.open and not self.calm else 1):
                cause = self._storm(time_ms, rises[bisect_right(rises, time_ms) - 1])
                self.open = verdicts.alarms[row] = self._grown(rows, row, misses, cause)
                self.calm = None
            elif self.open:
                self._calm_down(verdicts, row, self.open)
        verdicts.episodes += [self.open] if self.open else []
        self.risen_ms = rises[-1]
        self.rain = [each for each in self.rain if not times or each[0] > times[-1] - _STORM_MS]
        return verdicts

    def _misses(self, rows: Rows, row: int) -> list[float]:
        """A row's quick and slow misses, in the light of the open episode, or else of those that have just ended."""
        quick, slow = [each.quick[row] for each in rows.channels], [each.slow[row] for each in rows.channels]
        time_ms = rows.times[row]
        for episode in [self.open] if self.open else _echoing(self.ended, time_ms):
            wandered = sqrt(max(1, (time_ms - episode.first_ms) / BLOCK_MS))
            for move in episode.moves:
                at, channel = move.channel, rows.channels[move.channel]
                away = channel.levels[row] - move.level
                if episode.ending == "settled" and _undoes(move, away, slow[at] * channel.slow_scales[row]):
                    quick[at] = slow[at] = 0.0
                elif not isnan(away) and (self.open or time_ms - episode.last_ms <= _ECHO_MS):
                    held = away / (channel.slow_scales[row] * wandered)
                    quick[at] = _smaller(quick[at], away / channel.quick_scales[row])
                    holds = self.open and len(episode.moves) > 1 and away * move.change > 0
                    slow[at] = held if holds else _smaller(slow[at], held)
        return quick + slow

    def _grown(self, rows: Rows, row: int, misses: list[float], cause: Literal["rain", "level"] | None) -> Episode:
        """The open episode, or a new one, with this row in it."""
        time_ms, score, count = rows.times[row], rows.scores[row], len(rows.channels)
        episode = self.open or Episode(first_ms=time_ms, last_ms=time_ms, kind="sensor", score=score, moves=())
        moves = {move.channel: move for move in episode.moves}
        sizes = [max(abs(misses[at]), abs(misses[count + at])) for at in range(count)]
        enough = min(max(sizes), _MOVED, max(_MOVED_A_LITTLE, max(sizes) / 3))
        for at, size in enumerate(sizes):
            if size > moves[at].size if at in moves else size >= enough and size > 0:
                channel = rows.channels[at]
                miss = max(
                    misses[at] * channel.quick_scales[row], channel.slow[row] * channel.slow_scales[row], key=abs
                )
                level = moves[at].level if at in moves else channel.levels[row] - miss
                value = channel.values[row]
                moves[at] = Move(at, value, value - channel.levels[row] + level, size, level)
        cause = episode.cause or (cause if time_ms - episode.first_ms <= _LATE_STORM_MS else None)
        return structs.replace(
            episode,
            last_ms=time_ms,
            kind="storm" if cause else "water" if len(moves) > 1 else "sensor",
            score=max(score, episode.score),
            moves=tuple(sorted(moves.values(), key=lambda move: -move.size)),
            cause=cause,
        )

    def _calm_down(self, verdicts: Verdicts, row: int, episode: Episode) -> None:
        rows = verdicts.rows
        since_ms, count = self.calm or (rows.times[row], 0)
        self.calm = since_ms, count + 1
        if count + 1 >= _CALM_ROWS or rows.times[row] - since_ms >= _CALM_MS:
            self._end(verdicts, since_ms, _ending(episode, rows, row))

    def _end(self, verdicts: Verdicts, over_ms: int, ending: Ending) -> None:
        assert self.open
        verdicts.episodes.append(structs.replace(self.open, over_ms=over_ms, ending=ending))
        self.ended = (
            *(each for each in _echoing(self.ended, over_ms) if each.ending == "settled"),
            verdicts.episodes[-1],
        )
        self.open = self.calm = None

    def _rises(self, rows: Rows) -> list[int]:
        """The times at which a level is well up, and not by one jump, as a knocked sensor's would be."""
        times = []
        for watched, channel in zip(self.details.channels, rows.channels, strict=True):
            for row, slow in enumerate(channel.slow) if watched.rises_in_storms else ():
                if slow >= _MOVED:
                    last_step = channel.quick[row] * channel.quick_scales[row] / (slow * channel.slow_scales[row])
                    times += [rows.times[row]] if _STEADY_RISE[0] < last_step < _STEADY_RISE[1] else []
        return sorted(times)

    def _storm(self, time_ms: int, risen_ms: int) -> Literal["rain", "level"] | None:
        first, stop = (
            bisect_right(self.rain, at_ms, key=lambda each: each[0]) for at_ms in (time_ms - _STORM_MS, time_ms)
        )
        if sum(mm for _, mm in self.rain[first:stop]) >= _STORM_MM:
            return "rain"
        return "level" if time_ms - risen_ms <= _STORM_MS else None


def _echoing(ended: Sequence[Episode], time_ms: int) -> list[Episode]:
    return [each for each in ended if time_ms - each.last_ms <= (SETTLED_MS if each.ending == "settled" else _ECHO_MS)]


def _undoes(move: Move, away: float, miss: float) -> bool:
    """Whether a miss is the channel's return from a new level to the one that it had before."""
    change = move.change
    return abs(away) < abs(change) / 4 and miss * change < 0 and abs(miss) > abs(change) / 2


def _ending(episode: Episode, rows: Rows, row: int) -> Ending:
    """An alarm may stop though the water has not come back, and the operator must not be told that it has."""
    ending: Ending = "back"
    for move in episode.moves:
        channel = rows.channels[move.channel]
        away = (channel.levels[row] - move.level) * copysign(1, move.change)
        if isnan(away):
            return "unseen"
        if away > max(abs(move.change) / 2, _MOVED * channel.slow_scales[row]):
            ending = "settled"
    return ending


def _smaller(one: float, other: float) -> float:
    """The one nearer to 0, and 0 if they differ in sign."""
    return min(one, other, key=abs) if one * other > 0 else 0.0
