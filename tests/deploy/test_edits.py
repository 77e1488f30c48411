"""station-deploy correct, dip and reject, through a broker to a running station."""

import json

import pytest

from station_agent.errors import InputError
from station_agent.remote.protocol import Outcome
from station_agent.times import DAY_MS, HOUR_MS, iso, now_ms, parse_instant, parse_zone
from station_deploy.outcomes import words_of
from support.broker import needs_mosquitto
from support.office import deploy_here, store_levels, trusted
from support.station import LEVEL, SONDE
from support.waiting import wait_until

ZONE = parse_zone("Asia/Shanghai")


@needs_mosquitto
def test_edits_are_made_listed_and_undone_and_come_back_with_their_author(tmp_path, broker, make_agent):
    key, remote = trusted(tmp_path / "keys")
    agent = make_agent(SONDE, LEVEL, remote, broker=broker)
    store_levels(agent.database, 5, per_day=96)
    to = ("--broker", broker.url, "--station", "s1", "--key", key)
    office = broker.client("stations/s1/status")
    agent.start()
    office.expect("status", online=True)
    day = iso(now_ms() - 2 * DAY_MS, ZONE)[:10]

    said = deploy_here("correct", "level", "--offset", -0.5, "--from", day, "--note", "电缆", "--by", "duty", *to)
    assert f"Correction 1: level gets -0.5 m from {day}T00:00:00+08:00 on." in said
    assert "station-deploy correct level --station s1 --offset" in deploy_here("dip", "level", -3.2, *to)
    assert "Did you mean 'level'?" in deploy_here("correct", "levl", "--offset", 1, "--from", day, *to, expect=1)

    agent.stop()
    typed_ms = now_ms()
    until = iso(typed_ms + 9 * DAY_MS)
    queued = ("reject", "level", "--from", day, "--until", until, "--note", "ice", "--timeout", "0.3s", *to)
    assert "queued" in deploy_here(*queued, expect=1)
    started_ms = now_ms()
    agent.start()
    [(start_ms, stop_ms)] = wait_until(lambda: agent.query("SELECT start, stop FROM maintenance"))
    assert start_ms == parse_instant(day, ZONE) and typed_ms <= stop_ms <= started_ms

    copies = ("--folder", tmp_path / "pulled", "--json", *to)
    deploy_here("pull", "--out", tmp_path / "pulled", *to)
    [listed] = json.loads(deploy_here("correct", "--json", *to))
    assert (listed["station"], listed["by"], listed["note"], listed["state"]) == ("s1", "duty", "电缆", "in force")
    assert json.loads(deploy_here("correct", *copies)) == [listed]
    assert json.loads(deploy_here("dip", *copies))[0]["tape"] == -3.2
    assert "Took back correction 1" in deploy_here("correct", "--undo", 1, *copies)
    assert "Took back rejection 1" in deploy_here("reject", "--undo", 1, "--note", "it was not ice", *to)
    assert "It has been undone" in deploy_here("reject", "--undo", 1, *to, expect=1)
    assert agent.query("SELECT count(*) FROM corrected WHERE value != raw_value OR status > 1") == [(0,)]
    agent.stop()


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (("correct", "--undo", 1, "--all"), "belongs to one station"),
        (("reject", "--undo", -2, "--station", "a"), "lost this rejection"),
        (("dip", "level", 3, "--station", "a", "--station", "b"), "taken at one station"),
        (("correct", "level", "--offset", 1, "--from", "0226-05-01", "--all"), "Check the year"),
        (("correct", "level", "--drift", 1, "--from", "2026-05-01", "--all"), "needs an end"),
        (("reject", "level", "--from", "2026-05-01", "--all"), "Say why"),
        (("reject", "level", "--from", "2026-05-01", "--note", "x" * 1001, "--all"), "Shorten"),
        (("reject", "level", "--from", iso(now_ms() + 48 * HOUR_MS), "--note", "x", "--all"), "Only past"),
    ],
)
def test_a_mistake_is_told_without_a_broker(arguments, why):
    with pytest.raises(InputError, match=why):
        deploy_here(*arguments, "--broker", "mqtt://127.0.0.1:1", "--key", "none")


@pytest.mark.parametrize(
    "refusal",
    [
        "This station-agent does not know the command (Invalid value 'correct' - at `$.action.do`). Upgrade it.",
        "[channels] cannot be changed from the office, only [alerts.NAME], [grading.NAME] and [forecasts.NAME].",
    ],
)
def test_a_station_of_the_first_release_is_said_to_need_an_upgrade(refusal):
    words = words_of(Outcome(id="", state="refused", message=refusal, time=""))
    assert "too old" in words and words.endswith("Upgrade it.") and "升级" in words.zh
