"""Rules on a forecast: whether the level is expected to pass a limit, or has a given chance of it."""

from msgspec import structs

from station_agent.alerts.blind import Blindness
from station_agent.alerts.builtin import UNSKILLED
from station_agent.alerts.sentences import amount
from station_agent.alerts.state import AlertState
from station_agent.alerts.trigger import BREACH, CLEAR, DEADBAND, Trigger, Verdict
from station_agent.forecasting.message import Chance, Crossing, Forecast, Threshold, crossing
from station_agent.times import DAY_MS


class ForecastRule:
    def __init__(self, name: str, trigger: Trigger, alerts: AlertState) -> None:
        self.name = name
        self._trigger, self._rule = trigger, trigger.rule
        self._alerts = alerts

    def see(self, time_ms: int, forecast: Forecast, label: str, *, is_depth: bool, repeat: bool) -> Threshold | None:
        """Judge a forecast, and return what it says of this rule's limit. None: it is stale, or has no such step.

        A `repeat` is a forecast of the same day or hour, made again.
        """
        rule, outlook = self._rule, self._outlook(forecast, None)
        if outlook is None:
            return None
        passes, passes_clear = map(self._passes, (outlook, self._outlook(forecast, rule.clear) or outlook))
        verdict: Verdict = BREACH if passes else DEADBAND if passes_clear else CLEAR
        turn = self._trigger.step(time_ms, verdict, repeat)
        if turn or (self._trigger.firing and verdict == BREACH):
            self._tell(forecast, outlook, label, is_depth)
        return Threshold(below=rule.below, above=rule.above, **structs.asdict(outlook))

    def watch_sight(self, name: str, forecast: Forecast, blindness: Blindness, *, judged: bool) -> None:
        """Say so if the forecast of this name leaves the rule nothing to judge, or nothing to trust."""
        if forecast.stale:
            blindness.cannot_see(self.name, "stale_forecast", name=name)
        elif not judged:
            blindness.cannot_see(self.name, "short_window", name=name, within=self._rule.within)
        elif forecast.levels_disagree:
            blindness.cannot_see(self.name, "unreliable", name=name, note=forecast.notes[0])
        else:
            blindness.sees(self.name)

    def _passes(self, outlook: Crossing) -> bool:
        return outlook.probability >= self._rule.probability if self._rule.probability else outlook.crosses

    def _outlook(self, forecast: Forecast, instead: float | None) -> Crossing | None:
        """For the rule's limit, or for another level on the same side."""
        rule = self._rule
        below, above = (limit if limit is None or instead is None else instead for limit in (rule.below, rule.above))
        within_days = rule.within.ms / DAY_MS if rule.within else None
        return crossing(forecast, below=below, above=above, within_days=within_days, likely=rule.probability or 0.5)

    def _tell(self, forecast: Forecast, outlook: Crossing, label: str, is_depth: bool) -> None:
        alerts, rule, unit = self._alerts, self._rule, forecast.unit
        side, limit = ("below", rule.below) if rule.below is not None else ("above", rule.above or 0.0)
        chance = (self._trigger.firing and outlook.reached) or Chance(
            by=outlook.until or "", probability=outlook.probability
        )
        words = {
            "name": label if forecast.period in ("hour", "day") else alerts.say(f"{forecast.period}_mean", name=label),
            "limit": amount(limit, unit, exact=True),
            "value": amount(outlook.extreme, unit, beside=limit),
            "chance": f"{chance.probability:.0%}",
            "day": chance.by[:16].replace("T", " "),  # an hour is given in station time, to the minute
        }
        if not self._trigger.firing:
            alerts.resolve(self.name, alerts.say("forecast_clear", **words), value=outlook.extreme)
            return
        message = alerts.say(f"forecast_{side}" if outlook.crosses else f"chance_{side}", **words)
        if is_depth:
            message += " " + alerts.say("water_high" if side == "below" else "water_low")
        alerts.fire(self.name, message, value=outlook.extreme, threshold=limit, unit=unit)


def watch_skill(name: str, forecast: Forecast, alerts: AlertState) -> None:
    """Fire while a forecast does worse than "tomorrow equals today"."""
    if forecast.skill and forecast.skill.worse_than_persistence:
        message = alerts.say("unskilled", name=name, count=forecast.skill.count)
        alerts.fire(UNSKILLED + name, message, value=forecast.skill.value, threshold=0)
    elif not forecast.stale:
        alerts.resolve(UNSKILLED + name, alerts.say("skilled", name=name))
