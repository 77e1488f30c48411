"""The service's duty that writes each month's reports into FOLDER/reports/.

The report of a station that is behind, and then the network's, is named `provisional`. The final one replaces it when
the station has caught up, or when [report] `wait` has passed. After that only a step of approval renews the month.
"""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from station_agent.durable import write_durably
from station_agent.errors import StationError
from station_agent.languages import Text, zh
from station_agent.store import queries
from station_agent.times import HOUR_MS, MINUTE_MS, SECOND_MS, from_ms, monotonic_ms, now_ms
from station_deploy.office import approvals
from station_deploy.office.duty import Duty, Work
from station_deploy.office.folder import Folder
from station_deploy.office.network import StationView
from station_deploy.office.report.compiling import reach_ms
from station_deploy.office.report.filing import Filed, file_reports
from station_deploy.office.report.months import Month
from station_deploy.office.settings import OfficeSettings

log = logging.getLogger(__name__)

_SETTLING_MS = HOUR_MS  # after a month's end, for its last readings to arrive
_SURVEY_MS = 20 * SECOND_MS  # for the broker to say which stations there are
_FIRST_PULLS_MS = 15 * MINUTE_MS  # after a start every copy is behind, and most are not for long
_LOOK_EVERY_S, _EARLY_LOOK_S = 60, 3
_FURTHEST_EAST_MS, _FURTHEST_WEST_MS = 14 * HOUR_MS, 12 * HOUR_MS  # of any zone from UTC
RETRY_S = 300
_MOST_MONTHS = 36  # that are caught up


class _Open(Struct):
    """A month whose reports are provisional."""

    since_ms: int
    written_ms: int
    behind: list[str]


class _Progress(Struct):
    format: Literal[1] = 1
    first: str = ""  # the month before the service first ran
    final: list[str] = []
    open: dict[str, _Open] = {}
    filed: dict[str, Filed] = {}  # by month, open or final


def written(folder: Folder) -> list[Path]:
    """The network's reports, the newest month first. Each station's are in the folder named after the month."""
    return sorted((folder.path / "reports").glob("[0-9]*.[xh]*"), reverse=True)


def start(duty: Duty) -> Work | None:
    def stopping() -> bool:
        duty.pulse.beat()
        return duty.stop.is_set()

    def work() -> None:
        network, started_ms, started_at_ms = duty.network, monotonic_ms(), now_ms()
        while not (duty.pause(0.2) or network.has_surveyed or monotonic_ms() - started_ms > _SURVEY_MS):
            pass
        while not duty.stop.is_set():
            is_early = monotonic_ms() - started_ms < _FIRST_PULLS_MS
            patient = is_early and any(_awaits_pull(view, started_at_ms) for view in network.stations())
            pause_s = _EARLY_LOOK_S if patient else _LOOK_EVERY_S
            try:
                write_due(duty.folder, duty.settings, network.ids(), patient=patient, stopping=stopping)
                duty.problem("writing", None)
            except (OSError, StationError) as error:
                said = Text(f"The monthly report cannot be written: {error}", f"无法写入月报：{zh(error)}")
                duty.problem("writing", said)
                pause_s = RETRY_S
            duty.pause(pause_s)

    return work if duty.settings.report.monthly else None


def _awaits_pull(view: StationView, since_ms: int) -> bool:
    return bool(view.report.online) and not view.copy.problem and (view.copy.current_to_ms or 0) < since_ms


def write_due(
    folder: Folder,
    settings: OfficeSettings,
    heard: Iterable[str] = (),
    *,
    patient: bool = False,
    stopping: Callable[[], bool] = lambda: False,
) -> None:
    """`heard` are stations that may have no copy yet. While `patient`, a month waits for every station."""
    path = folder.own / "reports.json"
    try:
        progress = msgspec.json.decode(path.read_bytes(), type=_Progress) if path.exists() else _Progress()
        first = Month.parse(progress.first) if progress.first else None
    except (ValueError, StationError) as error:
        raise StationError(
            Text(f"{path} is damaged ({error}). Delete it.", f"{path} 已损坏（{error}）。请删除该文件。")
        ) from None

    def save() -> None:
        folder.own.mkdir(exist_ok=True)
        write_durably(path, msgspec.json.encode(progress))

    this_month = Month.of(from_ms(now_ms()).date())
    if first is None or first >= this_month:  # the second: the clock was wrong
        progress.first = str(first := this_month.plus(-1))
        save()
    stations = sorted({*folder.stations(), *heard})
    # This month too: east of Greenwich it ends before UTC's does.
    for month in (this_month.plus(-back) for back in range(_MOST_MONTHS, -1, -1)):
        if stopping():
            return
        if (
            month >= first
            and str(month) not in progress.final
            and stations
            and _write_month(folder, settings, month, stations, progress, patient, stopping)
        ):
            save()
        filed = progress.filed.get(str(month))
        if filed and filed.approvals != approvals.stamp(folder, month):
            behind = progress.open[str(month)].behind if str(month) in progress.open else []
            try:
                if file_reports(folder, settings, month, (), behind, filed, stopping):
                    log.info("Wrote the reports of %s again, because its approval has changed.", month)
            finally:
                save()  # or the files written so far would pass for edited ones


def _write_month(
    folder: Folder,
    settings: OfficeSettings,
    month: Month,
    stations: list[str],
    progress: _Progress,
    patient: bool,
    stopping: Callable[[], bool],
) -> bool:
    """Returns whether `progress` has changed."""
    now, before = now_ms(), progress.open.get(str(month))
    if month.plus(1).first_day > from_ms(now + _FURTHEST_EAST_MS).date():
        return False
    states = {station: _state(folder, station, month) for station in stations}
    behind = [station for station, state in states.items() if state in ("behind", "unread")]
    if "running" in states.values() or (behind and patient):
        return False
    if set(states.values()) == {"unread"} and month >= Month.of(from_ms(now - _FURTHEST_WEST_MS).date()):
        return False
    final = not behind or now - (before.since_ms if before else now) >= settings.report.wait.ms
    if before and not final and (behind == before.behind or now - before.written_ms < HOUR_MS):
        return False
    if set(states.values()) != {"later"}:
        filed = progress.filed.get(str(month), Filed())
        if not file_reports(folder, settings, month, stations, [] if final else behind, filed, stopping):
            return False
        progress.filed[str(month)] = filed
        log.info("Wrote the %s reports of %s.", "final" if final else "provisional", month)
    if final:
        progress.final.append(str(month))
        progress.open.pop(str(month), None)
    else:
        progress.open[str(month)] = _Open(before.since_ms if before else now, now, behind)
    return True


def _state(folder: Folder, station: str, month: Month) -> Literal["running", "unread", "behind", "later", "ready"]:
    """`running`: the month is not over there. `later`: the station's record begins after it."""
    try:
        copy = folder.copy(station)
        stop_ms = month.bounds(copy.config.zone)[1]
        if now_ms() < stop_ms + _SETTLING_MS:
            return "running"
        with copy.snapshot() as db:
            if (reach_ms(db, copy, month) or 0) < stop_ms:
                return "behind"
            return "later" if queries.newest_ms(db, stop_ms - 1) is None else "ready"
    except StationError:
        return "unread"
