"""`status` and `watch`, with stations played by a plain client."""

import json
import subprocess
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.mqtt.client import Message
from station_agent.times import HOUR_MS, iso, now_ms
from station_deploy.alert_news import AlertNews
from station_deploy.cli.status import _cells
from station_deploy.fleet import with_alerts
from station_deploy.health import Report, assess, read_report
from station_deploy.journal import Journal, Letter
from station_deploy.silence import Silence
from support.broker import needs_mosquitto
from support.office import deploy_here
from support.programs import command_line, run
from support.waiting import wait_until


def status(**fields):
    return {"online": True, "time": iso(now_ms()), "next_s": 900, "clock_verified": True} | fields


def alert(number, **fields):
    return {"id": f"id{number}", "rule": "low", "state": "firing", "message": f"notice {number}"} | fields


def message(topic, content, retained=False):
    return Message(f"stations/{topic}".encode(), json.dumps(content).encode(), 1, False, retained)


def test_status_puts_the_visits_first_and_says_why(broker):
    stations = broker.client()
    for station, content in {
        "a-fine": status(battery=12.64, data_age_s=40, models={"level": {"version": "abc", "skill": 0.31}}),
        "b-alert": status(open_alerts=[{"rule": "\x1b[2Jlow\n", "severity": "critical"}]),
        "c-garbled": {"online": True, "disk": "full"},
        "d-offline": status(online=False),
        "e-silent": status(time=iso(now_ms() - 5 * HOUR_MS)),
        "f-sensor": status(channels={"ph": {"stale": True}}, open_alerts=[{"rule": "silent.ph"}]),
        "h-table": status(channels={"pumping": {"stale": True}, "do": {"stale": True, "maintenance": True}}),
        "g-disk": status(disk={"free_mb": 5000, "days_left": 3}),
    }.items():
        stations.publish(f"stations/{station}/status", content, retain=True)
    listed = json.loads(run("station-deploy", "status", "--broker", broker.url, "--json").stdout)
    assert [(each["station"], each["needs"], each["reasons"]) for each in listed] == [
        ("d-offline", "visit", ["offline"]),
        ("e-silent", "visit", ["silent for 5h"]),
        ("f-sensor", "visit", ["no data: ph"]),
        ("g-disk", "visit", ["disk nearly full"]),
        ("b-alert", "look", ["critical \x1b[2Jlow\n"]),
        ("c-garbled", "look", ["Its status cannot be read"]),
        ("h-table", "look", ["overdue: pumping", "in maintenance: do"]),
        ("a-fine", "ok", []),
    ]
    lines = run("station-deploy", "status", "--broker", broker.url).stdout.splitlines()
    assert len(lines) == 9 and all(line.isprintable() for line in lines)
    assert "12.6" in lines[-1] and "level@abc (skill 0.31)" in lines[-1]


leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
times = st.sampled_from(["0001-01-01T00:00+23:00", "9999-12-31T23:59-23:00", "2026-01-01T00:00"])


@given(st.dictionaries(st.sampled_from(Report.__struct_fields__), leaves | times, max_size=2))
def test_no_status_breaks_the_office(fields):
    heard = message("s/status", status() | fields, retained=True)
    assert assess(read_report(heard.payload), now_ms())[0] in ("visit", "look", "ok")
    assert len(_cells(read_report(heard.payload), now_ms())) == 9
    assert len(Silence(Journal(None), 60, UTC).hear("s", read_report(heard.payload), 0, now_ms(), retained=True)) <= 1


def test_silence_is_reported_once_after_the_grace_and_never_while_the_broker_is_away():
    notices, now = Silence(Journal(None), 600, UTC), now_ms()

    def said(notices):
        return [(notice.station, notice.state) for notice in notices]

    def hear(station, at_s, **fields):
        return notices.hear(
            station, read_report(message("s/status", status(**fields)).payload), at_s, now, retained=False
        )

    assert hear("quiet", 0) == []
    assert said(hear("blip", 0, online=False)) == [("blip", "offline")]
    assert hear("blip", 30, next_s=9000) == []
    hear("dead", 0, online=False)
    assert notices.overdue(599, now) == []
    assert said(notices.overdue(601, now)) == [("dead", "firing")]

    notices.link_is(False, 1000, now)
    assert said(notices.overdue(5000, now)) == [("(broker)", "firing")]
    notices.link_is(True, 5000, now)
    assert said(notices.link_is(True, 5000, now) + notices.overdue(5000, now)) == [("(broker)", "resolved")]
    assert said(notices.overdue(5601, now) + notices.overdue(9000, now)) == [("quiet", "firing")]
    assert said(hear("dead", 9000)) == [("dead", "resolved")]


