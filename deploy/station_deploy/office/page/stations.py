"""Each station's own page at /stations/ID/, served from its copy by the station's code."""

from pathlib import Path

from bottle import Bottle, HTTPResponse

from station_agent.store import episodes
from station_agent.times import iso, now_ms
from station_agent.web.api import Api, Now
from station_agent.web.app import API_ROUTES, Answer, Handler, add_route
from station_agent.web.assets import FOLDER, Assets
from station_agent.web.reader import Reader
from station_deploy.office.page.present import present_of
from station_deploy.office.page.site import Both, Site, both

ASSETS = Assets(FOLDER, Path(__file__).with_name("static"))


class CopyNow(Now):
    unheard: bool  # the page then vouches for nothing
    has_status: bool
    doubts: list[Both]
    lacks: list[Both]
    current_to: str | None


class CopyApi(Api):
    def __init__(self, site: Site, station: str) -> None:
        site.require_copy(station)
        self._site, self._copy = site, site.folder.copy(station)
        super().__init__(self._copy.config, Reader(self._copy.path), site.downloading)

    def now(self) -> CopyNow:
        site, copy = self._site, self._copy
        facts = site.facts.fresh(copy.id)
        present = present_of(site.network, site.view(copy.id), copy.config, facts, now_ms())
        with self._reader.snapshot() as db:
            last_alert = episodes.last_logged(db)
        return CopyNow(
            present.standing,
            self._station_tag,
            last_alert,
            unheard=bool(present.unheard),
            has_status=present.has_status,
            doubts=[both(doubt) for doubt in present.doubts],
            lacks=[both(lack) for lack in copy.lacks],
            current_to=None if present.current_to_ms is None else iso(present.current_to_ms, copy.config.zone),
        )


def add_station_pages(app: Bottle, site: Site) -> None:
    def asset(station: str, name: str = "index.html") -> bytes:
        site.require_copy(station)
        return ASSETS.send(name)

    def with_slash(station: str) -> Answer:
        """The page's addresses are relative."""
        site.require_copy(station)
        raise HTTPResponse(status=308, Location=f"./{station}/")

    def of_copy(handler: Handler) -> Handler:
        return lambda station: handler(CopyApi(site, station))

    add_route(app, "/stations/<station>", with_slash)
    add_route(app, "/stations/<station>/", asset)
    add_route(app, "/stations/<station>/static/<name:path>", asset)
    for path, handler in API_ROUTES.items():
        add_route(app, f"/stations/<station>{path}", of_copy(handler))
