"""An [alerts.NAME] table."""

import math
from typing import Literal

from msgspec import Struct, field, structs

from station_agent.records import Words
from station_agent.times import DAY_MS, HOUR_MS, Duration

Severity = Literal["info", "warning", "critical"]

_SUBJECTS = ("channel", "grade", "forecast", "events")
_CONDITIONS = {
    "channel": ("below", "above", "rises", "falls"),
    "grade": ("worse_than", "unfamiliar"),
    "forecast": ("below", "above", "percentile_below", "percentile_above"),
}


class Rule(Struct, frozen=True, kw_only=True):
    channel: str | None = None
    grade: str | None = None
    forecast: str | None = None
    events: str | None = None
    below: float | None = None
    above: float | None = None
    rises: float | None = None
    falls: float | None = None
    worse_than: str | int | None = None
    unfamiliar: bool | None = None
    percentile_below: float | None = None
    percentile_above: float | None = None
    within: Duration | None = None
    probability: float | None = None
    clear: float | None = None
    hold: Duration = field(default=Duration(0), name="for")
    samples: int = 1
    severity: Severity = "warning"
    remind: Duration = Duration(DAY_MS)
    advice: Words | None = None

    def __post_init__(self) -> None:
        subjects = [key for key in _SUBJECTS if getattr(self, key) is not None]
        if len(subjects) != 1:
            raise ValueError("a rule watches one thing: give `channel`, `grade`, `forecast` or `events`")
        if self.events is not None:
            self._check_events()
            return
        allowed = _CONDITIONS[subjects[0]]
        given = {key for keys in _CONDITIONS.values() for key in keys if getattr(self, key) is not None}
        band = self.channel is not None and given == {"below", "above"}
        if not band and (len(given) != 1 or not given <= set(allowed) or self.unfamiliar is False):
            raise ValueError(f"a {subjects[0]} rule needs one of: {', '.join(f'`{key}`' for key in allowed)}")
        if not all(math.isfinite(number or 0) for number in (self.below, self.above, self.change, self.clear)):
            raise ValueError("a limit must be a finite number")
        if self.samples < 1:
            raise ValueError("`samples` must be 1 or more")
        self._check_window()
        self._check_percentile()
        self._check_deadband()

    @property
    def change(self) -> float | None:
        """The limit of a rate-of-change rule."""
        return self.rises if self.rises is not None else self.falls

    @property
    def percentile(self) -> float | None:
        """The limit of a rule on a forecast's outlook."""
        return self.percentile_below if self.percentile_below is not None else self.percentile_above

    @property
    def meaning(self) -> str:
        """All that decides when the rule fires and how gravely. A rule whose meaning changes starts a new episode."""
        told_apart = {"advice", "remind"}
        return repr(
            [(key, value) for key, value in structs.asdict(self).items() if value is not None and key not in told_apart]
        )

    def _check_events(self) -> None:
        plain = ("events", "hold", "samples", "severity", "remind", "advice")
        others = [key for key, value in structs.asdict(self).items() if value is not None and key not in plain]
        if others or self.samples != 1:
            raise ValueError(
                f"a rule on events has no `{[*others, 'samples'][0]}`. Its sensitivity is `alarms_per_month` in "
                f"[events.{self.events}], and `for` steadies it"
            )

    def _check_window(self) -> None:
        if self.change is not None and (self.change <= 0 or not self.within or not self.within.ms):
            raise ValueError('give a positive change and its time, like rises = 0.5 with within = "1h"')
        if self.within and self.change is None and self.forecast is None:
            raise ValueError("`within` goes with `rises`, `falls` or a forecast. For a hold time, use `for`")
        if self.within and self.forecast and self.within.ms < HOUR_MS:
            raise ValueError("a forecast's first step is at least an hour ahead, so `within` must be 1h or more")
        if self.probability is not None and not (self.forecast and 0 < self.probability < 1):
            raise ValueError("`probability` goes with a forecast and lies between 0 and 1, like 0.3")

    def _check_percentile(self) -> None:
        if self.percentile is None:
            return
        if not all(1 <= number <= 99 for number in (self.percentile, self.clear) if number is not None):
            raise ValueError("a percentile lies between 1 and 99, like 10 for the lowest tenth of the years")
        if self.probability is not None:
            raise ValueError("a rule on a percentile judges the expected level. Leave out `probability`")
        if self.clear is not None and (self.clear - self.percentile) * (1 if self.percentile_below else -1) < 0:
            side = "more" if self.percentile_below else "less"
            raise ValueError(f"`clear` must lie on the safe side: {self.percentile:g} or {side}")

    def _check_deadband(self) -> None:
        if self.below is not None and self.above is not None:
            if self.below >= self.above:
                raise ValueError("`below` must be less than `above`: the rule fires outside the band between them")
            if self.clear is not None:
                raise ValueError("`clear` belongs to one limit. Write two rules, one with `below` and one with `above`")
        if self.clear is None:
            return
        if self.grade is not None:
            raise ValueError("a grade rule has no `clear`. Use `for` or `samples` to steady it")
        if self.below is not None and self.clear < self.below:
            raise ValueError(f"`clear` must lie on the safe side: {self.below:g} or more")
        upper = self.above if self.above is not None else self.change
        if upper is not None and self.clear > upper:
            raise ValueError(f"`clear` must lie on the safe side: {upper:g} or less")
