"""The page's routes, and the duty that serves them. docs/office-page.md lists them."""

from collections.abc import Callable
from functools import partial

from bottle import Bottle

from station_agent.config.web import Web
from station_agent.errors import InputError
from station_agent.terminal.app import note
from station_agent.web.api import health_answer
from station_agent.web.app import add_route, as_json, guarded_app
from station_agent.web.server import Page, listen
from station_deploy.office.duty import Duty, Work
from station_deploy.office.page.overview import overview
from station_deploy.office.page.reports import add_reports
from station_deploy.office.page.review import add_review
from station_deploy.office.page.series import add_series_download
from station_deploy.office.page.site import Site
from station_deploy.office.page.stations import ASSETS, add_station_pages
from station_deploy.office.settings import FILE_NAME

# More threads than a station has: a report and a download may each hold one for long. A body holds an edit.
_LIMITS = {"threads": 6, "max_request_body_size": 16_384}


def _add_overview(app: Bottle, site: Site) -> None:
    def healthz() -> str:
        """One word on the service itself. It needs no password, so it gives no reasons."""
        word = "failing" if not site.network.broker_connected else "attention" if site.network.problems() else "ok"
        return health_answer(word)

    add_route(app, "/", partial(ASSETS.send, "overview.html"))
    add_route(app, "/compare", partial(ASSETS.send, "compare.html"))
    add_route(app, "/static/<name:path>", ASSETS.send)
    add_route(app, "/api/overview", as_json(partial(overview, site)))
    add_route(app, "/api/stations", as_json(lambda: [view.entry() for view in site.network.stations()]))
    add_route(app, "/healthz", healthz)


# Each adds its routes.
PARTS: list[Callable[[Bottle, Site], None]] = [
    _add_overview,
    add_station_pages,
    add_series_download,
    add_reports,
    add_review,
]


def make_app(site: Site, password: str | None) -> Bottle:
    app = guarded_app(password, site.settings.language)
    for part in PARTS:
        part(app, site)
    return app


def start(duty: Duty) -> Work:
    """The page answers from now on, so that it can say that the broker has not been reached yet."""
    web, site = _web(duty), Site(duty)
    page = Page(make_app(site, web.password()), listen(web, "--listen"), **_LIMITS)
    note(f"The page is at {web.url}")

    def work() -> None:
        site.facts.keep_current(duty)
        page.close()

    return work


def _web(duty: Duty) -> Web:
    try:
        return Web(listen=duty.listen, password_file=duty.settings.web.password_file)
    except ValueError as error:
        advice = str(error).removeprefix("listen: ").replace(":8080", ":8090")
        place = f"`password_file` in [web] of {duty.folder.path / FILE_NAME}"
        raise InputError(f"--listen: {advice.replace('`password_file`', place)}.") from None
