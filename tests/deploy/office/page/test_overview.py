import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime

import msgspec
import numpy as np
import pytest

from station_agent.forecasting.message import Forecast, ForecastStep, Threshold
from station_agent.languages import Text
from station_agent.records import FAIL
from station_agent.times import DAY_MS, HOUR_MS, iso, now_ms, to_ms
from station_deploy.office.folder import Folder
from station_deploy.office.page.season import level_of
from support.office_folder import HELD, WELL, alert_message, network_of, write_copy, writing
from support.page import fetch, fetch_json
from support.waiting import wait_until

RIVER, GRADE = "river-001", "grades/water"


def english(texts):
    return "; ".join(text["en"] for text in texts)


def test_a_network_that_is_well_is_fine(folder, serve):
    office = serve(folder)
    rows = office.rows()
    assert {(row["needs"], row["copy_is_current"], row["level"]["current"]) for row in rows.values()} == {
        ("ok", True, True)
    }
    assert [(grade["meets"], grade["acceptable"]) for grade in rows[RIVER]["grades"]] == [(True, "III")]
    assert not fetch_json(office.port, f"/stations/{RIVER}/api/now")["standing"]["needs_attention"]
    listed = fetch_json(office.port, "/api/stations")
    assert [(each["station"], each["needs"], each["online"]) for each in listed] == [(id, "ok", True) for id in rows]


def ago(length_ms):
    return iso(now_ms() - length_ms, UTC)


