"""Rules on an outlook: whether the water is, or is expected to be, unusually low or high for the season."""

from datetime import date

from station_agent.alerts.blind import Blindness
from station_agent.alerts.sentences import amount
from station_agent.alerts.state import AlertState
from station_agent.alerts.trigger import BREACH, CLEAR, DEADBAND, Trigger
from station_agent.forecasting.long_range.message import Month, Outlook
from station_agent.forecasting.message import Forecast
from station_agent.times import DAY_MS


class OutlookRule:
    def __init__(self, name: str, trigger: Trigger, alerts: AlertState) -> None:
        self.name = name
        self._trigger, self._rule = trigger, trigger.rule
        self._alerts = alerts

    def see(self, time_ms: int, forecast: Forecast, label: str, *, repeat: bool) -> None:
        """Judge the month that lies furthest toward the limit. A `repeat` is a forecast of the same day, made again."""
        rule, outlook = self._rule, forecast.outlook
        months = [month for month in self._months(outlook) if month.percentile is not None] if outlook else []
        if not outlook or not months:
            return
        sign, limit = (-1, rule.percentile_below) if rule.percentile_below else (1, rule.percentile_above or 0.0)
        worst = max(months, key=lambda month: sign * (month.percentile or 0))
        passes, passes_clear = (sign * (worst.percentile or 0) > sign * each for each in (limit, rule.clear or limit))
        turn = self._trigger.step(time_ms, BREACH if passes else DEADBAND if passes_clear else CLEAR, repeat)
        words = {
            "name": label,
            "month": worst.month,
            "value": amount(worst.value, forecast.unit),
            "percentile": f"{worst.percentile:g}",
            "years": worst.years,
            "limit": f"{limit:g}",
        }
        if self._trigger.firing and (turn or passes):
            kind = f"season_{'low' if sign < 0 else 'high'}{'' if worst is outlook.now else '_ahead'}"
            self._alerts.fire(self.name, self._alerts.say(kind, **words), value=worst.percentile, threshold=limit)
        elif turn:
            self._alerts.resolve(self.name, self._alerts.say("season_clear", **words), value=worst.percentile)

    def watch_sight(self, name: str, forecast: Forecast, blindness: Blindness) -> None:
        """Say so if the forecast of this name leaves the rule nothing to judge, or nothing to trust."""
        outlook, tail = forecast.outlook, self._rule.percentile_below or 100 - (self._rule.percentile_above or 0)
        if forecast.stale:
            blindness.cannot_see(self.name, "stale_forecast", name=name)
        elif forecast.levels_disagree:
            blindness.cannot_see(self.name, "unreliable", name=name, note=forecast.notes[0])
        elif outlook is None:
            blindness.cannot_see(self.name, "no_outlook", name=name)
        elif unranked := [month for month in self._months(outlook) if month.percentile is None]:
            blindness.cannot_see(self.name, "unranked", name=name, month=unranked[0].month)
        elif self._rule.within and not outlook.explained:
            blindness.cannot_see(self.name, "unexplained", name=name)
        elif (share := 100 * 0.5 / outlook.now.years) >= tail:
            blindness.cannot_see(
                self.name, "out_of_reach", years=outlook.now.years, low=f"{share:.3g}", high=f"{100 - share:.3g}"
            )
        else:
            blindness.sees(self.name)

    def _months(self, outlook: Outlook) -> list[Month]:
        """The present month, and those that begin within the rule's window."""
        days, today = self._rule.within.ms / DAY_MS if self._rule.within else 0, date.fromisoformat(outlook.as_of)
        coming = [each for each in outlook.coming if (date.fromisoformat(f"{each.month}-01") - today).days <= days]
        return [outlook.now, *coming]
