"""What a broken or stolen station can send, read by station-deploy with little memory."""

import json
import lzma
import resource
import subprocess
from collections import Counter

import msgspec
import pytest

from station_agent.remote.protocol import PART_BYTES, Blob, Outcome, command_id, parts_of, read_command
from station_agent.remote.pull import codec, messages
from station_agent.remote.pull.messages import History, Notebook, Page
from station_agent.store.changes import Cursor
from station_agent.times import iso, now_ms
from support.faults import SOAK
from support.memory_cap import run_capped
from support.office import trusted
from support.programs import command_line
from support.station import query
from support.waiting import wait_until

CAP_MB = 200 if SOAK else 100
PULL_CAP_MB = 200
MESSAGE_BYTES = 2**20 - 200
HUGE_BYTES = 200_000_000 if SOAK else 2_000_000
LARGEST_REPLY_BYTES = 256 * PART_BYTES


def filled(start, item, end, size=MESSAGE_BYTES):
    return start + b",".join([item] * (size // (len(item) + 1))) + end


def test_status_and_queue_list_the_fleet_whatever_some_stations_retain(broker):
    fine = {"online": True, "time": iso(now_ms()), "channels": {f"c{n}": {"marks": []} for n in range(1000)}}
    statuses = {
        "fine": json.dumps(fine | {"later": {"field": [1]}}).encode(),
        "huge": b'{"online": true, "name": "' + b"x" * HUGE_BYTES + b'"}',
        "long": b'{"online": true, "problems": ["' + b"x" * (MESSAGE_BYTES - 100) + b'"]}',
        "deep": b'{"online": true, "x": ' + b"[" * 400_000 + b"]" * 400_000 + b"}",
        "nested": b'{"online": true, "x": ' + b"[" * 700 + b"]" * 700 + b"}",
    }
    for number in range(40 if SOAK else 2):
        statuses[f"alerts{number}"] = filled(b'{"online": true, "open_alerts": [', b"{}", b"]}")
    statuses["lists"] = filled(b'{"online": true, "x": [', b"[]", b"]}")
    stations = broker.client()
    for station, status in statuses.items():
        stations.publish(f"stations/{station}/status", status, retain=True)
    outcome = b'{"id":"","state":"done","message":"","time":""}'
    stations.publish("stations/lists/remote", filled(b'{"outcomes": [', outcome, b"]}"), retain=True)

    lines = run_capped(CAP_MB, "station-deploy", "status", "--broker", broker.url).stdout.splitlines()
    assert len(lines) == 1 + len(statuses) and max(map(len, lines)) < 1000
    listed = json.loads(run_capped(CAP_MB, "station-deploy", "status", "--broker", broker.url, "--json").stdout)
    by_id = {each["station"]: each for each in listed}
    assert by_id.keys() == statuses.keys() and "x" not in by_id["nested"]
    assert (by_id["fine"]["needs"], by_id["fine"]["later"]) == ("ok", {"field": [1]})
    for station in ("huge", "deep", "alerts0"):
        assert "Its status cannot be read" in by_id[station]["reasons"]
    assert run_capped(CAP_MB, "station-deploy", "queue", "--broker", broker.url, "--json").stdout == "[]\n"


def test_a_station_that_retains_endless_alerts_does_not_stop_a_command(broker, tmp_path):
    key, _ = trusted(tmp_path)
    station = broker.client()
    station.publish("stations/s1/status", {"online": True}, retain=True)
    for number in range(1000 if SOAK else 8):
        station.publish(f"stations/s1/alerts/{number}", bytes(MESSAGE_BYTES), retain=True, wait=number % 10 == 9)
    done = run_capped(CAP_MB, "station-deploy", "ack", "low", "--all", "--broker", broker.url, "--key", key, expect=1)
    assert "s1 sends more than 4 MiB" in done.stderr and "No alert 'low' is open" in done.stderr


def test_watch_says_that_an_alert_cannot_be_read_and_goes_on(broker, tmp_path):
    station, output = broker.client(), tmp_path / "output"
    for rule, alert in {
        "deep": b'{"state": "firing", "x": ' + b"[" * 400_000 + b"]" * 400_000 + b"}",
        "huge": b'{"state": "firing", "message": "' + b"x" * HUGE_BYTES + b'"}',
        "long": b'{"state": "firing", "message": "' + b"x" * (MESSAGE_BYTES - 100) + b'"}',
        "usual": b'{"state": "firing", "message": "Too low."}',
    }.items():
        station.publish(f"stations/s1/alerts/{rule}", alert, retain=True)
    with output.open("w") as file:
        watcher = subprocess.Popen(
            command_line("station-deploy", "watch", "--broker", broker.url),
            stdout=file,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_MB << 20, CAP_MB << 20)),
        )
    try:
        wait_until(lambda: output.read_text().count("\n") == 4, 10, output.read_text)
        watcher.terminate()
        assert watcher.wait(20) == 0
    finally:
        watcher.kill()
    lines = {line.split()[1]: line for line in output.read_text().splitlines()}
    assert "cannot be read" in lines["deep"] and "cannot be read" in lines["huge"]
    assert len(lines["long"]) <= 1500 and lines["usual"].endswith("Too low.")


