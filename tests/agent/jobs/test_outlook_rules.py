from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import msgspec
import pytest
from msgspec import structs

from station_agent.alerts.rules import Rule
from station_agent.config.load import load_config
from station_agent.files.table import ReadOptions
from station_agent.forecasting.long_range.outlook import outlook
from station_agent.times import HOUR_MS, to_ms
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from support.springs import changed, far_sighted, spring
from support.station import Writer

ZONE = ZoneInfo("Asia/Shanghai")
CHANNELS = """
[channels.level]
measures = "{measures}"
[channels.rain]
aggregate = "sum"
[channels.temp]
[channels.pumping]
[forecasts.level]
model = "level"
"""
RULES = """
[alerts.drought]
forecast = "level"
percentile_below = 20
[alerts.flood]
forecast = "level"
percentile_above = 80
within = "40d"
[alerts.rare]
forecast = "level"
percentile_below = 2
"""


@pytest.fixture(scope="module")
def drought(tmp_path_factory):
    """Six years of a depth up to yesterday, of which the last 40 days are dry and heavily pumped, and its model."""
    series = structs.replace(spring(2300), start=datetime.now(ZONE).toordinal() - 2300)
    for name, value in (("rain", 0), ("pumping", 1500), ("level", [26.5 + 0.9**day for day in range(40)])):
        series = changed(series, name, slice(-40, None), value)
    series = changed(series, "level", slice(None), 30 - series.values[:, 0])
    trained, _ = far_sighted(series, until=date.fromordinal(series.end - 40), target_is="depth")
    trained.save(bundle := tmp_path_factory.mktemp("office") / "level.bundle")
    return series, trained.model, bundle


def started(make_agent, broker, drought, measures):
    series, _, bundle = drought
    agent = make_agent(CHANNELS.format(measures=measures), RULES, broker=broker)
    writer, recent = Writer(agent.config), series.between(series.end - 50, series.end)
    for day, (level, rain, temp, pumping) in zip(recent.dates(), recent.values.tolist(), strict=True):
        for hour in (3, 9, 15, 21):
            time_ms = to_ms(datetime.combine(day, time(), ZONE)) + hour * HOUR_MS
            writer.take(time_ms, level=level, rain=rain / 4, temp=temp, pumping=pumping)
    writer.station.store.close()
    agent.start()
    agent.command("models", "install", bundle)
    return agent


def test_the_station_publishes_the_outlook_and_its_rules_judge_it(drought, broker, make_agent):
    listener, agent = broker.client("stations/#"), started(make_agent, broker, drought, "depth")
    published, expected = listener.expect("forecasts/level", 60)["outlook"], outlook(drought[1], drought[0], 6)
    assert (published["target_is"], published["now"]["standing"]) == ("depth", "much_below")
    assert [month["value"] for month in published["coming"]] == pytest.approx(
        [month.value for month in expected.coming], abs=1e-4
    )
    assert "The water is low for the season" in listener.expect("alerts/drought", state="firing")["message"]
    assert not listener.messages("alerts/flood")
    assert "give only the percentiles" in str(agent.command("alerts").stdout.replace("\n", " "))
    _, settings = load(load_config(agent.config).database, Settings(target="level"), ReadOptions())
    assert (settings.target_is, settings.target_is_by) == ("depth", "its channel")


def test_a_model_whose_way_up_is_not_the_channel_s_gives_no_outlook(drought, broker, make_agent):
    listener, agent = broker.client("stations/#"), started(make_agent, broker, drought, "elevation")
    assert listener.expect("forecasts/level", 60)["outlook"] is None
    assert "--target-is" in agent.command("alerts").stdout
    assert not listener.messages("alerts/drought")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"percentile_below": 0.1}, "between 1 and 99"),
        ({"percentile_below": 10, "clear": 5}, "10 or more"),
        ({"percentile_above": 90, "probability": 0.3}, "Leave out `probability`"),
        ({"percentile_below": 10, "below": 3}, "needs one of"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(keys, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert({"forecast": "level"} | keys, Rule)
