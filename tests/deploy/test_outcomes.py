"""Reading the outcomes of stations on the first release, which say less."""

import pytest

from station_agent.remote.protocol import Outcome
from station_agent.times import DAY_MS, iso
from station_deploy.outcomes import shortfall, unallowed_clock_error

NOW_MS = 1_800_000_000_000


@pytest.mark.parametrize(
    ("message", "short"),
    [
        ("a.csv: 9 rows. Readings: 1,200 added, 3 duplicate, 0 conflicting, 0 rejected, 2 revised.", False),
        ("a.csv: 9 rows. Readings: 2 added, 0 duplicate, 1,000 conflicting, 0 rejected. In a conflict", True),
        ("a.csv: 9 rows. Readings: 2 added, 0 duplicate, 0 conflicting, 10 rejected.", True),
        ("a.csv: 9 rows. Rejected line 2: ".ljust(1000, "x"), True),
    ],
)
def test_the_counts_of_a_send_are_read_from_its_words(message, short):
    assert bool(shortfall(Outcome(id="", state="done", action="send", message=message, time=""))) == short


@pytest.mark.parametrize(("off_ms", "words"), [(-DAY_MS, "24h behind"), (DAY_MS, "24h ahead"), (-200_000, None)])
def test_a_wrong_clock_that_the_station_has_not_allowed_for_is_named(off_ms, words):
    outcome = Outcome(id="", state="done", message="", time=iso(NOW_MS + off_ms))
    problem = unallowed_clock_error(outcome, NOW_MS - 300_000, NOW_MS)
    assert words in problem if words else problem is None
