"""A month's approval as the page shows and changes it."""

from functools import lru_cache

from msgspec import Struct

from station_agent.errors import InputError, StationError
from station_agent.languages import Text, text_of
from station_agent.times import iso, now_ms, parse_zone
from station_agent.web.refusals import Refused
from station_deploy.office import approvals
from station_deploy.office.folder import Folder
from station_deploy.office.page.site import Both, Site, both
from station_deploy.office.report.months import Month
from station_deploy.office.report.words import Cell

_MOST_CHANGES = 200
_REVIEWS_KEPT = 512


class NewState(Struct, forbid_unknown_fields=True):
    station: str
    month: str
    state: approvals.State
    seen: str  # the digest of the figures that were shown
    note: str = ""
    even_if_behind: bool = False


class _Step(Struct):
    state: approvals.State
    by: str
    time: str
    note: str


class _Figures(Struct):
    label: str
    unit: str
    valid: int
    low: float | None
    mean: float | None
    high: float | None


class _Month(Struct, kw_only=True):
    state: approvals.State
    steps: list[_Step]
    digest: str
    is_over: bool
    behind: bool
    figures: list[_Figures]  # as they are now
    change_count: int  # since the approval
    changes: list[tuple[Both, Both, Both]]  # what, as approved, and now
    problem: Both | None


class Months:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._kept = lru_cache(_REVIEWS_KEPT)(self._review)

    def states(self, month: str) -> dict[str, approvals.State]:
        """Of the stations whose month has a record. One that is damaged counts as approved, and `one` says why."""
        folder, wanted = self._site.folder, _month(month)
        return {station: _state(folder, station, wanted) for station in approvals.stations(folder, wanted)}

    def one(self, month: str, station: str) -> _Month:
        self._site.require_copy(station)
        folder, wanted = self._site.folder, _month(month)
        try:
            copy = folder.copy(station)
            is_over = now_ms() >= wanted.bounds(copy.config.zone)[1]
            approval = approvals.read(folder, station, wanted)
            found = self._kept(station, wanted, (copy.stamp, is_over, tuple(approval.steps)))
        except StationError as error:
            raise Refused(503, text_of(error)) from None
        if found.problem and approval.state == "approved" != found.state:  # its figures are damaged
            raise Refused(503, Text(found.problem.en, found.problem.zh))
        return found

    def _review(self, station: str, month: Month, _version: object) -> _Month:
        review = approvals.review(self._site.folder, self._site.settings, station, month)
        present, zone = review.present, parse_zone(review.shown.timezone if review.shown else "UTC")
        return _Month(
            state=review.approval.state,
            steps=[_Step(step.state, step.by, iso(step.time_ms, zone), step.note) for step in review.approval.steps],
            digest=review.digest,
            is_over=now_ms() >= month.bounds(zone)[1],
            behind=bool(present and present.behind),
            figures=[
                _Figures(each.label, each.unit, each.valid, each.low, each.mean, each.high)
                for each in (present.channels if present else ())
            ],
            change_count=len(review.changes),
            changes=[(both(what), _cell(was), _cell(now)) for what, was, now in review.changes[:_MOST_CHANGES]],
            problem=both(review.problem) if review.problem else None,
        )

    def set_state(self, asked: NewState, by: str) -> None:
        site, month = self._site, _month(asked.month)
        site.require_copy(asked.station)
        if not asked.note.strip() and approvals.read(site.folder, asked.station, month).state == "approved":
            raise InputError(
                Text("Say why the approval changes, for the record.", "请填写更改审核结果的原因，以备查证。")
            )
        approvals.set_state(
            *(site.folder, site.settings, asked.station, month, asked.state, by, asked.note, asked.seen),
            even_if_behind=asked.even_if_behind,
        )


def approved_months(folder: Folder, station: str) -> list[str]:
    """Newest first."""
    months = (path.parent.name for path in folder.own.glob(f"approvals/[12][0-9][0-9][0-9]-[01][0-9]/{station}.json"))
    return sorted((each for each in months if _state(folder, station, Month.parse(each)) == "approved"), reverse=True)


def _state(folder: Folder, station: str, month: Month) -> approvals.State:
    try:
        return approvals.read(folder, station, month).state
    except StationError:
        return "approved"


def _month(text: str) -> Month:
    try:
        return Month.parse(text)
    except InputError as error:
        raise Refused(400, text_of(error)) from None


def _cell(cell: Cell) -> Both:
    if isinstance(cell, str):
        return both(cell)
    return both("–" if cell is None else f"{cell:.7g}" if isinstance(cell, float) else str(cell))
