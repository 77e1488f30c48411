import shlex
from datetime import date

import pytest

from station_agent.commands.corrections import Correct
from station_agent.commands.maintenance import EndMaintenance, StartMaintenance, UndoMaintenance
from station_agent.config.lineage import consequences
from station_agent.config.load import load_config
from station_agent.store.daily import read_daily
from station_agent.times import HOUR_MS, MINUTE_MS, now_ms
from support.importing import Desk, rows_every
from support.station import LEVEL, LOW_LEVEL, SONDE, UNUSED_BROKER, Writer

DERIVED = """
[channels.depth]
unit = "m"
derive = {kind = "depth", column = "level", sensor_depth = 20}
[channels.elevation]
unit = "m"
derive = {kind = "elevation", depth = "depth", reference = %s, datum = "local"}
[channels.flow]
unit = "m3/s"
derive = {kind = "rating", stage = "level", coefficient = 2, exponent = 2}
[channels.temp]
[alerts.deep]
channel = "depth"
above = 15
"""
NOON = "2024-05-01T12:00"


def well(folder, top=52.3):
    desk = Desk(folder, SONDE, LEVEL, LOW_LEVEL, DERIVED % top, broker=UNUSED_BROKER)
    desk.load("time,level,temp\n" + rows_every(60, ["7.25,9"] * 25))
    return desk


@pytest.fixture
def desk(tmp_path):
    return well(tmp_path)


def daily(desk, channel):
    return read_daily(desk.database, [channel], "00:00")[0][channel].get(date(2024, 5, 1))


def follow(desk, advice):
    commands = [shlex.split(line)[1:] for line in advice.splitlines() if line.startswith("  station-agent")]
    for command in commands:
        desk.run(*command)
    return len(commands)


def test_maintenance_silences_derived_channels_too_and_expires_by_itself(desk):
    writer, start_ms = Writer(desk.config), now_ms() - HOUR_MS
    request = StartMaintenance(start_ms=start_ms, stop_ms=start_ms + 30 * MINUTE_MS, channels=("level",))
    assert writer.run(request) == writer.run(request)
    writer.take(start_ms, level=1.0)
    assert writer.alerts() == []
    writer.take(start_ms + 30 * MINUTE_MS, level=1.0)
    assert sorted(alert["rule"] for alert in writer.alerts()) == ["deep", "low_level"]
    writer.run(UndoMaintenance(id=1))
    assert writer.query("SELECT count(*) FROM corrected WHERE status & 256") == [(0,)]


def test_ending_early_brings_the_alerts_back(desk):
    writer, start_ms = Writer(desk.config), now_ms() - HOUR_MS
    writer.run(StartMaintenance(start_ms=start_ms, stop_ms=start_ms + 5 * HOUR_MS))
    writer.run(EndMaintenance(at_ms=start_ms + MINUTE_MS))
    writer.take(start_ms, level=20.0)
    writer.take(start_ms + MINUTE_MS, level=21.0)
    assert [alert["value"] for alert in writer.alerts()] == [21]


def test_maintenance_after_the_fact_leaves_readings_out_until_it_is_undone(desk):
    desk.run("maintenance", "level", "--from", "2024-05-01", "--for", "1d", "--note", "probe out")
    assert (daily(desk, "level"), daily(desk, "elevation"), daily(desk, "temp")) == (None, None, 9)
    assert len(desk.column("level")) == 25
    (listed,) = desk.json("maintenance")
    assert (listed["state"], listed["note"]) == ("over", "probe out")
    desk.run("maintenance", "--undo", listed["id"])
    assert (daily(desk, "elevation"), desk.json("maintenance")) == (39.55, [])
    assert desk.query("SELECT count(*) FROM changes") == [(2,)]


@pytest.mark.parametrize(("top", "elevation"), [(52.3, 39.52), (9.58, -3.2), (12.78, 0)])
@pytest.mark.parametrize("way", ["depth", "elevation", "converted"])
def test_the_advice_of_a_dip_removes_its_difference(tmp_path, top, elevation, way):
    desk = well(tmp_path, top)
    typed = {
        "depth": ("depth", 12.78),
        "elevation": ("elevation", elevation),
        "converted": ("elevation", 12.78, "--depth"),
    }
    dip = ("dip", *typed[way], "--time", "2024-05-01T12:10")
    advice = desk.run(*dip)
    assert f"{'+' if way == 'depth' else '-'}0.03 m" in advice and "stands lower" in advice
    assert follow(desk, advice) == 1
    assert desk.json(*dip)[0]["difference"] == 0
    assert (desk.column("depth")[-1], desk.column("elevation")[-1]) == (12.78, elevation)
    assert set(desk.column("elevation", "flag")) == {1}


def test_a_drift_runs_from_the_last_dip(desk):
    desk.run("dip", "depth", 12.75, "--time", "2024-05-01T02:00")
    assert follow(desk, desk.run("dip", "depth", 12.85, "--time", NOON)) == 2
    assert [desk.column("depth")[hour] for hour in (1, 2, 7, 12, 24)] == [12.75, 12.75, 12.8, 12.85, 12.85]
    assert [dip["difference"] for dip in desk.json("dip")] == [0, 0.1]


def test_a_dip_says_where_the_water_stands_only_if_it_knows_which_way_is_up(desk):
    assert "stands lower" in desk.run("dip", "depth", 12.85, "--time", NOON)
    assert "stands" not in desk.run("dip", "temp", 8, "--time", NOON)


