"""The monthly report from the page: made now, or as the service wrote it."""

import threading
from typing import get_args

from bottle import Bottle, response

from station_agent.errors import InputError
from station_agent.languages import Language, Text, text_of
from station_agent.web import parameters
from station_agent.web.app import add_route, as_json
from station_agent.web.download import attach
from station_agent.web.refusals import Refusal, Refused
from station_deploy.office.page.site import Site
from station_deploy.office.report.months import Month
from station_deploy.office.report.output import FORMS, render
from station_deploy.office.report.schedule import written

_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
# The printable report holds its own styles. It runs no script, and the sandbox keeps it apart from the page's login.
_PRINTABLE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "sandbox allow-modals"
)
_BUSY = Text("Another report is being made. Try again when it is done.", "另一份报告正在生成，请等它完成后再试。")


def add_reports(app: Bottle, site: Site) -> None:
    # One is made at a time. One more may wait, as when Excel and HTML are pressed one after the other.
    making, waiting = threading.Lock(), threading.Semaphore(2)

    def make() -> bytes:
        parameters.allow("month", "format", "station", "language")
        form = next(each for each in FORMS if each == (parameters.choice("format", FORMS) or "html"))
        asked = parameters.choice("language", get_args(Language))
        language = next((each for each in get_args(Language) if each == asked), None)
        if station := parameters.text("station") or None:
            site.require_copy(station)
        if not waiting.acquire(blocking=False):  # or reports could take every thread
            raise Refused(429, _BUSY, {"Retry-After": "10"})
        try:
            month = Month.parse(parameters.text("month"))
            with making:
                content = render(site.folder, site.settings, month, station, form, language)
        except InputError as error:
            raise Refused(400, text_of(error)) from None
        finally:
            waiting.release()
        return _sent(content, f"{station or 'network'}_{month}.{form}")

    def send_written(name: str) -> bytes:
        for path in written(site.folder):
            if path.name == name:
                return _sent(path.read_bytes(), name)
        raise Refusal("not_found")

    add_route(app, "/api/report", make)
    add_route(app, "/api/reports", as_json(lambda: [path.name for path in written(site.folder)]))
    add_route(app, "/reports/<name>", send_written)


def _sent(content: bytes, name: str) -> bytes:
    if name.endswith(".html"):
        response.content_type = "text/html; charset=utf-8"
        response.set_header("Content-Security-Policy", _PRINTABLE_POLICY)
    else:
        attach(name, _WORKBOOK)
    return content
