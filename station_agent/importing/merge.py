"""One pass in time order over an import and the stored readings around it, which decides every write.

The checks and the deriver see both kinds, so the order in which files are imported makes no difference to the values.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count, repeat
from operator import itemgetter, lt

from station_agent.alerts.trigger import BREACH
from station_agent.importing.incoming import Readings, Row, Window
from station_agent.importing.lane import Lane
from station_agent.importing.report import Report
from station_agent.importing.staging_file import NO_FIGURE, Flat, Writes, figure
from station_agent.quality.derived.deriver import Deriver, Offset
from station_agent.quality.derived.kinds import Counter
from station_agent.records import (
    FLAG_BITS,
    QUALIFIER_BITS,
    SPIKE,
    SUSPECT,
    Reading,
    usable,
)

FLAGGED = 0x10000  # in an incoming status: it comes from an export, and is final

_FRAME_ROWS = 2000
_SLOW_ROW = 8  # a replacement or a conflict costs the writer about this many insertions


class Merge:
    def __init__(
        self,
        lanes: Mapping[str, Lane],
        deriver: Deriver,
        offset: Offset,
        report: Report,
        emit: Callable[[Writes], None],
        *,
        first_ms: int,
        revise: bool,
    ) -> None:
        """Rows before `first_ms` only prepare the checks and the deriver."""
        self._by_name = lanes
        self._lanes = {lane.id: lane for lane in lanes.values()}
        self._deriver = deriver
        self._offset = offset
        self._report = report
        self._emit = emit
        self._first_ms = first_ms
        self._revise = revise
        self._writes = Writes()
        self._extra_rows = 0  # the writer's work in this frame beyond a row for each one read

    def run(self, windows: Iterable[Window]) -> None:
        """Channels that nothing is derived from or for are independent, so the plain cases go a channel at a time."""
        for window in windows:
            rows: list[Row] = []
            added: dict[int, Readings] = {}
            for number in sorted({*window.offered, *window.stored}):
                lane = self._lanes[number]
                offered, stored = window.offered.get(number, Readings()), window.stored.get(number, [])
                is_alone = not (lane.inputs or lane.name in self._deriver.inputs)
                is_new = offered.times and not stored and all(map(lt, offered.times, offered.times[1:]))
                if is_alone and is_new and not lane.channel.held:
                    added[number] = self._judge_all(lane, offered)
                elif is_alone and _are_the_same(offered, stored):
                    self._report.duplicate += len(stored)
                    for row in stored:
                        self._pass(row)
                else:
                    rows += stored
                    rows += zip(offered.times, repeat(number), count(1), offered.values, offered.statuses)
            self._write_added(added)
            self._run_together(sorted(rows))
        self._writes.counters = self._deriver.state
        self._flush()

    def _judge_all(self, lane: Lane, offered: Readings) -> Readings:
        """`_judge` for each of a channel's new readings."""
        times, values = offered.times, offered.values
        are_final = min(offered.statuses) >= FLAGGED
        if lane.conditions or len(times) < 2 or not (are_final or (lane.plain and not any(offered.statuses))):
            return Readings(times, values, list(map(self._judge, repeat(lane), times, values, offered.statuses)))
        lane.was_fresh = lane.fresh = True
        if are_final:
            return Readings(times, values, [status - FLAGGED for status in offered.statuses])
        checked = list(map(lane.flagger.checker.check, times, values))
        for spike_ms in sorted(set(map(itemgetter(1), checked)) - {None}):
            self._mark_suspect(lane, spike_ms, SPIKE)
        return Readings(times, values, list(map(itemgetter(0), checked)))

    def _write_added(self, added: dict[int, Readings]) -> None:
        """In time order, and then the spikes that were found among them."""
        whole, numbers = Readings(), []
        for number, readings in added.items():
            whole.extend(readings)
            numbers += [number] * len(readings.times)
        flat: Flat = [None] * (4 * len(numbers))
        columns: list[Sequence[object]] = [whole.times, numbers, whole.values, whole.statuses]
        if len(added) > 1:
            in_order = itemgetter(*sorted(range(len(numbers)), key=whole.times.__getitem__))
            columns = list(map(in_order, columns))
        flat[0::4], flat[1::4], flat[2::4], flat[3::4] = columns
        suspect, self._writes.suspect = self._writes.suspect, []
        for start in range(0, len(flat), 4 * _FRAME_ROWS):
            self._writes.added = flat[start : start + 4 * _FRAME_ROWS]
            self._flush()
        for start in range(0, len(suspect), step := _FRAME_ROWS // _SLOW_ROW):
            self._writes.suspect = suspect[start : start + step]
            self._flush()

    def _run_together(self, rows: list[Row]) -> None:
        """A moment after another. The rows are in the order of time, channel and turn."""
        if not rows:
            return
        deriving = bool(self._deriver.inputs)
        moment_ms, room = rows[0][0], _FRAME_ROWS
        stored: dict[int, Row] = {}
        offered: dict[int, tuple[float | None, int]] = {}
        for row in rows:
            time_ms, number, turn, value, status = row
            if time_ms != moment_ms:
                if stored or deriving:
                    self._end_moment(moment_ms, offered, stored)
                if room <= self._extra_rows:
                    self._flush()
                    room = _FRAME_ROWS
                moment_ms = time_ms
                offered.clear()
            room -= 1
            if not turn:
                stored[number] = row
            elif number in offered:
                self._offer_again(row, offered[number])
            elif number in stored:
                offered[number] = self._offer_against(row, stored.pop(number))
            else:
                offered[number] = value, self._add(self._lanes[number], time_ms, value, status)
        self._end_moment(moment_ms, offered, stored)
        self._flush()

    def _end_moment(self, time_ms: int, offered: dict[int, tuple[float | None, int]], stored: dict[int, Row]) -> None:
        if self._deriver.inputs:
            self._derive(time_ms, offered, stored)
        for row in stored.values():
            self._pass(row)
        stored.clear()

    def _flush(self) -> None:
        self._report.added += len(self._writes.added) // 4
        self._emit(self._writes)
        self._writes, self._extra_rows = Writes(), 0

    def _add(self, lane: Lane, time_ms: int, value: float | None, status: int) -> int:
        """Add a new reading and return its status, or 0 for a held result that is only being repeated."""
        if lane.channel.held and not status & FLAGGED and lane.flagger.repeats(time_ms, value, status):
            self._report.duplicate += 1
            return 0
        status = self._judge(lane, time_ms, value, status)
        self._writes.added += (time_ms, lane.id, value, status)
        return status

    def _judge(self, lane: Lane, time_ms: int, value: float | None, status: int) -> int:
        lane.was_fresh, lane.fresh = lane.fresh, True
        if lane.plain and not status:  # nearly every reading
            judged, spike_ms = lane.flagger.checker.check(time_ms, value)
        elif status & FLAGGED:
            judged, spike_ms = status - FLAGGED, None
        else:
            judged, spike_ms = lane.flagger.flag(time_ms, value, status, lane.in_maintenance(time_ms))
        if spike_ms is not None:
            self._mark_suspect(lane, spike_ms, SPIKE)
        if lane.conditions:
            self._count_breaches(lane, time_ms, value, judged)
        return judged

    def _count_breaches(self, lane: Lane, time_ms: int, value: float | None, status: int) -> None:
        if usable(status) and not lane.in_maintenance(time_ms):
            corrected, breaching = (value or 0.0) + self._offset(lane.name, time_ms), self._report.breaching
            for rule, condition in lane.conditions:
                if condition.judge(time_ms, corrected, status) == BREACH:
                    breaching[rule] = breaching.get(rule, 0) + 1

    def _pass(self, stored: Row) -> None:
        """A stored reading stays. Its flag is reconsidered only where the import has given it a new neighbour."""
        time_ms, number, _, value, status = stored
        lane = self._lanes[number]
        if lane.plain and status <= SUSPECT:
            judged, spike_ms = lane.flagger.checker.check(time_ms, value)
        else:
            judged, spike_ms = lane.flagger.recall(Reading(time_ms, value, status))
        if spike_ms is not None and (lane.fresh or lane.was_fresh):
            self._mark_suspect(lane, spike_ms, SPIKE)
        if lane.fresh and status & FLAG_BITS < SUSPECT == judged & FLAG_BITS:
            self._mark_suspect(lane, time_ms)
        lane.was_fresh, lane.fresh = lane.fresh, False

    def _mark_suspect(self, lane: Lane, time_ms: int, marks: int = 0) -> None:
        self._writes.suspect.append((time_ms, lane.id, marks))
        self._extra_rows += _SLOW_ROW

    def _offer_against(self, row: Row, stored: Row) -> tuple[float | None, int]:
        """Settle an incoming reading whose time is taken. Returns the value and status that stand."""
        time_ms, number, _, value, status = row
        old, new = figure(stored[3], stored[4]), figure(value, status)
        if new in (old, NO_FIGURE):
            self._report.duplicate += 1
        elif old == NO_FIGURE or self._revise:
            self._report.added += old == NO_FIGURE
            self._report.revised += old != NO_FIGURE
            return value, self._replace(self._lanes[number], time_ms, value, status)
        else:
            self._conflict(row)
        self._pass(stored)
        return stored[3], stored[4]

    def _offer_again(self, row: Row, standing: tuple[float | None, int]) -> None:
        """The files themselves give this time twice."""
        if figure(row[3], row[4]) in (figure(*standing), NO_FIGURE):
            self._report.duplicate += 1
        else:
            self._conflict(row)

    def _conflict(self, row: Row) -> None:
        time_ms, number, _, value, status = row
        self._report.conflicting += 1
        flagged = status & ~FLAGGED if status & FLAGGED else self._lanes[number].flagger.of_conflict(value, status)
        self._writes.conflicting += (time_ms, number, value, flagged)
        self._extra_rows += _SLOW_ROW

    def _replace(self, lane: Lane, time_ms: int, value: float | None, status: int) -> int:
        status = self._judge(lane, time_ms, value, status)
        self._writes.replacing += (time_ms, lane.id, value, status)
        self._extra_rows += _SLOW_ROW
        return status

    def _derive(self, time_ms: int, offered: dict[int, tuple[float | None, int]], stored: dict[int, Row]) -> None:
        """Work out the moment's derived readings. Those of `stored` that are dealt with here are taken out of it."""
        lanes = self._lanes
        readings = [(lanes[number].name, value, status) for number, (value, status) in offered.items() if status]
        for number, row in list(stored.items()):
            readings.append((lanes[number].name, row[3], row[4]))
            if not lanes[number].inputs:
                self._pass(stored.pop(number))
        for name, value, status in self._deriver.feed(time_ms, readings):
            lane = self._by_name[name]
            if lane.id in offered:
                continue
            old = stored.pop(lane.id, None)
            if time_ms < self._first_ms or (old and not self._improves(lane, old[3], value)):
                if old:
                    self._pass(old)
                continue
            if old:
                self._replace(lane, time_ms, value, status)
            else:
                self._writes.derived += (time_ms, lane.id, value, self._judge(lane, time_ms, value, status))
                self._extra_rows += 1
            self._report.derived += 1
            self._report.derived_missing += value is None

    def _improves(self, lane: Lane, old: float | None, new: float | None) -> bool:
        """Whether to replace a stored derived value: only for new input, not for a setting changed since."""
        if new is None or new == old:
            return False
        inputs = [self._by_name[name] for name in lane.inputs]
        # An amount from a counter reaches back to the reading before, so filling a gap shares it out anew.
        new_interval = isinstance(lane.channel.derive, Counter) and inputs[0].was_fresh
        return old is None or new_interval or any(each.fresh for each in inputs)


def _are_the_same(offered: Readings, stored: list[Row]) -> bool:
    """Whether the import only repeats what is stored, figure for figure."""
    return (
        offered.times == list(map(itemgetter(0), stored))
        and offered.values == list(map(itemgetter(3), stored))
        and not any((new ^ row[4]) & QUALIFIER_BITS for new, row in zip(offered.statuses, stored, strict=True))
    )
