"""The real server on a real socket, with the writer in this process."""

import base64
import csv
import gzip
import io
import json
import socket
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import pytest
from bottle import HTTPError

from station_agent.commands.preflight import preflight
from station_agent.config.load import load_config
from station_agent.errors import InputError, StationError
from station_agent.records import GOOD
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, iso, now_ms
from station_agent.web import api, reader, server
from station_agent.web.access import PasswordGate
from support.page import fetch, fetch_json
from support.station import write_config
from support.waiting import free_port, is_listening, wait_until

PASSWORD = "泉水 and: more"
LEVEL = '[channels.level]\nunit = "m"\n[channels.rain]\nunit = "mm"\naggregate = "sum"'
MIDNIGHT_MS = (now_ms() // DAY_MS - 400) * DAY_MS - 8 * HOUR_MS  # in the station's zone


@pytest.fixture
def start(make_writer, tmp_path):
    """Returns the writer, with the page's `port` and the requests that the page `asked` of it."""
    pages = []

    def started(tables=LEVEL, *, password=None, answering=True):
        port = free_port()
        (tmp_path / "password").write_text(f"{password}\n", encoding="utf-8")
        web = f'[web]\nlisten = "127.0.0.1:{port}"\n' + ('password_file = "../password"' if password else "")
        writer = make_writer(web, tables)
        writer.port, writer.asked, answer = port, [], Future()
        if answering:
            answer.set_result(writer.run(api.Look()))
        writer.rests = threading.Event()
        writer.rests.set()
        writer.page = server.serve(
            writer.station.config, lambda request: writer.asked.append(request) or answer, writer.rests
        )
        pages.append(writer.page)
        return writer

    yield started
    for page in pages:
        page.close()


def store(writer, channel, times_ms, value=1.0):
    rows = ((time_ms, writer.station.ids[channel], value, GOOD) for time_ms in times_ms)
    writer.station.store.write_many("INSERT INTO raw_readings VALUES (?, ?, ?, ?)", rows)
    writer.station.commit()


def login(password):
    return {"Authorization": "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()}


@pytest.mark.parametrize(
    ("web", "complaint"),
    [
        ('listen = "0.0.0.0:8080"', "needs a password"),
        ('listen = "[::]:8080"', "needs a password"),
        ('listen = "192.0.2.7:80"', "needs a password"),
        ('listen = "station.example:80"', "IP address and a port"),
        ('listen = "127.0.0.1"', "IP address and a port"),
        ('listen = "127.0.0.1:70000"', "IP address and a port"),
        ('listen = "127.1:80"', "IP address and a port"),
        ('password_file = "absent"', "cannot be read"),
        ('password_file = "short"', "8 characters or more"),
    ],
)
def test_check_refuses(tmp_path, web, complaint):
    (tmp_path / "short").write_text("1234\n")
    with pytest.raises(InputError, match=rf"\[web\].*{complaint}"):
        preflight(load_config(write_config(tmp_path, f"[web]\n{web}")))


@pytest.mark.parametrize(("listen", "url"), [("LocalHost:81", "127.0.0.1:81"), ("[::1]:81", "[::1]:81")])
def test_loopback_needs_no_password(tmp_path, listen, url):
    assert load_config(write_config(tmp_path, f'[web]\nlisten = "{listen}"')).web.url == f"http://{url}/"


def test_without_a_password_only_local_names_are_answered(start):
    port = start().port
    for host in ("localhost", f"LOCALHOST:{port}", "127.0.0.1:9", "[::1]:80", "[::1]"):
        assert fetch(port, "/api/status", headers={"Host": host}).status == 200
    for host in ("site.example", f"localhost.site.example:{port}", "127.0.0.1.site.example", ""):
        for path in ("/", "/api/status", "/api/readings.csv", "/metrics"):
            assert fetch(port, path, headers={"Host": host}).status == 403


def test_the_password_guards_all_but_the_health_check(start):
    port = start(password=PASSWORD).port
    for path in ("/", "/static/main.js", "/api/status", "/api/readings.csv", "/metrics"):
        refused = fetch(port, path)
        assert (refused.status, refused.headers["WWW-Authenticate"][:5]) == (401, "Basic")
        assert fetch(port, path, headers=login(PASSWORD) | {"Host": "station.example"}).status == 200
    assert fetch(port, "/healthz").body == b"ok\n"
    for header in ("Basic", "Basic !!", "Basic /w==", "Basic /zr/", "Bearer x"):
        assert fetch(port, "/", headers={"Authorization": header}).status == 401


def test_wrong_passwords_are_slowed_whatever_address_they_claim(start):
    port = start(password=PASSWORD).port
    assert {fetch(port, "/", headers=login("wrong 0")).status for _ in range(9)} == {401}, "a repeat is no guess"
    tries = [fetch(port, "/", headers=login(f"wrong {at}") | {"X-Forwarded-For": f"192.0.2.{at}"}) for at in range(6)]
    assert [each.status for each in tries] == [401] * 5 + [429]
    assert 0 < int(tries[-1].headers["Retry-After"]) <= 60
    assert fetch(port, "/", headers=login(PASSWORD)).status == 429


def test_many_addresses_guess_slowly_and_lock_no_known_user_out():
    now_s = 0
    gate = PasswordGate(PASSWORD, lambda: now_s)
    assert gate.admits("technician", PASSWORD)
    assert not any(gate.admits(f"stranger {number}", "wrong") for number in range(60))
    with pytest.raises(HTTPError):
        gate.admits("newcomer", PASSWORD)
    assert gate.admits("technician", PASSWORD)
    now_s = 61
    assert gate.admits("newcomer", PASSWORD)


def test_it_is_read_only_and_bounded(start):
    port = start().port
    for method in ("POST", "PUT", "DELETE"):
        assert fetch(port, "/api/status", method=method).status == 405
    assert fetch(port, "/", method="POST", headers={"Content-Length": "5000"}).status == 413
    assert fetch(port, "/", headers={"X-Long": "x" * 16_400}).status == 431
    for path in ("/static/../server.py", "/static/%2e%2e/server.py", "/nothing"):
        missing = fetch(port, path)
        assert (missing.status, missing.headers["Content-Type"]) == (404, "application/json")
        assert "default-src 'none'" in missing.headers["Content-Security-Policy"]


def test_files_are_compressed_and_not_sent_twice(start):
    port = start().port
    plain, packed = (fetch(port, "/static/page.css", headers=each) for each in ({}, {"Accept-Encoding": "gzip"}))
    assert gzip.decompress(packed.body) == plain.body
    assert fetch(port, "/static/page.css", headers={"If-None-Match": plain.headers["ETag"]}).status == 304


@pytest.mark.parametrize("path", ["/api/history", "/api/readings.csv"])
def test_bad_queries_name_their_fault(start, path):
    port = start().port
    for query, complaint in {
        "channel=levl": "Did you mean 'level'",
        "channel=%ff": "not UTF-8",
        "channel=level&form=2026-01-01": "Did you mean 'from'",
        "channel=level&from=yesterday": "not a time",
        "channel=level&from=2026-02-01&until=2026-01-01": "ends before it begins",
        "channel=level&from=0001-01-01": "between the years",
        "channel=level&until=9999-12-31T23:59-12:00": "between the years",
        "channel=level&last=0s": "ends before it begins",
        "channel=level&last=soon": "not a duration",
        "channel=level&last=1d&from=2026-01-01": "not both",
        "channel=level&points=2001": "points",
    }.items():
        answer = fetch(port, f"{path}?{query}")
        assert (answer.status, complaint in json.loads(answer.body)["error"]) == (400, True), (query, answer.body)


def test_a_gap_is_a_pause_longer_than_the_pace_of_its_time(start):
    writer = start()
    daily = [MIDNIGHT_MS + day * DAY_MS for day in range(30) if not 10 <= day < 15]
    hourly = [MIDNIGHT_MS + 30 * DAY_MS + hour * HOUR_MS for hour in range(200) if not 50 <= hour < 60]
    store(writer, "level", [*daily, *hourly, hourly[-1] + 2 * DAY_MS])
    until = iso(hourly[-1] + DAY_MS)
    history = fetch_json(writer.port, "/api/history", channel="level", last="all", until=until, points=2000)
    gaps = [(daily[9], daily[10]), (hourly[49], hourly[50]), (hourly[-1], hourly[-1] + 2 * DAY_MS)]
    zone = writer.station.zone
    assert history["gaps"] == [{"start": iso(start, zone), "stop": iso(stop, zone)} for start, stop in gaps]


def test_rain_is_summed_over_the_stations_days(start):
    writer = start()
    store(writer, "rain", range(MIDNIGHT_MS, MIDNIGHT_MS + 3 * DAY_MS + 1, HOUR_MS), 0.1)
    since = iso(MIDNIGHT_MS, writer.station.zone)  # its + reaches the server as a space
    answer = fetch(
        writer.port, f"/api/history?channel=rain&from={since}&until={iso(MIDNIGHT_MS + 3 * DAY_MS)}&points=3"
    )
    assert [point["value"] for point in json.loads(answer.body)["points"]] == [2.4] * 3


def test_a_download_is_whole_and_opens_in_a_spreadsheet(start):
    writer = start('[channels."=水位"]\nunit = "m"')
    store(writer, "=水位", range(MIDNIGHT_MS, MIDNIGHT_MS + 9000 * MINUTE_MS, MINUTE_MS))
    assert fetch(writer.port, "/api/readings.csv?last=all", method="HEAD").status == 200
    body = fetch(writer.port, "/api/readings.csv", {"channel": "=水位", "last": "all"}).body
    rows = list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"))))
    assert body.startswith(b"\xef\xbb\xbf")
    assert len(rows) == len({row["time"] for row in rows}) == 9000
    assert {row["channel"] for row in rows} == {"'=水位"}


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_stalled_download_holds_up_neither_checkpoints_nor_the_page(start, monkeypatch, cancelled):
    monkeypatch.setattr(server, "LOOK_EVERY_S", 0.05)
    writer = start()
    store(writer, "level", range(MIDNIGHT_MS, MIDNIGHT_MS + 200_000 * MINUTE_MS, MINUTE_MS))
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(("127.0.0.1", writer.port))
        client.sendall(b"GET /api/readings.csv?last=all HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 200"
        store(writer, "rain", [MIDNIGHT_MS])
        wait_until(lambda: writer.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0] == 0, 10)
        assert fetch(writer.port, "/api/readings.csv").status == 429
        assert fetch(writer.port, "/api/history?channel=rain").status == 200

        if cancelled:
            client.close()
        else:
            monkeypatch.setattr(server, "STALLED_S", 0.3)
        wait_until(lambda: fetch(writer.port, "/api/readings.csv").status == 200, 10)


def test_browsing_asks_the_writer_once_a_second(start, monkeypatch):
    monkeypatch.setattr(api, "STATUS_KEPT_S", 60)
    writer = start()
    for path in ("/api/status", "/metrics", "/healthz") * 5:
        assert fetch(writer.port, path).status == 200
    assert len(writer.asked) == 1


def test_a_chart_waits_while_the_writer_works_but_not_for_ever(start, monkeypatch):
    writer = start()
    store(writer, "level", range(MIDNIGHT_MS, MIDNIGHT_MS + DAY_MS, MINUTE_MS))
    chart = partial(fetch_json, writer.port, "/api/history", channel="level", last="all")
    writer.rests.clear()
    expected = chart()

    monkeypatch.setattr(reader, "TURN_S", 60)
    time.sleep(0.05)  # until the turn that it was given is over
    with ThreadPoolExecutor() as visitor:
        answer = visitor.submit(chart)
        with pytest.raises(TimeoutError):
            answer.result(0.3)
        writer.rests.set()
        assert answer.result(10)["points"] == expected["points"]


def test_a_writer_that_hangs_fails_the_health_check(start, monkeypatch):
    monkeypatch.setattr(api, "ANSWER_WITHIN_S", 0.05)
    writer = start(answering=False)
    assert [fetch(writer.port, path).status for path in ("/healthz", "/api/status", "/metrics")] == [503] * 3
    assert len(writer.asked) == 1


def test_closing_frees_the_port_the_threads_and_nothing_waits(start):
    before = set(threading.enumerate())
    writer = start()
    with pytest.raises(StationError, match="Change `listen`"):
        server.serve(writer.station.config, None, writer.rests)
    with socket.create_connection(("127.0.0.1", writer.port)):
        writer.page.close()
        assert not is_listening(writer.port)
        wait_until(lambda: set(threading.enumerate()) <= before, 10)


def test_closing_is_safe_when_a_request_wakes_the_server_first(start):
    page = start().page
    trigger = page._server.trigger
    pull = trigger._physical_pull

    def overtaken():
        pull()  # as the thread of a request that ends just now does
        time.sleep(0.3)
        pull()

    trigger._physical_pull = overtaken
    page.close()
    wait_until(lambda: trigger._closed)
