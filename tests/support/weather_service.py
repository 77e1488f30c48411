"""A local server that answers as Open-Meteo does, with weather that can be worked out from the time."""

import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

DAY_S = 86400


class WeatherService:
    """Each hour has `rain_mm`, and 1 mm more for each day of a past forecast's lead. The last six hours are null."""

    def __init__(self):
        self.rain_mm, self.requests, self.reply = 0.5, [], None
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                query = dict(parse_qsl(urlsplit(self.path).query))
                service.requests.append(query | {"key": self.headers["X-Api-Key"]})
                status, body = service.reply or (200, json.dumps({"hourly": service.hourly(query)}))
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1/forecast"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def hourly(self, query):
        assert query["timeformat"] == "unixtime" and "timezone" not in query
        if "start_date" in query:
            first, last = (
                int(datetime.fromisoformat(query[key]).replace(tzinfo=UTC).timestamp())
                for key in ("start_date", "end_date")
            )
        else:
            today = time.time_ns() // 10**9 // DAY_S * DAY_S
            first, last = today - int(query["past_days"]) * DAY_S, today + (int(query["forecast_days"]) - 1) * DAY_S
        times = list(range(first, last + DAY_S, 3600))
        hourly = {"time": times}
        for asked in query["hourly"].split(","):
            variable, _, lead = asked.partition("_previous_day")
            value = {"precipitation": self.rain_mm + int(lead or 0), "temperature_2m": 10.0}.get(variable, 0.1)
            hourly[asked] = [value] * (len(times) - 6) + [None] * 6
        return hourly
