"""Breaches that late readings reveal.

The stored readings around the late ones are replayed through a fresh copy of the rule, which gives the breaches as
they would have been told had all come in order. The ledger names one reading of each breach that has been told,
so a breach that holds none of those readings is news.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from math import inf

from msgspec import Struct

from station_agent.alerts import cadence
from station_agent.alerts.conditions import Rate
from station_agent.alerts.rules import Severity
from station_agent.alerts.state import AlertState, Finding
from station_agent.alerts.trigger import BREACH, CLEAR, Trigger, Verdict
from station_agent.alerts.watch import Told, Watch
from station_agent.records import TIME_GUESSED, usable
from station_agent.times import BEGINNING_MS, DAY_MS, END_OF_TIME_MS, HOUR_MS

OLDEST_TOLD_MS = 7 * DAY_MS
_MOST_AN_HOUR = 5  # late episodes of one rule; the rest go into one summary


class Breach(Struct):
    first_ms: int
    last_ms: int  # of its last reading that was not clear
    worst: Finding
    clear_ms: int = BEGINNING_MS  # of the last clear reading before it
    over: tuple[int, Finding] | None = None  # the reading that ended it

    @property
    def from_the_start(self) -> bool:
        """Whether no clear reading came before it in the replay, so that it may have begun earlier."""
        return self.clear_ms == BEGINNING_MS


class Replay:
    """One watch over one stretch of its channel's stored readings."""

    def __init__(
        self, watch: Watch, late: tuple[int, int], from_ms: int, expected_ms: int | None, *, held: bool
    ) -> None:
        """`late` spans the readings that the watch has not judged rightly. Verdicts count from `from_ms`.

        If `late` has no end, the replay fills a rate rule's window, and judges again what came while that was short.
        """
        rule = watch.trigger.rule
        within_ms = rule.within.ms if rule.within else 0
        self.watch = watch
        self.fills_window = late[1] == END_OF_TIME_MS
        self.read_from_ms = from_ms - within_ms
        self.breaches: list[Breach] = []
        self.done = False  # it has reached a clear reading on which the late ones have no bearing
        self._late_ms = late[0], late[1] + within_ms
        # A rate is taken across a gap too, so the late readings bear on the next one however far away that is.
        self._next_after_ms = late[1] if within_ms else END_OF_TIME_MS
        self._from_ms = from_ms
        self._condition = watch.condition.fresh_copy()
        self._times: deque[int] = deque(maxlen=cadence.TIMES_KEPT)
        self._trigger = Trigger("", rule, {}, partial(cadence.gap_ms, expected_ms, self._times))
        self._expected_ms = expected_ms
        self._held = held
        self._last: tuple[float, int, Verdict] | None = None  # value, status and verdict of the last reading judged
        self._worst: tuple[float, Finding] | None = None  # of the run of breaching readings
        self._clear_ms = BEGINNING_MS
        self._misdated: deque[tuple[int, float]] = deque()
        self._recalled_ms = self.read_from_ms - 1

    def expect(self, misdated: list[tuple[int, float]]) -> None:
        """Take the readings that belong in a rate window, but that a wrong clock dated elsewhere in the store."""
        self._misdated = deque(each for each in misdated if each[0] > self._recalled_ms)

    def see(self, time_ms: int, value: float | None, status: int) -> None:
        """Take the channel's next stored reading, corrected."""
        if self._misdated:
            self._recall_misdated(before_ms=time_ms)
        if self._held and self._last:  # the result before this one stood until now
            self.hold_until(time_ms - 1)
        if usable(status):
            if time_ms > self._next_after_ms and not status & TIME_GUESSED:
                self._late_ms, self._next_after_ms = (self._late_ms[0], max(self._late_ms[1], time_ms)), END_OF_TIME_MS
            verdict = self._condition.judge(time_ms, value or 0.0, status)
            if verdict is not None and time_ms >= self._from_ms:
                self._last = value or 0.0, status, verdict
                self._step(time_ms, *self._last, repeat=False)
        elif self._held:
            self._last = None
        if not status & TIME_GUESSED:
            self._times.append(time_ms)

    def _recall_misdated(self, before_ms: int) -> None:
        assert isinstance(self._condition, Rate)
        while self._misdated and self._misdated[0][0] < before_ms:
            self._recalled_ms = self._misdated[0][0]
            self._condition.recall([self._misdated.popleft()])

    def hold_until(self, time_ms: int) -> None:
        if self._held and self._last and time_ms > self._trigger.last_ms:
            self._step(time_ms, *self._last, repeat=True)

    def _step(self, time_ms: int, value: float, status: int, verdict: Verdict, *, repeat: bool) -> None:
        trigger = self._trigger
        turn = trigger.step(time_ms, verdict, repeat, bool(status & TIME_GUESSED))
        if verdict == BREACH and (excess := self._condition.excess(value)) > (self._worst[0] if self._worst else -inf):
            self._worst = excess, self._condition.describe(value, status, verdict)
        if trigger.firing:
            assert self._worst
            if turn:
                self.breaches.append(Breach(trigger.since_ms, time_ms, self._worst[1], self._clear_ms))
            self.breaches[-1].last_ms, self.breaches[-1].worst = time_ms, self._worst[1]
        elif verdict != BREACH:
            self._worst = None
            if turn:
                self.breaches[-1].over = time_ms, self._condition.describe(value, status, verdict)
            if verdict == CLEAR:
                self._clear_ms, self.done = time_ms, time_ms > self._late_ms[1]

    def is_past_news(self) -> bool:
        """Whether it has left the late readings behind, inside a breach that has been told."""
        beyond = self._trigger.firing and self._trigger.last_ms > self._late_ms[1]
        if not beyond:
            return False
        breach = self.breaches[-1]
        return self._told_as(breach, told_around(self.watch, self._reach_ms(breach), breach.last_ms)) is not None

    def conclude(self, teller: "LateTeller", *, at_present: bool, whole: bool, as_late: bool = True) -> None:
        """Tell the breaches that are news.

        `at_present`: the replay has reached the channel's newest reading, so the watch may take over its state.
        `whole`: it had all the stored readings, and not only the few that memory holds while the disk is out.
        """
        watch, to_note = self.watch, []
        beside_ms = 0 if whole else round(cadence.stale_after_ms(self._expected_ms, self._times))
        for breach, near in self._with_told_nearby(beside_ms):
            told = self._told_as(breach, near)
            touched = [each for each in near if each.first_ms <= breach.last_ms and breach.first_ms <= each.last_ms]
            is_late = breach.first_ms <= self._late_ms[1] and self._late_ms[0] <= breach.last_ms
            # A breach that late readings have cut off from a told one is news too. One from an import is not.
            cut_off = not self.fills_window and any(each.channel == watch.channel for each in touched)
            if not (is_late or cut_off):
                continue
            if not whole and any(_may_join(each, breach, beside_ms) for each in near):
                continue  # it is judged again when the disk is back
            if breach.over:
                if not told and all(each.channel == watch.channel for each in touched):
                    teller.tell(watch.name, breach)
            elif not at_present:
                if not told:
                    continue
            elif not watch.trigger.firing:
                finding = teller.still_open(breach) if as_late else breach.worst
                watch.open(breach.first_ms if as_late else breach.last_ms, finding, late=as_late)
            to_note.append(self._entry(breach, told, saw_its_end=at_present or breach.over is not None))
        watch.ledger.put(watch.name, *to_note)
        if at_present and whole:
            self._hand_over()

    def _entry(self, breach: Breach, told: Told | None, *, saw_its_end: bool) -> Told:
        """The breach as the ledger is to hold it. Of one that was told, an end that the replay has not seen stays."""
        if told is None:
            return Told(self.watch.channel, breach.first_ms, breach.first_ms, breach.last_ms)
        began_earlier = breach.from_the_start and told.first_ms < self._from_ms
        ends_later = not saw_its_end and breach.last_ms < told.last_ms < END_OF_TIME_MS
        return told._replace(
            first_ms=told.first_ms if began_earlier else breach.first_ms,
            last_ms=told.last_ms if ends_later else breach.last_ms,
        )

    def _reach_ms(self, breach: Breach) -> int:
        """The earliest time that this replay cannot rule out as a part of the breach."""
        return self._from_ms if breach.from_the_start else breach.first_ms

    def _with_told_nearby(self, beside_ms: int) -> Iterator[tuple[Breach, list[Told]]]:
        """Each breach, with the told ones on or beside it. One sweep, since a flapping rule has thousands."""
        if not self.breaches:
            return
        ledger = told_around(self.watch, self._from_ms, self.breaches[-1].last_ms)
        ahead = deque(sorted(ledger, key=_start_ms))
        near: list[Told] = []
        for breach in self.breaches:
            while ahead and _start_ms(ahead[0]) <= breach.last_ms + beside_ms:
                near.append(ahead.popleft())
            reach_ms = self._reach_ms(breach) - beside_ms
            near = sorted(told for told in near if max(told.last_ms, told.at_ms) >= reach_ms)
            yield breach, near

    def hand_over_window(self) -> None:
        """Give the live watch the rate window that it would have, had all readings come in order."""
        live = self.watch.condition
        if isinstance(live, Rate) and isinstance(self._condition, Rate):
            live.lows, live.whole_from_ms = self._condition.lows, BEGINNING_MS
            live.recall(self._misdated)

    def _hand_over(self) -> None:
        """Give the live watch the state and the hold that it would have, had all readings come in order."""
        live, replayed = self.watch.trigger, self._trigger
        if replayed.last_ms < self._late_ms[0]:
            return  # nothing new was judged
        if live.firing and self._last and self._last[2] == CLEAR and replayed.last_ms > live.last_ms:
            self.watch.close(replayed.last_ms, self._condition.describe(*self._last))
        live.holds.pop(live.key, None)
        if not live.firing and (hold := replayed.holds.get(replayed.key)):
            live.holds[live.key] = hold
        live.last_ms = max(live.last_ms, replayed.last_ms)

    def _told_as(self, breach: Breach, ledger: list[Told]) -> Told | None:
        """The ledger's entry for this breach, if it has been told.

        It may name a reading before those seen: one that the replay did not reach, or that a wrong clock put elsewhere.
        """
        for told in ledger:
            named_in_it = breach.first_ms <= told.at_ms <= breach.last_ms
            goes_on = breach.clear_ms < told.at_ms < breach.first_ms and self._reach_ms(breach) <= told.last_ms
            if told.channel == self.watch.channel and (named_in_it or goes_on):
                return told
        return None


