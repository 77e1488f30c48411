"""What a rule on a forecast says of its chances, and of a forecast that it cannot judge."""

from statistics import NormalDist

import pytest
from msgspec import structs

from station_agent.forecasting.message import PROBABILITIES, Forecast, ForecastStep, crossing
from support.station import LEVEL, SONDE

RULE = """
[forecasts.well]
model = "level"
[alerts.dry]
forecast = "well"
below = 27
probability = 0.3
"""


def forecast(*values):
    steps = [
        ForecastStep(
            horizon=horizon,
            target=f"2026-09-{20 + horizon}",
            value=value,
            lower=0,
            upper=0,
            quantiles=[NormalDist(value, 0.1).inv_cdf(probability) for probability in PROBABILITIES],
        )
        for horizon, value in enumerate(values, 1)
    ]
    return Forecast(issued="2026-09-20", model="level", unit="m", steps=steps)


def show(writer, made):
    rules = writer.station.rules
    (rule,) = rules.on_forecast("well")
    judged = rule.see(writer.now_ms, made, "level", is_depth=False, repeat=False) is not None
    rule.watch_sight("well", made, rules.blindness, judged=judged)
    writer.station.commit()


def test_a_chance_is_given_with_the_day_that_it_belongs_to(simulate):
    writer = simulate(SONDE, LEVEL, RULE)
    falling = forecast(28, 27.04, 27.01, 27.01, 27.01)
    show(writer, falling)
    show(writer, forecast(28, 28))
    fired, resolved = (alert["message"] for alert in writer.alerts())
    assert crossing(falling, below=27).probability > 0.5  # by the last day
    assert fired.startswith("level has a 34% chance of going below 27 m by 2026-09-22;")
    assert resolved == "level is no longer expected to pass 27 m (0% chance by 2026-09-22)."


@pytest.mark.parametrize(
    ("unusable", "words"),
    [
        (structs.replace(forecast(), stale=True), "lacks recent input"),
        (structs.replace(forecast(26), levels_disagree=True, notes=["Check the datum."]), "Check the datum."),
    ],
    ids=["stale", "levels disagree"],
)
def test_a_rule_without_a_forecast_to_trust_says_so_and_stays_open(simulate, unusable, words):
    writer = simulate(SONDE, LEVEL, RULE)
    show(writer, forecast(26))
    show(writer, unusable)
    writer.restart()
    writer.wait(5)
    assert writer.firing == {"dry", "blind.dry"} and words in writer.alerts("blind.dry")[0]["message"]
    show(writer, forecast(28))
    assert not writer.firing
