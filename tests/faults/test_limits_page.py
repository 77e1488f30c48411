"""Requests at and past each limit of docs/limits.md, sent to a daemon that has little memory."""

import json
import select
import socket
from contextlib import ExitStack, closing

from station_agent.records import GOOD
from station_agent.store.store import Store
from station_agent.times import HOUR_MS, now_ms
from support.faults import SOAK, online
from support.office import capped_daemon
from support.page import fetch, fetch_json
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC
from support.waiting import free_port, wait_until

LARGEST_CHART = "/api/history?channel=level&last=2000h&points=2000"


def request(target, *headers, method="GET"):
    return "\r\n".join([f"{method} {target} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def connect(port):
    client = socket.socket()
    client.settimeout(30)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)  # on loopback the kernel would buffer megabytes
    client.connect(("127.0.0.1", port))
    return client


def status_of(port, content):
    """None: the server hung up before all was sent."""
    with connect(port) as client:
        try:
            client.sendall(content)
            return int(client.recv(12).split()[1])
        except ConnectionError:
            return None


def test_requests_at_and_past_the_limits(make_agent, broker, office):
    port = free_port()
    agent = make_agent(SONDE, LEVEL, LOW_LEVEL, f'[web]\nlisten = "127.0.0.1:{port}"', broker=broker)
    with closing(Store(agent.database)) as store:
        channel = store.register_channels({"level": ("m", "mean")})["level"]
        for hour in range(1, 2001):
            store.add(now_ms() - hour * HOUR_MS, channel, 28 + 1 / hour, GOOD)
        message = json.dumps({"message": "x" * 1000})
        rows = ((number, "r", message) for number in range(1001))
        store.write_many("INSERT INTO alert_log (time, rule, message) VALUES (?, ?, ?)", rows)
        store.commit()
    online(agent, office)

    with capped_daemon(agent, grows_mb=20):
        assert len(fetch_json(port, LARGEST_CHART)["points"]) > 1990
        assert len(fetch_json(port, "/api/alerts", count=1000)) == 1000
        for content, expected in {
            request("/api/history?channel=level&last=36500d&points=2000"): {200},
            request("/api/history?channel=level&points=2001"): {400},
            request("/api/alerts?count=1001"): {400},
            request("/api/readings.csv?" + "channel=level&" * 1100): {200},
            request("/api/history?channel=level&last=" + "1s" * 8000 + "x"): {400},
            request("/api/history?channel=" + "level" * 3200): {400},
            request("/", *["A: b"] * 2700): {200},
            request("/" + "a" * 16_384): {431, None},
            request("/", "A: " + "b" * 30_000_000): {431, None},
            request("/", "Content-Length: 1025", method="POST"): {413},
            request("/", "Transfer-Encoding: chunked", method="POST") + b"1" * 30_000_000: {400, 413, None},
        }.items():
            assert status_of(port, content) in expected, content[:60]

        with ExitStack() as visitors:  # who ask for the largest answers, and never read one
            clients = []
            for number in range(100):
                clients.append(visitors.enter_context(connect(port)))
                clients[-1].sendall(request(LARGEST_CHART if SOAK and number % 2 else "/api/alerts?count=1000"))
            assert select.select(clients, [], [], 30)[0]
            while answered := select.select(clients, [], [], 0.5)[0]:
                assert {client.recv(12) for client in answered} == {b"HTTP/1.1 200"}
                clients = [client for client in clients if client not in answered]
            office.publish(TOPIC, {"ts": now_ms(), "level": 27.0})
            office.expect("alerts/low_level", state="firing")
        wait_until(lambda: fetch(port, "/healthz").status == 200)
    agent.stop()