# What happens; then the station's need, words of its reason, and whether it may still be said to meet its class.
TROUBLES = {
    "offline": (lambda office: office.change(RIVER, online=False, channels={}), "visit", "offline", False),
    "silent": (lambda office: office.change(RIVER, time=ago(3 * HOUR_MS)), "visit", "silent for 3h", False),
    "silent with a doubtful clock": (
        lambda office: office.change(RIVER, time=ago(3 * HOUR_MS), clock_verified=False),
        "look",
        "silent",
        False,
    ),
    "no status": (lambda office: office.network.hear(RIVER, "status", b""), "visit", "no status", False),
    "a status of another shape": (lambda office: office.change(RIVER, counters=[]), "look", "can read", False),
    "broker lost": (lambda office: office.network.set_connected(False), "unknown", "", False),
    "copy behind": (
        lambda office: office.network.set_copy(RIVER, current_to_ms=now_ms() - 5 * HOUR_MS),
        "look",
        "5h behind",
        True,
    ),
    "pull refused": (
        lambda office: office.network.set_copy(RIVER, problem=Text("its key is refused", "密钥被拒")),
        "look",
        "its key is refused",
        True,
    ),
    "may be worse": (
        lambda office: office.change(RIVER, GRADE, time=ago(0), class_at_worst=5),
        "look",
        "not certain",
        False,
    ),
    "bad water without a rule": (
        lambda office: office.change(RIVER, GRADE, time=ago(0), label="V", **{"class": 5}),
        "look",
        "does not meet class III",
        False,
    ),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_nothing_is_green_over_dead_data(folder, serve, trouble):
    happen, needs, reason, may_meet = TROUBLES[trouble]
    office = serve(folder)
    office.rows()
    happen(office)
    row, own = office.rows()[RIVER], fetch_json(office.port, f"/stations/{RIVER}/api/now")
    assert row["needs"] == needs and reason in english(row["reasons"])
    assert english(row["reasons"]).lower().count("refused") <= 1
    assert bool(row["grades"][0]["meets"]) == bool(own["standing"]["verdicts"]["water"]["meets"]) == may_meet
    assert own["standing"]["needs_attention"]
    assert row["level"]["current"] == row["heard"] != own["unheard"]


def test_an_old_grade_and_an_old_forecast_are_not_shown_as_current(tmp_path, serve):
    rules = '[forecasts.level]\nmodel = "m"\n[alerts.dry]\nforecast = "level"\nabove = 13.0\nwithin = "7d"\n'
    write_copy(tmp_path, "well", WELL + rules, days=2)
    write_copy(tmp_path, RIVER, '[channels.nh3n]\nunit = "mg/L"\n[grading.water]\nstandard = "gbt14848"', days=1,
               until_ms=now_ms() - 4 * HOUR_MS, values=lambda _, times: times * 0 + 0.05)  # fmt: skip
    office = serve(tmp_path)
    fresh = {"nh3n": {"unit": "mg/L", "time": ago(0), "value": 0.05, "flag": 1}}
    office.change(RIVER, channels=fresh)
    assert [(each["doubt"], each["meets"]) for each in office.rows()[RIVER]["grades"]] == [("outdated", None)]

    step = ForecastStep(horizon=1, target="2031-01-02", value=12.9, lower=12.7, upper=13.1, quantiles=[12.9] * 9)
    chance = Threshold(probability=0.3, until="2031-01-08", first_likely=None, likeliest="2031-01-02", extreme=12.9,
                       crosses=False, below=None, above=13.0)  # fmt: skip
    forecast = Forecast(issued=str(date.today()), model="m", version="1", target="level", unit="m", steps=[step],
                        thresholds={"dry": chance})  # fmt: skip
    office.network.hear("well", "forecasts/level", msgspec.json.encode(forecast))
    office.change("well", models={"m": {"version": "1", "kind": "", "method": "", "trained_until": None}})
    row = office.rows()["well"]
    assert row["needs"] == "ok" and row["forecasts"][0]["threshold"]["until"] == "2031-01-08"
    for issued in (ago(9 * DAY_MS)[:10], "soon"):
        office.change("well", "forecasts/level", issued=issued)
        row = office.rows()["well"]
        assert row["needs"] == "look" and row["forecasts"][0]["step"] is row["forecasts"][0]["threshold"] is None


def test_a_failed_reading_is_not_the_level(folder, serve):
    with writing(folder / "well-001.db") as store:
        store.add(now_ms(), 1, -999.0, FAIL)
    level = serve(folder).rows()["well-001"]["level"]
    assert 10 < level["value"] < 14 and not level["current"]


def test_a_level_in_a_new_unit_is_not_written_with_the_old_one(folder, serve):
    office = serve(folder)
    office.change("well-001", channels={"level": {"unit": "cm", "time": ago(0), "value": 1234.0, "flag": 1}})
    level = office.rows()["well-001"]["level"]
    assert level["symbol"] == "m" and 10 < level["value"] < 14


@pytest.mark.parametrize("overdue", [False, True])
def test_the_station_says_whether_a_held_result_is_overdue(tmp_path, serve, overdue):
    write_copy(tmp_path, RIVER, HELD, days=1, until_ms=now_ms() - HOUR_MS)
    office = serve(tmp_path)
    older = {"unit": "mg/L", "time": ago(5 * HOUR_MS), "value": 0.5, "flag": 1, "stale": overdue}
    office.change(RIVER, channels={"raw": older, "nh3n": older})
    channels = fetch_json(office.port, f"/stations/{RIVER}/api/status")["channels"]
    assert [(each["stale"], each["age_s"] < 2 * 3600) for each in channels.values()] == [(overdue, True)] * 2


def test_a_held_result_is_no_outage_on_the_chart_of_a_channel_derived_from_it(tmp_path, serve):
    write_copy(tmp_path, RIVER, HELD, days=1, until_ms=now_ms() - 4 * HOUR_MS)
    assert fetch_json(serve(tmp_path).port, f"/stations/{RIVER}/api/history?channel=nh3n&last=1d")["gaps"] == []


def test_one_bad_station_hides_no_other(folder, serve):
    network = network_of(Folder(folder))
    (folder / "well-001.db").write_bytes(b"not a database" * 100)
    config = Folder(folder).copy(RIVER).config
    odd = alert_message(config, "x", now_ms(), severity="<b>", time="9999-99")
    for station, topic, payload in (("new", "status", b'{"online": true}'), (RIVER, "alerts/x", odd)):
        network.hear(station, topic, payload)
    office = serve(folder, network)
    rows = office.rows()
    assert rows["well-002"]["needs"] == "ok"
    assert rows["well-001"]["needs"] == "look" and "not a database" in english(rows["well-001"]["reasons"])
    assert rows["new"]["needs"] == "look" and "first pull" in english(rows["new"]["reasons"])
    assert [alert["severity"] for alert in rows[RIVER]["alerts"]] == ["warning"]
    assert fetch(office.port, "/stations/well-001/api/now").status == 503


def test_a_new_copy_and_a_changed_one_appear(folder, serve):
    office = serve(folder)
    office.rows()
    write_copy(folder, "well-009", days=1)
    with writing(folder / "well-001.db") as store:
        store.add(now_ms(), 1, 12.345, 1)
    office.duty.wake("well-009", "well-001")
    wait_until(lambda: "well-009" in (rows := office.rows()) and rows["well-001"]["level"]["value"] == 12.345)


def test_a_released_station_says_what_it_lacks_and_is_graded_by_the_offices_standard(tmp_path, serve):
    tables = '[channels]\nlevel = {unit = "m"}\nnh3n = {unit = "mg/L"}'
    write_copy(tmp_path, "old", tables, days=1, described=False, values=lambda _, times: times * 0 + 1.2)
    (tmp_path / "office.toml").write_text('[stations.old]\nstandard = "gbt14848"\nlatitude = 1.0\nlongitude = 2.0')
    row = serve(tmp_path).rows()["old"]
    assert "0.1.0" in english(row["lacks"]) and row["place"] == [1, 2] and row["level"]["way_is_guessed"]
    assert [(each["label"], each["meets"]) for each in row["grades"]] == [("IV", False)]


def test_a_released_stations_grade_does_not_hide_a_newer_spill(tmp_path, serve):
    tables = '[channels.nh3n]\nunit = "mg/L"\n[grading.water]\nstandard = "gbt14848"'
    options = {"days": 1, "described": False, "values": lambda _, times: times * 0 + 0.05}
    path = write_copy(tmp_path, "old", tables, **options)
    office = serve(tmp_path)
    assert office.rows()["old"]["grades"][0]["meets"]
    with writing(path) as store:
        store.add(now_ms(), 1, 1.2, 1)
    office.duty.wake("old")
    wait_until(lambda: office.rows()["old"]["grades"][0]["meets"] is False)


def level_after(folder, channel, januaries, rolled_up=True):
    """The level on 10 January 2024, after years with these values until the 10th and quite others after it."""

    def values(_, times_ms):
        days = times_ms.astype("datetime64[ms]").astype("datetime64[D]")
        years = days.astype("datetime64[Y]")
        early = (days - years).astype(int) < 10
        return np.where(early, np.array(januaries)[years.astype(int) + 1970 - 2025], 50.0)

    until_ms = to_ms(datetime(2024, 1, 10, 12, tzinfo=UTC))
    days = (date(2024, 1, 10) - date(2025 - len(januaries), 1, 1)).days
    options = {"days": days, "every_ms": DAY_MS, "until_ms": until_ms, "zone": "UTC"}
    path = write_copy(folder, "well", f"[channels]\n{channel}", values=values, **options)
    if not rolled_up:
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript("DELETE FROM hourly; DELETE FROM state WHERE key = 'hourly_cursor'")
    copy = Folder(folder).copy("well")
    with copy.snapshot() as db:
        return level_of(db, copy.config)


@pytest.mark.parametrize(
    ("channel", "standing", "sgi"),
    [
        ('level = {unit = "m", measures = "elevation"}', "below", -1.2816),
        ('level = {unit = "m", measures = "depth"}', "above", 1.2816),
        ('"埋深" = {unit = "m"}', "above", 1.2816),
    ],
)
@pytest.mark.parametrize("rolled_up", [True, False])
def test_the_standing_speaks_of_the_water_and_of_the_same_days(tmp_path, channel, standing, sgi, rolled_up):
    season = level_after(tmp_path, channel, [10.2, 9.8, 10.5, 10.0, 9.1], rolled_up).season
    assert (season.month, season.value, season.years, season.standing, season.sgi) == ("2024-01", 9.1, 5, standing, sgi)
    assert (season.normal_lower, season.normal_upper) == (9.95, 10.275)


def test_what_cannot_be_ranked_is_not(tmp_path):
    short = level_after(tmp_path, 'level = {unit = "m", measures = "depth"}', [10.2, 9.1]).season
    assert (short.years, short.standing) == (2, None)
    either = level_after(tmp_path, 'level = {unit = "m"}', [1.0])
    assert either.last.value == 1 and either.way_up is either.season is None
    assert level_after(tmp_path, 'battery_level = {unit = "%"}', [1.0]) is None
