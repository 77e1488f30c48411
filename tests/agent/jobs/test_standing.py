"""When a grade may be said to meet its class."""

import pytest

from station_agent.grading.live import assess
from station_agent.jobs.standing import judged
from station_agent.records import ABOVE, BELOW, GOOD, Reading
from station_agent.times import HOUR_MS, now_ms
from station_agent.writer import health
from support.station import SONDE

RIVER = """
[channels.tp]
source = "sonde"
field = "tp"
unit = "mg/L"
[grading.river]
standard = "gb3838"
water_body = "river"
"""


@pytest.mark.parametrize(
    ("value", "qualifier", "trouble", "expected"),
    [
        (0.15, 0, None, (None, True)),
        (0.05, BELOW, None, (None, True)),  # class II at worst
        (0.5, BELOW, None, ("bounded", None)),
        (0.15, ABOVE, None, ("bounded", None)),
        (0.25, 0, None, (None, False)),
        (0.15, 0, "disk", ("unsaved", None)),
        (0.15, 0, "sensor", ("outdated", None)),
        (0.25, 0, "sensor", ("outdated", False)),
    ],
)
def test_verdict(make_writer, value, qualifier, trouble, expected):
    writer = make_writer(SONDE, RIVER)
    writer.take(now_ms(), tp=value)
    config, status = writer.station.config, health.live_status(writer.station)
    status.disk.writable, status.channels["tp"].stale = trouble != "disk", trouble == "sensor"
    readings = {"tp": [Reading(now_ms(), value, GOOD | qualifier)]}
    standing = judged(
        config, status, {"river": assess(config.bindings["river"], readings, {"tp": HOUR_MS}, now_ms())}, {}
    )
    verdict = standing.verdicts["river"]
    assert (verdict.doubt, verdict.meets) == expected
    assert standing.needs_attention == (verdict.meets is not True)