def test_a_dip_is_kept_when_the_sensor_has_nothing_to_compare(desk):
    assert "no usable reading" in desk.run("dip", "depth", 12.8)
    assert desk.json("dip", "depth")[0]["sensor"] is None


def test_derived_channels_follow_a_correction_and_its_undoing(desk):
    raw = desk.query("SELECT * FROM raw_readings")
    told = desk.run("correct", "level", "--offset", "-0.25", "--from", "2024-05-01")
    assert "flow is derived again" in told
    assert [daily(desk, name) for name in ("level", "depth", "elevation", "flow")] == [7, 13, 39.3, 98]
    assert "already does this" in desk.refusal("correct", "level", "--offset", "-0.25", "--from", "2024-05-01")
    desk.run("correct", "--undo", 1)
    assert [daily(desk, name) for name in ("level", "depth", "elevation")] == [7.25, 12.75, 39.55]
    assert [each["state"] for each in desk.json("correct", "depth")] == ["undone"]
    assert desk.query("SELECT * FROM raw_readings") == raw


def test_a_rating_follows_overlapping_corrections_in_stored_imported_and_live_readings(desk):
    desk.run("correct", "level", "--drift", 2.4, "--from", "2024-05-01", "--until", "2024-05-02")
    desk.run("correct", "level", "--offset", 0.75, "--from", NOON)
    desk.load("time,level\n2024-05-01 12:30,7\n")
    writer = Writer(desk.config)
    writer.take(now_ms(), level=6.25)
    writer.station.store.close()
    for undo in (*(each["id"] for each in desk.json("correct")), None):
        assert desk.column("flow") == pytest.approx([2 * level**2 for level in desk.column("level")])
        if undo:
            desk.run("correct", "--undo", undo)
    assert desk.column("flow")[-2:] == [105.125, 78.125]


def test_a_formula_on_a_rating_and_its_stage_counts_a_correction_once(tmp_path):
    mixed = '[channels.mixed]\nderive = {kind = "expression", expression = "flow + 10 * level"}'
    desk = Desk(tmp_path, SONDE, LEVEL, DERIVED % 50, mixed, broker=UNUSED_BROKER)
    desk.load("time,level\n" + rows_every(60, [7, 7]))
    desk.run("correct", "level", "--offset", 1, "--from", "2024-05-01T01:00")
    desk.run("correct", "flow", "--offset", 0.5, "--from", "2024-05-01")
    assert desk.column("mixed") == [168.5, 208.5]


def test_a_correction_leaves_the_readings_of_an_earlier_rating(desk):
    desk.config.write_text(desk.config.read_text().replace("coefficient = 2", "coefficient = 3"))
    desk.load("time,level\n2024-06-01 00:00,7\n")
    assert "and stay: 25." in desk.run("correct", "level", "--offset", 1, "--from", "2024-05-01")
    assert desk.column("flow") == [105.125] * 25 + [192]


def test_a_correction_that_was_cut_off_is_finished_before_the_next(desk):
    desk.load("time,level\n" + rows_every(1, [7.25] * 600, "2024-06-01"))
    station = Writer(desk.config).station
    next(Correct(channel="level", start_ms=0, offset=0.75).as_task(station))
    station.commit()
    station.store.close()
    assert set(desk.column("flow")) == {105.125, 128}
    desk.run("correct", "level", "--offset", 1, "--from", "2024-01-01")
    assert set(desk.column("flow")) == {162}


def test_live_rules_see_a_followers_correction_once(desk):
    writer = Writer(desk.config)
    writer.run(Correct(channel="level", start_ms=0, offset=-2))
    writer.take(now_ms(), level=6.0)
    assert [alert["value"] for alert in writer.alerts("deep")] == [16]


@pytest.mark.parametrize(
    ("expression", "slope"),
    [
        ("2 * a + b", 2),
        ("a - twice", -1),
        ("b + 0 * a", 0),
        ("a * b", None),
        ("max(a, 100)", None),
        ("abs(a - b)", None),
    ],
)
def test_only_a_linear_formula_follows_by_an_offset(tmp_path, expression, slope):
    derived = {"twice": "2 * a", "c": expression}
    tables = [
        f'[channels.{name}]\nderive = {{kind = "expression", expression = "{text}"}}' for name, text in derived.items()
    ]
    slopes, again = consequences(load_config(Desk(tmp_path, "[channels.a]\n[channels.b]", *tables).config), "a")
    assert (None if "c" in again else slopes.get("c", 0)) == slope


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("maintenance level", "must end by itself"),
        ("maintenance --from 9999-12-31 --for 2d", "Check the year"),
        ("correct level --offset 1 --from 0001-01-01", "Check the year"),
        ("maintenance levl --for 1h", "Did you mean 'level'"),
        ("maintenance --until 2020-01-01", "ends before it begins"),
        ("maintenance --for 900d", "at most 366 days"),
        ("maintenance --end", "not under maintenance"),
        ("maintenance --undo 7", "no maintenance period 7"),
        ("correct level --offset 1", "from when"),
        ("correct level --drift 1 --from 2024-05-01", "needs an end"),
        ("correct level --offset nan --from now", "ordinary number"),
        ("correct --undo 7", "No correction 7"),
        (f"dip elevation 12.78 --time {NOON}", "looks like a depth"),
        ("dip level 3 --depth", "Give --top"),
        ("dip depth 3 --time 2090-01-01", "in the future"),
    ],
)
def test_slips_are_refused(desk, command, cause):
    assert cause in desk.refusal(*command.split())
