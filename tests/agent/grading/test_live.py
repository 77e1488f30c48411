import struct
import subprocess
import sys

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.grading.live import Classifier, GradingConfig, assess, bind
from station_agent.grading.message import GradeMessage
from station_agent.records import (
    BELOW,
    ESTIMATED,
    FAIL,
    GOOD,
    MAINTENANCE,
    MISSING,
    NOT_DETECTED,
    SUSPECT,
    Reading,
    usable,
)
from station_agent.times import DAY_MS, HOUR_MS

NOW = 20_000 * DAY_MS
UNITS = {"pH": "pH", "ammonia": "ug/L", "tp": "mg/L", "tn": "mg/L", "temp": "degC", "level": "m"}
FRESH = dict.fromkeys(UNITS, 2 * HOUR_MS) | {"ammonia": 10 * HOUR_MS}


def river(units=UNITS, **settings):
    settings.setdefault("indicators", {"nh3n": "ammonia"})
    return bind(GradingConfig(standard="gb3838", water_body="river", **settings), units)


RIVER = river()


def hours_ago(hours, value, status=GOOD):
    return Reading(NOW - hours * HOUR_MS, value, status)


def graded(binding=RIVER, at=NOW, previous=None, **readings):
    clean = {"pH": [Reading(at, 7.5, GOOD)], "tp": [Reading(at, 0.01, GOOD)]}
    readings = {name: sorted(each, key=lambda reading: reading.time_ms) for name, each in (clean | readings).items()}
    fresh = {
        name for name, each in readings.items() if any(usable(r.status) and at - r.time_ms <= FRESH[name] for r in each)
    }
    return assess(binding, readings, fresh, at, previous=previous)


def test_slow_analysers_mix_with_fast_probes():
    message = msgspec.to_builtins(graded(ammonia=[hours_ago(4, 1250.0, SUSPECT), hours_ago(8, 100.0)]))
    expected = {"class": 4, "label": "IV", "decided_by": ("nh3n",), "missing": (), "score": 3.5, "complete": True}
    assert {name: message[name] for name in expected} == expected
    assert message["summary"] == "Class IV, decided by nh3n 1.25 mg/L as N."
    assert message["indicators"]["nh3n"]["age_s"] == 4 * 3600
    assert message["estimated_class"] is None


def test_a_dead_sensor_keeps_the_class_and_gives_a_labelled_estimate():
    history = [hours_ago(72, 1250.0), *(hours_ago(76 + 4 * back, 700.0) for back in range(6))]
    history += [hours_ago(200 + back, 10.0) for back in range(20)] + [hours_ago(1, 0.0, FAIL)]
    message = graded(ammonia=history)
    assert (message.water_class, message.complete, message.missing, message.stale) == (4, False, ("nh3n",), ("nh3n",))
    assert (message.estimated_label, message.indicators["nh3n"].estimate) == ("III", 0.7)
    assert message.summary == (
        "Class IV or worse, decided by nh3n 1.25 mg/L as N. No valid reading of nh3n for 3d, so its last one still "
        "counts. Estimated class, from the recent median of nh3n: III."
    )


def test_it_stays_so_for_years_across_restarts_until_the_sensor_returns():
    message = graded(ammonia=[hours_ago(0, 1250.0)])
    for year in (1, 2, 3):
        saved = msgspec.json.decode(msgspec.json.encode(message), type=GradeMessage)
        message = graded(at=NOW + year * 365 * DAY_MS, previous=saved)
        assert (message.water_class, message.complete, message.estimated_class) == (4, False, 4)
    later = NOW + 2000 * DAY_MS
    message = graded(at=later, previous=message, ammonia=[Reading(later, 100.0, GOOD)])
    assert (message.water_class, message.complete) == (1, True)


def test_a_reading_later_marked_as_maintenance_stops_counting():
    before = graded(ammonia=[hours_ago(1, 5000.0)])
    after = graded(previous=before, ammonia=[hours_ago(1, 5000.0, GOOD | MAINTENANCE), hours_ago(5, 300.0)])
    assert (before.water_class, after.water_class) == (6, 2)