def test_one_station_cannot_speak_for_another_or_use_up_its_ids():
    news = AlertNews(Journal(None), now_ms())

    def hear(station, content, retained=False):
        return news.hear(station, "alerts/low", message(f"{station}/alerts/low", content, retained), now_ms())

    assert hear("a", alert(1, station="b"))[0].station == "a"
    assert hear("b", alert(1))
    assert not hear("c", alert(2, state="resolved"), retained=True)
    assert hear("b", alert(3, state="resolved"), retained=True)


def test_a_refused_letter_holds_up_only_its_thread_and_letters_follow_a_corrected_address():
    journal = Journal(None)
    journal.readdress(["wrong", "other"])
    for thread, body in (("a", "1"), ("a", "2"), ("b", "3")):
        journal.post(Letter(thread, "info", "", body), ["wrong"])
    journal.readdress(["right", "other"])
    journal.tried(journal.next_letter("right")[0], delivered=False)
    sent = []
    while found := journal.next_letter("right"):
        sent.append(found[1].body)
        journal.tried(found[0], delivered=True)
    assert sent == ["3", "1", "2"] and journal.next_letter("other") is None


@needs_mosquitto  # it keeps messages for a client that is away
def test_watch_loses_and_repeats_nothing_across_a_dead_service_and_its_own_death(broker, webhook, tmp_path):
    (tmp_path / "notify.txt").write_text(
        f"# on call\njson://me:top-secret@127.0.0.1:{webhook.server_port}/top-secret\n"
    )
    options = "--broker", broker.url, "--notify", tmp_path / "notify.txt", "--state", tmp_path / "watch.db"
    output, station = tmp_path / "output", broker.client()

    def start():
        with output.open("a") as file:
            return subprocess.Popen(command_line("station-deploy", "watch", *options), stdout=file, stderr=file)

    station.publish("stations/s1/alerts/low", alert(1), retain=True)
    watcher = start()
    try:
        wait_until(lambda: webhook.refused, what=output.read_text)
        watcher.kill()
        watcher.wait()
        for content in (alert(1), alert(2, state="resolved"), alert(3), alert(3)):
            station.publish("stations/s1/alerts/low", content, retain=True)
        webhook.up = True
        watcher = start()
        wait_until(lambda: len(webhook.taken) >= 3, what=output.read_text)
        watcher.terminate()
        assert watcher.wait(20) == 0
    finally:
        watcher.kill()
    assert webhook.taken == ["notice 1", "notice 2", "notice 3"]
    assert [output.read_text().count(notice) for notice in webhook.taken] == [1, 1, 1]
    assert b"top-secret" not in output.read_bytes() + (tmp_path / "watch.db").read_bytes()


@pytest.mark.parametrize(("uptime_s", "still_open"), [(60, []), (7200, ["system.unwritable"])])
def test_an_alert_that_was_lost_with_the_agent_s_memory_ends_with_its_restart(uptime_s, still_open):
    report = Report(online=True, time="2026-05-01T09:00:00+08:00", uptime_s=uptime_s)
    sent = {"rule": "system.unwritable", "state": "firing", "unsaved": True, "sent": "2026-05-01T08:00:00+08:00"}
    shown = with_alerts(report, {"alerts/system.unwritable": json.dumps(sent).encode()})
    assert [each.rule for each in shown.open_alerts] == still_open


def test_status_is_not_ok_while_anything_is_open_failed_or_out_of_date(broker):
    stations, listed = broker.client(), [{"rule": "low", "episode": "e", "severity": "critical"}]
    for topic, content in {
        "behind/status": status(),
        "behind/alerts/class_v": alert(1, rule="class_v", severity="critical", acknowledged=True),
        "ended/status": status(open_alerts=listed),
        "ended/alerts/low": alert(2, episode="e", state="resolved"),
        "failed/status": status(channels={"ph": {"flag": 4}, "flow": {"flag": 9}, "do": {"flag": 3}}),
        "fine/status": status(channels={"ph": {"flag": 1}}),
        "fine/alerts/low": alert(3, state="resolved"),
        "garbled/status": status(),
        "garbled/alerts/low": ["firing"],
        "newer/status": status(open_alerts=[{"rule": "blind.low", "more": 1}, {"rule": "clock.sonde"}]),
    }.items():
        stations.publish(f"stations/{topic}", content, retain=True)
    shown = {each["station"]: each for each in json.loads(deploy_here("status", "--broker", broker.url, "--json"))}
    assert {station: (each["needs"], *each["reasons"]) for station, each in shown.items()} == {
        "behind": ("look", "critical class_v (acknowledged)", "Its status is behind its alerts"),
        "ended": ("look", "Its status is behind its alerts"),
        "failed": ("look", "last reading failed: ph", "last reading missing: flow", "last reading suspect: do"),
        "fine": ("ok",),
        "garbled": ("look", "warning low", "Its status is behind its alerts"),
        "newer": ("look", "warning blind.low", "warning clock.sonde"),
    }
    assert shown["behind"]["open_alerts"][0]["rule"] == "class_v" and shown["newer"]["open_alerts"][0]["more"] == 1
