"""SensorThings servers: a real one, and an imitation that behaves as HydroServer was seen to, or fails on demand."""

import itertools
import json
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from urllib.request import Request, urlopen

from station_agent.times import to_ms
from support.waiting import free_port, is_listening, wait_until

KEY = "key-of-the-feed"


def _ms(text):
    return to_ms(datetime.fromisoformat(text).replace(tzinfo=UTC))


class RealServer:
    def __init__(self, folder):
        self._port, self._database = free_port(), folder / "sensorthings.sqlite"
        self.url = f"http://127.0.0.1:{self._port}/v1.1"

    def datastream(self, unit):
        about = {"name": "any", "description": "any"}
        point = {"type": "Point", "coordinates": [117.0, 36.6]}
        place = self._create("Locations", about | {"encodingType": "application/geo+json", "location": point})
        return self._create(
            "Datastreams",
            about
            | {
                "unitOfMeasurement": {"name": unit, "symbol": unit, "definition": "https://example.org/unit"},
                "observationType": "http://www.opengis.net/def/observationType/OGC-OM/2.0/OM_Measurement",
                "Thing": self._create("Things", about | {"Locations": [place]}),
                "Sensor": self._create("Sensors", about | {"encodingType": "text/html", "metadata": "none"}),
                "ObservedProperty": self._create("ObservedProperties", about | {"definition": "https://example.org"}),
            },
        )["@iot.id"]

    def holds(self, stream):
        """Read from its database, so that the check shares nothing with the feed's own reading."""
        with closing(sqlite3.connect(self._database)) as db:
            [(table,)] = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE '%_observation'")
            sql = f"SELECT phenomenon_time_begin, result FROM {table} WHERE datastream_id = ?"
            return sorted((_ms(time), value) for time, value in db.execute(sql, (stream.replace("-", ""),)))

    def _create(self, kind, entity):
        request = Request(f"{self.url}/{kind}", json.dumps(entity).encode(), {"Content-Type": "application/json"})
        with urlopen(request) as reply:
            return {"@iot.id": re.search(r"\('(.*)'\)", reply.headers["Location"])[1]}

    def __enter__(self):
        command = [sys.executable, "-m", "support.sensorthings_server", str(self._port), self._database]
        self._process = subprocess.Popen(command, cwd=Path(__file__).parents[1])
        wait_until(lambda: self._process.poll() is not None or is_listening(self._port), 120)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()


class Imitation:
    """As HydroServer: a batch with a repeated time or a wrong key is answered 201 and lost whole, and nothing can be
    changed. With `plain=True`, as most others: repeats are stored twice, and Observations can be changed.

    `mishap(method)` may return "before" or "after", to drop the connection before or after the work; a status; or
    "pretend", to report success and do nothing.
    """

    def __init__(self, *, plain=False):
        self.plain = plain
        self.units = {}
        self.observations = {}  # by id: Datastream, time and result
        self.requests = []
        self.mishap = lambda method: None
        self._ids = itertools.count(1)
        imitation = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                imitation._handle(self)

            do_GET = do_POST = do_PATCH = do_DELETE = handle_any

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1.1"

    def datastream(self, unit):
        self.units[number := next(self._ids)] = unit
        return number

    def holds(self, stream):
        return sorted((time_ms, value) for own, time_ms, value in self.observations.values() if own == stream)

    def add(self, stream, time_ms, value):
        self.observations[number := next(self._ids)] = stream, time_ms, value
        return f"{self.url}/Observations({number})"

    def _handle(self, http):
        body = json.loads(http.rfile.read(int(http.headers.get("Content-Length") or 0)) or "null")
        url, mishap = urlsplit(http.path), self.mishap(http.command)
        self.requests.append((http.command, url.path.removeprefix("/v1.1/")))
        if mishap == "before":
            return
        if isinstance(mishap, int):
            status, reply = mishap, f"no luck with {http.headers['X-Api-Key']}"
        else:
            kept = dict(self.observations) if mishap == "pretend" else self.observations
            status, reply = self._answer(
                *self.requests[-1], parse_qs(url.query), body, http.headers["X-Api-Key"] == KEY
            )
            self.observations = kept
        if mishap != "after":
            http.send_response(status)
            http.send_header("Location", f"{self.url}/elsewhere")
            http.end_headers()
            http.wfile.write(json.dumps(reply).encode())

    def _answer(self, method, path, query, body, allowed):
        number = int(found[0]) if (found := re.search(r"\d+", path)) else None
        if path == "CreateObservations":
            [group] = body
            stream, rows = group["Datastream"]["@iot.id"], [(_ms(time), value) for time, value in group["dataArray"]]
            if not allowed or self._repeats(stream, rows):
                return 201, ["error"] * len(rows)
            return 201, [self.add(stream, *row) for row in rows]
        if method == "GET":
            if number not in self.units:
                return 404, "Not found"
            if path.endswith("/Observations"):
                return 200, self._page(number, query)
            return 200, {"unitOfMeasurement": {"name": "", "symbol": self.units[number]}}
        if not allowed:
            return 401, "Invalid API key"
        if method == "POST":
            stream, row = body["Datastream"]["@iot.id"], (_ms(body["phenomenonTime"]), body["result"])
            return (409, "Duplicate") if self._repeats(stream, [row]) else (201, self.add(stream, *row))
        if not self.plain:
            return 403, "Permission denied"
        old = self.observations.pop(number)
        if method == "PATCH":
            self.observations[number] = *old[:2], body["result"]
        return 200, None

    def _repeats(self, stream, rows):
        return not self.plain and not dict(self.holds(stream)).keys().isdisjoint(dict(rows))

    def _page(self, stream, query):
        start_ms, stop_ms = map(
            _ms, re.fullmatch(r"phenomenonTime ge (\S+) and phenomenonTime lt (\S+)", *query["$filter"]).groups()
        )
        found = [
            {"@iot.id": number, "phenomenonTime": datetime.fromtimestamp(at / 1000, UTC).isoformat(), "result": value}
            for number, (own, at, value) in self.observations.items()
            if own == stream and start_ms <= at < stop_ms
        ]
        page = found[: int(query["$top"][0])]
        return {"@iot.count": len(page), "value": page}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