@pytest.mark.parametrize(
    "reading",
    [hours_ago(0, 9e9, FAIL), hours_ago(0, None, MISSING), hours_ago(0, -5000.0)],
    ids=["failed", "missing", "negative"],
)
def test_a_fault_is_neither_bad_water_nor_good(reading):
    message = graded(ammonia=[reading])
    assert (message.water_class, message.missing, message.stale, message.complete) == (1, ("nh3n",), (), False)
    assert message.summary == "Class I or worse. No valid reading of nh3n yet."


def test_no_readings_give_no_class():
    message = assess(RIVER, {}, FRESH, NOW)
    assert (message.water_class, message.label, message.score, message.complete) == (None, None, None, False)


def test_non_detects_and_soft_sensors():
    below = graded(ammonia=[hours_ago(0, 800.0, GOOD | BELOW)])
    assert (below.water_class, below.class_at_worst) == (1, 3)
    assert graded(ammonia=[hours_ago(0, None, GOOD | NOT_DETECTED)]).complete
    assert "(modelled)" in graded(ammonia=[hours_ago(0, 800.0, GOOD | ESTIMATED)]).summary


def test_a_limit_read_from_a_32_bit_register_is_still_on_the_limit():
    (value,) = struct.unpack("f", struct.pack("f", 0.2))
    assert value > 0.2
    assert graded(tp=[hours_ago(0, value)]).water_class == 3


def test_total_nitrogen_counts_only_when_mapped():
    readings = {"ammonia": [hours_ago(0, 10.0)], "tn": [hours_ago(0, 9.0)]}
    assert RIVER.channels == ("pH", "ammonia", "tp")
    for_model = graded(river(model="quality"), **readings)
    assert (for_model.water_class, for_model.unofficial, for_model.indicators["tn"].value) == (1, False, 9.0)
    named = graded(river(indicators={"tn": "tn"}), **readings)
    assert (named.water_class, named.unofficial) == (6, True)


@pytest.mark.parametrize(
    ("units", "indicators", "complaint"),
    [
        ({"do": "%"}, {}, "Channel 'do' is in '%'"),
        ({"tp": None}, {}, "Channel 'tp' has no unit"),
        ({"level": "m", "tn": "mg/L"}, {}, "No channel is named like an indicator"),
        (UNITS, {"nh3n": "amonia"}, "Did you mean 'ammonia'"),
        (UNITS, {"nh3": "ammonia"}, "Did you mean 'nh3n'"),
    ],
)
def test_channels_that_do_not_fit_are_refused(units, indicators, complaint):
    with pytest.raises(InputError, match=complaint):
        river(units, indicators=indicators)


@given(
    st.floats(0, 5000),
    st.lists(st.tuples(st.integers(1, 9000), st.sampled_from([FAIL, MISSING, GOOD | MAINTENANCE, None])), max_size=8),
)
def test_no_way_of_dying_improves_the_class(last_value, afterwards):
    alive = message = graded(ammonia=[hours_ago(0, last_value)])
    now = NOW
    for hours, status in afterwards:
        now += hours * HOUR_MS
        message = graded(at=now, previous=message, ammonia=[Reading(now, 0.0, status)] if status else [])
        assert (message.water_class, message.score) == (alive.water_class, alive.score)
        assert not message.complete


def test_the_resident_process_grades_without_numpy(tmp_path):
    (tmp_path / "own.csv").write_text("key,unit,direction,I\nfe,mg/L,le,1\n")
    script = (
        "import sys; from station_agent.grading.live import *; from station_agent.records import Reading;"
        "binding = bind(GradingConfig(standard='own.csv'), {'fe': 'ug/L'});"
        "print(assess(binding, {'fe': [Reading(0, 1001.0, 1)]}, {'fe'}, 0).water_class, 'numpy' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "2 False\n"


@given(
    st.sampled_from(["ph", "do", "nh3n", "tp"]),
    st.lists(st.tuples(st.integers(-20, 1500).map(lambda number: number / 100), st.sampled_from([0, 0, 0, BELOW]))),
)
def test_what_a_classifier_remembers_changes_no_answer(key, results):
    config = GradingConfig(standard="gb3838", water_body="river")
    binding = bind(config, {key: "pH" if key == "ph" else "mg/L"})
    remembering = Classifier(binding.standard, *binding.feeds)
    for value, qualifier in results:
        fresh = Classifier(binding.standard, *binding.feeds)
        assert remembering.classes(value, qualifier) == fresh.classes(value, qualifier)