def told_around(watch: Watch, first_ms: int, last_ms: int) -> list[Told]:
    """The rule's told breaches in and beside this stretch, on all its channels. One that is still open has no end."""
    ledger = []
    for each in watch.siblings():
        still_open = watch.ledger.newest(watch.name, each.channel) if each.trigger.firing else None
        ledger += [
            told for told in watch.ledger.around(watch.name, each.channel, first_ms, last_ms) if told != still_open
        ]
        if still_open:
            ledger.append(still_open._replace(last_ms=END_OF_TIME_MS))
    return ledger


def _may_join(told: Told, breach: Breach, beside_ms: int) -> bool:
    """Whether a told breach overlaps this one, or lies beside it with no clear reading between them."""
    until_ms = min(breach.last_ms + beside_ms, breach.over[0] - 1 if breach.over else END_OF_TIME_MS)
    return told.first_ms <= until_ms and told.last_ms >= max(breach.first_ms - beside_ms, breach.clear_ms + 1)


def _start_ms(told: Told) -> int:
    return min(told.first_ms, told.at_ms)


class Quota(Struct):
    """One rule's late episodes in the last hour, and those that wait for a summary."""

    sent_ms: list[int] = []
    summary_ms: int = BEGINNING_MS
    withheld: int = 0
    first_ms: int = END_OF_TIME_MS
    last_ms: int = BEGINNING_MS


