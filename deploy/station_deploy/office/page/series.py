"""The readings behind the chart of several stations, as one CSV file."""

from collections.abc import Iterator
from datetime import tzinfo

from bottle import Bottle
from msgspec import Struct

from station_agent.languages import Text
from station_agent.store import export, queries
from station_agent.store.changes import Span
from station_agent.store.queries import StoredChannel
from station_agent.web import parameters
from station_agent.web.app import add_route, as_json
from station_agent.web.download import attach, busy, charted_span, has_readings, period_name, slices
from station_agent.web.reader import Reader
from station_agent.web.refusals import Refusal, Refused
from station_deploy.office.folder import Copy
from station_deploy.office.page.overview import office_zone
from station_deploy.office.page.site import Site

_MOST_SERIES = 20
_HOW_MANY = Text(
    f"Give from 1 to {_MOST_SERIES} `series`, each written STATION/CHANNEL.",
    f"请给出 1 到 {_MOST_SERIES} 个 `series`，格式为 站点/通道。",
)


class _Wanted(Struct):
    spans: list[tuple[Copy, Span]]  # one for each series
    zone: tzinfo
    name: str


def add_series_download(app: Bottle, site: Site) -> None:
    def check() -> dict[str, str]:
        """Refuse as the download would, and also if it would be empty."""
        wanted = _asked_for(site)
        for copy, span in wanted.spans:
            with copy.snapshot() as db:
                if has_readings(db, span):
                    break
        else:
            raise Refusal("nothing_to_download")
        if site.downloading.locked():
            raise busy()
        return {"name": wanted.name}

    def csv() -> Iterator[bytes]:
        wanted = _asked_for(site)
        if not site.downloading.acquire(blocking=False):
            raise busy()
        try:
            attach(wanted.name, "text/csv; charset=utf-8")
            yield f"\ufeffstation,{','.join(export.HEADINGS)}\n".encode()
            for copy, span in wanted.spans:
                for lines in slices(Reader(copy.path), span, wanted.zone):
                    yield "".join(f"{copy.id},{line}\n" for line in lines.split("\n")[:-1]).encode()
        finally:
            site.downloading.release()

    add_route(app, "/api/download", as_json(check))
    add_route(app, "/api/readings.csv", csv)


def _asked_for(site: Site) -> _Wanted:
    parameters.allow("series", "from", "until", "last")
    names = parameters.texts("series")
    if not (0 < len(names) <= _MOST_SERIES and all("/" in name for name in names)):
        raise Refused(400, _HOW_MANY)
    series: list[tuple[Copy, StoredChannel]] = []
    oldest = []
    for station, _, name in (each.partition("/") for each in names):
        site.require_copy(station)
        with (copy := site.folder.copy(station)).snapshot() as db:
            series.append((copy, parameters.stored_channel(db, name)))
            oldest.append(queries.oldest_ms(db))
    zone = office_zone(site)
    period = parameters.period(zone, lambda: min((each for each in oldest if each is not None), default=None))
    spans = []
    for copy, channel in series:
        with copy.snapshot() as db:
            spans.append((copy, charted_span(db, channel, period, copy.config.zone)))
    return _Wanted(spans, zone, f"stations_{period_name(period, zone)}.csv")
