"""What /api/overview answers: a row for each station, and the state of the service. It opens no database."""

from collections import Counter
from datetime import UTC, timedelta, tzinfo
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from station_agent import __version__
from station_agent.config.schema import Config, StationTable
from station_agent.languages import Language, Text, clause
from station_agent.remote.pull.description import bare_config
from station_agent.times import SECOND_MS, from_ms, iso, now_ms
from station_agent.uplink.status import OpenAlert
from station_deploy.health import assess, instant_ms
from station_deploy.office.network import StationView
from station_deploy.office.page.facts import Facts
from station_deploy.office.page.feed_states import FeedState, feed_states
from station_deploy.office.page.present import Present, present_of
from station_deploy.office.page.site import Both, Site, both
from station_deploy.office.page.water import ForecastCell, GradeCell, LevelCell, forecast_cells, grade_cells, level_cell
from station_deploy.office.settings import StationSettings

Needs = Literal["visit", "look", "unknown", "ok"]

_NOT_READ = bare_config(StationTable(id="unknown", data_dir=Path()), {})


class Row(Struct, kw_only=True):
    id: str
    name: str | None
    place: tuple[float, float] | None  # latitude and longitude
    needs: Needs  # "ok" says that the water is being watched and is fine, and that the copy is current
    reasons: list[Both]
    heard: bool
    doubts: list[Both]  # what its page and its lines on a chart must say
    lacks: list[Both]
    data_age_s: int | None
    has_copy: bool
    unread: bool  # just after a start: its copy has not been read yet
    copy_is_current: bool
    copy_age_s: int | None
    alerts: list[OpenAlert]
    level: LevelCell | None
    grades: list[GradeCell]
    forecasts: list[ForecastCell]


class Overview(Struct, kw_only=True):
    time: str
    timezone: str | None  # None: a fixed offset
    utc_offset_s: int
    language: Language
    version: str
    broker: Literal["connected", "reading", "lost"]
    broker_problem: Both | None
    problems: list[Both]  # of the service itself, other than the broker
    feeds: list[FeedState]
    stations: list[Row]


def overview(site: Site) -> Overview:
    network, now, zone = site.network, now_ms(), office_zone(site)
    problems = dict(network.problems())
    away = problems.pop("broker", None)
    return Overview(
        time=iso(now // SECOND_MS * SECOND_MS, zone),
        timezone=zone.key if isinstance(zone, ZoneInfo) else None,
        utc_offset_s=(from_ms(now, zone).utcoffset() or timedelta()) // timedelta(seconds=1),
        language=site.settings.language,
        version=__version__,
        broker="lost" if away else "connected" if network.has_surveyed else "reading",
        broker_problem=both(away) if away else None,
        problems=[both(text) for text in problems.values()],
        feeds=feed_states(site),
        stations=[_row(site, site.view(station), now) for station in sorted({*network.ids(), *site.facts.copied})],
    )


def office_zone(site: Site) -> tzinfo:
    """The zone that most stations are in."""
    known = map(site.facts.known, sorted(site.facts.copied))
    zones = Counter(facts.copy.config.zone for facts in known if isinstance(facts, Facts))
    return zones.most_common(1)[0][0] if zones else UTC


def _row(site: Site, view: StationView, now: int) -> Row:
    known, has_copy = site.facts.known(view.id), view.id in site.facts.copied
    facts = known if isinstance(known, Facts) else None
    config = facts.copy.config if facts else _NOT_READ
    present = present_of(site.network, view, config, facts, now)
    unread = has_copy and known is None
    copy_trouble = known if isinstance(known, Text) else present.behind
    grades, forecasts = grade_cells(config, present, view), forecast_cells(config, present, facts)
    needs, reasons = _needs(site, view, present, [] if unread else [copy_trouble, *_about_water(present, grades)])
    given = site.settings.stations.get(view.id, StationSettings())
    return Row(
        id=view.id,
        name=config.station.name or view.report.name or given.name,
        place=_place(config, given),
        needs="unknown" if unread and needs == "ok" else needs,
        reasons=[both(reason) for reason in reasons],
        heard=not present.unheard,
        doubts=[both(doubt) for doubt in present.doubts],
        lacks=[both(lack) for lack in facts.copy.lacks] if facts else [],
        data_age_s=present.standing.status.data_age_s,
        has_copy=has_copy,
        unread=unread,
        copy_is_current=has_copy and not copy_trouble,
        copy_age_s=None if present.current_to_ms is None else max(0, now - present.current_to_ms) // SECOND_MS,
        alerts=present.standing.status.open_alerts,
        level=level_cell(config, present, facts, now),
        grades=grades,
        forecasts=forecasts,
    )


def _needs(site: Site, view: StationView, present: Present, further: list[Text | None]) -> tuple[Needs, list[str]]:
    """What `status` says, made no better by anything that only the office knows."""
    network = site.network
    if not (network.broker_connected and network.has_surveyed):
        if not view.status:
            return "unknown", []
        # As it stood when it was sent. The silence since then is the office's own.
        needs, reasons = assess(view.report, instant_ms(view.report.time) or now_ms())
        return "unknown" if needs == "ok" else needs, reasons
    if view.needs == "visit":
        return "visit", view.reasons
    # Each is compared without its case and full stop, since the view may have given it already.
    told = " ".join(view.reasons).lower()
    more = [clause(each) for each in (present.unheard, present.garbled, *further) if each]
    reasons = [*view.reasons, *(each for each in more if each.lower() not in told)]
    if not reasons and present.standing.needs_attention:
        reasons = [Text("see its page", "详见站点页")]
    return "look" if reasons else "ok", reasons


def _about_water(present: Present, grades: list[GradeCell]) -> list[Text]:
    """Why the station's own page is not green, where no alert or problem says so."""
    standing = present.standing
    reasons = [] if standing.status.data_age_s is not None else [Text("no reading yet", "暂无读数")]
    for grade in grades:
        if grade.meets is False:
            reasons.append(Text(f"does not meet class {grade.acceptable}", f"未达到 {grade.acceptable} 类"))
        elif not grade.meets and grade.doubt != "unjudged":
            reasons.append(Text("its class is not certain", "水质类别无法确定"))
    if standing.withdrawn or any(forecast.stale for forecast in standing.forecasts.values()):
        reasons.append(Text("no current forecast", "没有当前预报"))
    if standing.blind:
        names = ", ".join(standing.blind)
        reasons.append(Text(f"rules that cannot see: {names}", f"无法判断的规则：{names}"))
    return list(dict.fromkeys(reasons))


def _place(config: Config, given: StationSettings) -> tuple[float, float] | None:
    places = [(each.latitude, each.longitude) for each in (config.station, given)]
    return next(((north, east) for north, east in places if north is not None and east is not None), None)
