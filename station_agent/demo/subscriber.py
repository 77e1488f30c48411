"""The office's end: what arrives on the station's topics, put into words. It knows nothing that MQTT did not bring."""

import time
from datetime import UTC, datetime
from math import inf

import msgspec

from station_agent.alerts.state import Alert
from station_agent.demo.screen import Screen
from station_agent.forecasting.message import Forecast
from station_agent.grading.message import GradeMessage
from station_agent.uplink import topics
from station_agent.uplink.readings import Batch

FILTER = f"{topics.ROOT}/demo-spring/#"

_SHOWN = {
    "level": "level {:.3f} m",
    "nh3n": "ammonia {:.2f} mg/L",
    "no3n": "nitrate {:.1f} mg/L",
    "ph": "pH {:.2f}",
}


class Subscriber:
    def __init__(self, screen: Screen) -> None:
        self.readings_every_s = 0.0
        self.has_readings = False
        self.water_class: int | None = None
        self.has_forecast = False
        self.firing: set[str] = set()
        self._screen = screen
        self._started = datetime.now(UTC)
        self._latest: dict[str, float] = {}
        self._shown_s = -inf
        self._alert_ids: set[str] = set()

    def receive(self, topic: str, payload: bytes) -> None:
        kind = topic.split("/", 2)[2]
        if not payload:
            return
        if kind == topics.READINGS:
            self._readings(msgspec.json.decode(payload, type=Batch))
        elif kind.startswith(topics.GRADES):
            self._grade(msgspec.json.decode(payload, type=GradeMessage))
        elif kind.startswith(topics.FORECASTS):
            self._forecast(msgspec.json.decode(payload, type=Forecast))
        elif kind.startswith(topics.ALERTS):
            self._alert(msgspec.json.decode(payload, type=Alert))

    def _readings(self, batch: Batch) -> None:
        # The station also sends the imported history.
        live = [row for row in batch.readings if datetime.fromisoformat(row.time) >= self._started]
        if not live:
            return
        for row in live:
            self._latest |= {name: value for name, value in row.values.items() if value is not None}
        if self._latest.keys() >= _SHOWN.keys() and time.monotonic() >= self._shown_s + self.readings_every_s:
            self.has_readings, self._shown_s = True, time.monotonic()
            text = "  ".join(layout.format(self._latest[name]) for name, layout in _SHOWN.items())
            self._screen.event("readings", text, "dim", "dim")

    def _grade(self, grade: GradeMessage) -> None:
        if grade.water_class == self.water_class or grade.model_score is None:
            return
        self.water_class = grade.water_class
        by_model = f"The swarm-trained grader scores it {grade.model_score:.2f} (higher is worse)."
        self._screen.event("grade", f"{grade.summary} {by_model}", "bold cyan")

    def _forecast(self, forecast: Forecast) -> None:
        if forecast.stale:
            self._screen.event("forecast", forecast.notes[0], "bold yellow")
            return
        self.has_forecast = True
        lines = [f"Level {forecast.level:.3f} m on {forecast.issued}. Next, with 90% intervals:"]
        lines += [
            f"  {step.target}  {step.value:.3f} m  ({step.lower:.3f} to {step.upper:.3f})"
            for step in forecast.steps
            if step.horizon in (1, 3, len(forecast.steps))
        ]
        if forecast.skill and forecast.skill.value is not None:
            skill = f"{forecast.skill.value:.2f} over {forecast.skill.count} days since training"
            lines.append(f'Skill {skill} (0 is "tomorrow equals today", 1 is perfect).')
        self._screen.event("forecast", "\n".join(lines), "bold blue")

    def _alert(self, alert: Alert) -> None:
        if alert.id in self._alert_ids:
            return
        self._alert_ids.add(alert.id)
        if alert.state == "firing":
            self.firing.add(alert.rule)
        else:
            self.firing.discard(alert.rule)
        colour = "green" if alert.state == "resolved" else "red"
        self._screen.event("alert", f"{alert.rule} {alert.state}: {alert.message}", f"bold {colour}", colour)