def reply(**fields):
    usual = {"store_id": "a", "timezone": "UTC", "channels": [(1, "level", "m", "mean")], "pages": [], "bundles": []}
    usual |= {"cursor": Cursor(), "notebook": None, "notebook_digest": "", "complete": True}
    return msgspec.msgpack.encode(History(**usual | fields))


def page(plain):
    return Page([], lzma.compress(plain, lzma.FORMAT_RAW, filters=[codec.FILTERS[0] | {"preset": 0}]))


def page_of(readings):
    planes = bytearray(32 * readings)
    planes[0] = 2  # the time grows by 1 ms a reading
    return page(msgspec.msgpack.encode([[1, 0, planes]]))


@pytest.mark.timeout(600)
def test_a_pull_takes_the_largest_page_and_refuses_replies_that_expand(broker, tmp_path):
    most, room = messages.MOST_PAGE_READINGS, LARGEST_REPLY_BYTES - 1000
    replies = {
        "largest": reply(pages=[page_of(most)] * (messages.MOST_PAGES if SOAK else 1)),
        "readings": reply(pages=[page_of(most + 1)]),
        "zeros": reply(pages=[page(bytes(2_000_000_000 if SOAK else 20_000_000))]),
        "series": reply(pages=[page(msgspec.msgpack.encode([[1, 0, b""]] * 900_000))]),
        "pages": reply(pages=[page_of(1)] * (messages.MOST_PAGES + 1)),
        "notebook": reply(notebook=Notebook(dips=[{}] * (room if SOAK else room // 8))),
        "channels": reply(pages=[Page([(0, 1, (1,) * 1_000_000)], b"")]),
        "zone": reply(timezone="x" * 100_000),
        "nested": b"\x81\xa1x" + b"\x91" * 100_000,
    }
    asked, stations = Counter(), broker.client("commands/+/+")

    def answer(client, _data, message):
        if message.payload:
            station, key = read_command(message.payload).station, command_id(message.payload)
            asked[station] += 1
            for number, part in enumerate(parts_of(replies[station])):
                client.publish(f"stations/{station}/replies/{key}/{number}", bytes(part))
            outcome = Outcome(id=key, state="done", message="", time="", reply=Blob.of(replies[station]))
            client.publish(f"stations/{station}/outcomes/{key}", msgspec.json.encode(outcome))

    stations.paho.on_message = answer
    options = ["--broker", broker.url, "--key", trusted(tmp_path)[0], "--out", tmp_path, "--json"]
    options += [f"--station={each}" for each in replies]
    done = run_capped(PULL_CAP_MB, "station-deploy", "pull", *options, expect=1)
    results = {each["station"]: each for each in json.loads(done.stdout)}
    assert results.pop("largest")["state"] == "done"
    assert query(tmp_path / "largest.db", "SELECT count(*) FROM raw_readings") == [(most,)]
    assert len(results) == len(replies) - 1 and set(asked.values()) == {1}
    for result in results.values():
        assert result["message"].startswith("Its reply cannot be used") and len(result["message"]) < 200, result
