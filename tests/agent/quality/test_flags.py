"""A reading gets the same value and status by every way in."""

import json
import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.commands.importing import ImportFiles
from station_agent.commands.probing import Probed, channel_rows
from station_agent.quality.channel import status_point
from station_agent.records import FAIL, FLAG_BITS, MAINTENANCE, SUSPECT
from support.simulated_writer import START_MS, SimulatedWriter
from support.station import SONDE, UNUSED_BROKER, write_config

LOGGER = '[sources.sonde]\ntype = "file"\npath = "incoming"\n'
CHANNEL = """
[channels.x]
source = "sonde"
unit = "m"
valid = [0, 20]
missing = [-99]
checks = { suspect = [0, 5], spike = 2, flat_for = "3m" }
status = { %s = "st", maintenance = ["M"], fault = ["F"] }
held = %s
%s = "x"
"""
READINGS = st.tuples(
    st.sampled_from([1, 1, 1, 4.5, 9, 25, -99, ">9", "<1", "<30", "ND"]), st.sampled_from(["ok"] * 5 + ["M", "F"])
)


def stored(way, readings, held):
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        key, source, folder = *(("field", SONDE) if way in ("live", "probed") else ("column", LOGGER)), Path(name)
        config = write_config(folder, source, CHANNEL % (key, json.dumps(held), key), broker=UNUSED_BROKER, zone="UTC")
        (folder / "incoming").mkdir()
        writer = SimulatedWriter(config, patch)
        writer.look_at_files()
        rows = [(START_MS // 1000 + 60 * at, *reading) for at, reading in enumerate(readings)]
        writer.now_ms += 3_600_000 * (24 if way == "caught up" else 1)
        (file := folder / "incoming" / "a.csv").write_text(
            "time,x,st\n" + "".join(f"{datetime.fromtimestamp(at, UTC)},{value},{word}\n" for at, value, word in rows)
        )
        os.utime(file, (writer.now_ms / 1000,) * 2)
        if way == "probed":
            _, value, word = rows[0]
            return channel_rows(writer.station.config, "sonde", Probed(values={"x": value, status_point("x"): word}))[0]
        if way == "live":
            for at, value, word in rows:
                writer.publish("sonde", {"ts": at, "x": value, "st": word})
                writer.restart()
        elif way == "imported":
            writer.run(ImportFiles(paths=(str(file),)))
        else:
            writer.look_at_files()
        found = writer.query("SELECT time, value, status FROM raw_readings")
        writer.station.store.close()
        return found


@settings(max_examples=30)
@given(st.lists(READINGS, max_size=10), READINGS, st.booleans())
def test_live_watched_imported_and_probed_readings_agree(later, first, held):
    readings = [first, *later, (2, "ok")]
    live = stored("live", readings, held)
    assert (
        stored("imported", readings, held)
        == stored("watched", readings, held)
        == stored("caught up", readings, held)
        == live
    )
    (_, value, status), (_, _, probed, _, remark) = live[0], stored("probed", readings, held)
    assert probed == value
    if value is not None and not status & MAINTENANCE:
        assert ("suspect" in remark, "outside" in remark or "fault" in remark) == (
            status & FLAG_BITS == SUSPECT,
            status & FLAG_BITS == FAIL,
        )


@pytest.mark.parametrize("way", ["live", "imported"])
def test_a_range_limit_outside_the_usual_span_is_suspect(way):
    assert [status & FLAG_BITS for _, _, status in stored(way, [(1, "ok"), (">9", "ok")], False)] == [1, SUSPECT]


@pytest.mark.parametrize(
    ("channel", "value", "flag"),
    [
        ('rain]\nunit = "mm"\naggregate = "sum"', -0.2, 4),
        ('"降水量"]\nunit = "mm"', -3276.8, 4),
        ('net_rain]\nunit = "mm"\naggregate = "sum"', -2, 1),
        ('evaporation]\nunit = "mm"\naggregate = "sum"', -0.2, 1),
        ('drainage]\nunit = "mm"', -2, 1),
        ('nitrate]\nunit = "mg/L as N"', -0.05, 1),
        ('nitrate]\nunit = "mg/L as N"', -99, 4),
        ('arsenic]\nunit = "ug/L"', -9999, 4),
        ('nitrate]\nunit = "mg/L"\nvalid = [-100, 100]', -99, 1),
        ('ph]\nunit = "pH"', 15, 4),
        ('level]\nunit = "m"', -99, 1),
    ],
)
def test_what_water_cannot_have_is_failed(make_writer, channel, value, flag):
    writer = make_writer(f"[channels.{channel}")
    (name,) = writer.station.config.channels
    writer.take(START_MS, **{name: float(value)})
    assert writer.rows(name) == [(value, flag)]