class LateTeller:
    """Words late breaches, and keeps a long backlog from flooding the operator."""

    def __init__(self, alerts: AlertState, quotas: dict[str, Quota], now_ms: Callable[[], int]) -> None:
        """The writer saves `quotas`."""
        self._alerts = alerts
        self._quotas = quotas
        self._now_ms = now_ms

    def tell(self, rule: str, breach: Breach, severity: Severity | None = None) -> None:
        """Tell a breach that is over, or count it for the summary."""
        assert breach.over
        alerts, now = self._alerts, self._now_ms()
        quota = self._quotas.setdefault(rule, Quota())
        quota.sent_ms = [sent_ms for sent_ms in quota.sent_ms if abs(now - sent_ms) < HOUR_MS]
        over_ms, ending = breach.over
        if len(quota.sent_ms) == _MOST_AN_HOUR:
            quota.withheld += 1
            quota.first_ms, quota.last_ms = min(quota.first_ms, breach.first_ms), max(quota.last_ms, over_ms)
            return
        quota.sent_ms.append(now)
        times = {"since": alerts.when(breach.first_ms), "until": alerts.when(over_ms)}
        begun = breach.worst._replace(message=alerts.say("late_over", worst=breach.worst.message, **times))
        alerts.tell_past(
            rule, breach.first_ms, begun, over_ms, ending._replace(message=alerts.say("late_end", **times)), severity
        )

    def still_open(self, breach: Breach) -> Finding:
        message = self._alerts.say("late_open", worst=breach.worst.message, since=self._alerts.when(breach.first_ms))
        return breach.worst._replace(message=message)

    def summarise(self) -> None:
        """Tell of the breaches that were held back, at most once an hour for each rule."""
        alerts, now = self._alerts, self._now_ms()
        for rule, quota in list(self._quotas.items()):
            if abs(now - quota.summary_ms) < HOUR_MS:
                continue
            if quota.withheld:
                times = {"since": alerts.when(quota.first_ms), "until": alerts.when(quota.last_ms)}
                summary = Finding(alerts.say("late_summary", count=quota.withheld, **times))
                alerts.tell_past(rule, quota.first_ms, summary, quota.last_ms, Finding(alerts.say("late_end", **times)))
                self._quotas[rule] = Quota(quota.sent_ms, now)
            elif all(abs(now - sent_ms) >= HOUR_MS for sent_ms in quota.sent_ms):
                del self._quotas[rule]
