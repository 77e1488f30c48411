"""A rule on an event detector: telling each episode once, however often its readings are judged again."""

from collections.abc import Sequence
from math import floor, log10

from msgspec import Struct, structs

from station_agent.alerts.conditions import Subject
from station_agent.alerts.late import OLDEST_TOLD_MS, Breach, LateTeller
from station_agent.alerts.rules import Rule, Severity
from station_agent.alerts.sentences import amount
from station_agent.alerts.state import AlertState, Finding
from station_agent.events.episodes import Episode, Kind, Move
from station_agent.times import END_OF_TIME_MS

_MOST_NOTED = 200
_MOST_MOVES_TOLD = 6


class Noted(Struct, frozen=True, array_like=True):
    """An episode that the rule knows of."""

    first_ms: int
    last_ms: int  # while it is open, as of when it was noted
    kind: Kind
    channels: tuple[str, ...]
    is_open: bool
    told: bool  # False if it was found in history or in an import

    @property
    def until_ms(self) -> int:
        return END_OF_TIME_MS if self.is_open else self.last_ms


class EventRule:
    def __init__(self, name: str, rule: Rule, alerts: AlertState, teller: LateTeller) -> None:
        self.name = name
        self._rule = rule
        self._alerts = alerts
        self._teller = teller

    def see(
        self,
        noted: Sequence[Noted],
        episodes: Sequence[Episode],
        subjects: dict[str, Subject],
        *,
        now_ms: int,
        late_until_ms: int,
        quiet_until_ms: int,
        may_withdraw: bool,
    ) -> list[Noted]:
        """Tell what is news among all the recent episodes, and return what is to be `noted` from now on.

        `subjects` are the model's channels. An episode that began by `late_until_ms` came to light late, and one whose
        last alarm was by `quiet_until_ms` is only noted.
        """
        words, known = _Words(self._alerts, subjects), list(noted)
        episodes = [each for each in episodes if each.last_ms - each.first_ms >= self._rule.hold.ms]
        if may_withdraw and (vanished := self._vanished(known, episodes)):
            known.remove(vanished)
            self._alerts.resolve(
                self.name, self._alerts.say("event_withdrawn", since=self._alerts.when(vanished.first_ms))
            )
        for episode in episodes:
            at = next((at for at, each in enumerate(known) if _overlap(each, episode)), None)
            old = None if at is None else known[at]
            is_news = episode.last_ms > max(quiet_until_ms, now_ms - OLDEST_TOLD_MS)
            late = episode.first_ms <= late_until_ms
            if episode.ending is None:
                new = self._go_on(old, episode, words, is_news=is_news, late=late)
            elif old is None:
                new = words.noted(episode, told=is_news)
                if is_news:
                    self._tell_whole(episode, words, late=late)
            else:
                new = self._end(old, episode, words)
            if at is None:
                known.append(new)
            else:
                known[at] = new
        return sorted(known, key=lambda each: each.first_ms)[-_MOST_NOTED:]

    def _vanished(self, known: list[Noted], episodes: Sequence[Episode]) -> Noted | None:
        """The open episode, if a rejection, late maintenance or a new model has done away with it."""
        found = (each for each in known if each.is_open)
        return next(
            (
                each
                for each in found
                if not any(_overlap(structs.replace(each, is_open=False), other) for other in episodes)
            ),
            None,
        )

    def _go_on(self, old: Noted | None, episode: Episode, words: "_Words", *, is_news: bool, late: bool) -> Noted:
        firing = self.name in self._alerts.firing
        has_moved_on = old is None or episode.last_ms > old.last_ms or (old.told and old.is_open)
        if not firing and not (is_news and has_moved_on):
            return old or words.noted(episode, told=False)
        new = words.noted(episode, told=True)
        worse = firing and (old is None or (old.kind != "water" and episode.kind == "water"))
        self._fire(episode, words, again=worse, late=late and old is None)
        # Left as it was unless something else has changed, which spares the card a write for each reading.
        return old if old and structs.replace(new, last_ms=old.last_ms) == old else new

    def _end(self, old: Noted, episode: Episode, words: "_Words") -> Noted:
        if not old.is_open:
            return old
        if old.told and old.kind == "sensor" and episode.kind == "water" and self.name in self._alerts.firing:
            self._fire(episode, words, again=True)
        self._alerts.resolve(self.name, words.ending(episode), time_ms=episode.over_ms)
        return words.noted(episode, told=old.told)

    def _tell_whole(self, episode: Episode, words: "_Words", *, late: bool) -> None:
        ending, over_ms = words.ending(episode), episode.over_ms or episode.last_ms
        if late or self.name in self._alerts.firing:
            breach = Breach(episode.first_ms, episode.last_ms, words.finding(episode), over=(over_ms, Finding(ending)))
            self._teller.tell(self.name, breach, _severity(episode))
        else:
            self._fire(episode, words)
            self._alerts.resolve(self.name, ending, time_ms=over_ms)

    def _fire(self, episode: Episode, words: "_Words", *, again: bool = False, late: bool = False) -> None:
        message, score, limit, _ = words.finding(episode)
        self._alerts.fire(
            self.name,
            message,
            severity=_severity(episode),
            time_ms=episode.first_ms,
            value=score,
            threshold=limit,
            again=again,
            late=late,
        )


def _overlap(noted: Noted, episode: Episode) -> bool:
    return noted.first_ms <= episode.last_ms and episode.first_ms <= noted.until_ms


def _severity(episode: Episode) -> Severity | None:
    return "info" if episode.kind == "storm" else None


class _Words:
    def __init__(self, alerts: AlertState, subjects: dict[str, Subject]) -> None:
        self._alerts = alerts
        self._names, self._subjects = list(subjects), list(subjects.values())

    def noted(self, episode: Episode, *, told: bool) -> Noted:
        channels = tuple(sorted(self._names[move.channel] for move in episode.moves))
        return Noted(episode.first_ms, episode.last_ms, episode.kind, channels, episode.ending is None, told)

    def finding(self, episode: Episode) -> Finding:
        alerts = self._alerts
        moves = alerts.say("event_separator").join(map(self._move, episode.moves[:_MOST_MOVES_TOLD]))
        message = alerts.say(f"event_{episode.cause or episode.kind}", since=alerts.when(episode.first_ms), moves=moves)
        return Finding(message, round(episode.score, 3), 1.0)

    def ending(self, episode: Episode) -> str:
        names = ", ".join(self._subjects[move.channel].label for move in episode.moves)
        return self._alerts.say(f"event_{episode.ending}", since=self._alerts.when(episode.first_ms), names=names)

    def _move(self, move: Move) -> str:
        """The change is given to two digits, and the values to as many decimals as that takes.

        A value that this would show as 0, such as a clean background beside a spill, gets up to two more.
        """
        subject, change = self._subjects[move.channel], move.change
        decimals = max(0, 1 - floor(log10(abs(change) or 1)))
        smaller = min(abs(move.value), abs(move.expected))
        decimals = next((places for places in range(decimals, decimals + 3) if round(smaller, places)), decimals)
        value, expected = round(move.value, decimals), round(move.expected, decimals)
        return self._alerts.say(
            "event_up" if change > 0 else "event_down",
            name=subject.label,
            value=amount(value, subject.unit, exact=True),
            expected=amount(expected, None, exact=True),
            by=amount(round(abs(value - expected), decimals), None),
        )
