"""Whether a station's month is working, in review or approved, by whom and when, and what has changed since.

An approval keeps the month's figures in FOLDER/office/approvals/<month>/<id>.json. Reports show those from then on.
"""

import fcntl
import hashlib
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from station_agent.durable import sync_folder, write_durably
from station_agent.errors import InputError, StationError
from station_agent.languages import Text, text_of
from station_agent.times import now_ms, parse_zone
from station_agent.uplink.topics import STATION_ID
from station_deploy.office.folder import Folder
from station_deploy.office.report.compiling import check_indicators, compile_month
from station_deploy.office.report.differences import Change, differences
from station_deploy.office.report.figures import StationMonth
from station_deploy.office.report.months import Month
from station_deploy.office.report.words import NO, YES
from station_deploy.office.settings import OfficeSettings

FORMAT = 1
LONGEST_NAME, LONGEST_NOTE = 100, 500

State = Literal["working", "in_review", "approved"]


class Step(Struct, frozen=True):
    state: State
    by: str
    time_ms: int
    note: str = ""


class Approval(Struct, frozen=True):
    """`figures` stays undecoded until it is wanted, so that a page can list the states of many stations quickly."""

    format: int = FORMAT
    steps: list[Step] = []  # oldest first
    figures: msgspec.Raw = msgspec.Raw(b"null")

    @property
    def state(self) -> State:
        return self.steps[-1].state if self.steps else "working"


class _Versioned(Struct):
    format: int


class Review(Struct, frozen=True):
    """A station's month as a report gives it."""

    station: str
    approval: Approval
    shown: StationMonth | None  # the approved figures if there are any, or else the present ones
    present: StationMonth | None
    changes: list[Change]  # since the approval
    problem: Text | None = None  # why there are no present figures

    @property
    def digest(self) -> str:
        """Of the present figures. `set_state` takes it, so that nobody approves what they have not seen."""
        return hashlib.sha256(msgspec.json.encode(self.present)).hexdigest()[:16]


def stations(folder: Folder, month: Month) -> list[str]:
    """Those whose month has a record."""
    paths = (folder.own / "approvals" / str(month)).glob("*.json")
    return sorted(path.stem for path in paths if STATION_ID.fullmatch(path.stem))


def stamp(folder: Folder, month: Month) -> str:
    """It differs after any step of any station's month, and is cheap."""
    found = [(station, _path(folder, station, month).stat()) for station in stations(folder, month)]
    marks = [(station, status.st_mtime_ns, status.st_size) for station, status in found]
    return hashlib.sha256(msgspec.json.encode(marks)).hexdigest()[:16]


def read(folder: Folder, station: str, month: Month) -> Approval:
    """Raises StationError for a damaged record, which must not pass for a month that nobody approved."""
    path = _path(folder, station, month)
    try:
        content = path.read_bytes()
        if (version := msgspec.json.decode(content, type=_Versioned).format) > FORMAT:
            raise StationError(
                Text(
                    f"{path}: a newer station-deploy wrote this approval (format {version}). Upgrade this one.",
                    f"{path} 由更新版本的 station-deploy 写入（格式 {version}）。请升级。",
                )
            )
        return msgspec.json.decode(content, type=Approval)
    except FileNotFoundError:
        return Approval()
    except (ValueError, OSError) as error:
        raise _damaged(path, error) from None


def review(folder: Folder, settings: OfficeSettings, station: str, month: Month) -> Review:
    """It works the month out again, which takes about a tenth of a second. What cannot be read is its `problem`."""
    approval, approved = Approval(), None
    try:
        approval = read(folder, station, month)
        approved = _figures(folder, station, month, approval)
        check_indicators(folder, settings.report)
        present = compile_month(
            folder.copy(station),
            month,
            settings.report,
            lambda other: _figures(folder, station, other, read(folder, station, other)),
        )
    except (StationError, OSError, OverflowError) as error:  # the last from readings near 1e308
        changes = [Change(Text("the copy can be read", "副本可读"), YES, NO)] if approved else []
        return Review(station, approval if approved else Approval(), approved, None, changes, text_of(error))
    return Review(station, approval, approved or present, present, differences(approved, present) if approved else [])


def set_state(
    folder: Folder,
    settings: OfficeSettings,
    station: str,
    month: Month,
    state: State,
    by: str,
    note: str = "",
    seen: str | None = None,
    *,
    even_if_behind: bool = False,
) -> Review:
    """Approving keeps the present figures, and any other state lets the approved ones go. Returns the new review."""
    step = Step(state, " ".join(by.split()), now_ms(), note.strip())
    check_words(step.by, step.note)
    folder.copy(station)
    path = _path(folder, station, month)
    path.parent.mkdir(parents=True, exist_ok=True)
    with (path.parent.parent / ".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # the page and the command may both be at it
        before = review(folder, settings, station, month)
        if before.present is None:
            raise StationError(before.problem)
        if state == "approved":
            _check_ready(before.present, month, even_if_behind)
            if seen is not None and seen != before.digest:
                raise InputError(
                    Text(
                        "The month's figures have changed since you looked at them. Look again, then approve.",
                        "本月数据在您查看之后有变动。请重新查看后再审核。",
                    )
                )
        figures = msgspec.Raw(msgspec.json.encode(before.present if state == "approved" else None))
        approval = Approval(FORMAT, [*before.approval.steps, step], figures)
        write_durably(path, msgspec.json.encode(approval))
        for made in path.parents[1:4]:
            sync_folder(made)
    return Review(station, approval, before.present, before.present, [])


def check_words(by: str, note: str) -> None:
    if not 0 < len(by.strip()) <= LONGEST_NAME or len(note) > LONGEST_NOTE:
        raise InputError(
            Text(
                f"Give your name in 1 to {LONGEST_NAME} characters, and a note in up to {LONGEST_NOTE}.",
                f"姓名须为 1 至 {LONGEST_NAME} 个字符，备注至多 {LONGEST_NOTE} 个字符。",
            )
        )


def _check_ready(figures: StationMonth, month: Month, even_if_behind: bool) -> None:
    if now_ms() < month.bounds(parse_zone(figures.timezone))[1]:
        raise InputError(Text(f"{month} is not over yet, so it cannot be approved.", f"{month} 尚未结束，不能审核。"))
    if figures.behind and not even_if_behind:
        raise InputError(
            Text(
                f"The copy of {figures.station} does not reach the end of {month}. Pull it first, or approve it as it "
                "is with `station-deploy approve --even-if-behind`.",
                f"{figures.station} 的副本未覆盖到 {month} 月末。请先拉取，或用 "
                "`station-deploy approve --even-if-behind` 按现状审核。",
            )
        )


def _path(folder: Folder, station: str, month: Month) -> Path:
    if not STATION_ID.fullmatch(station):
        raise InputError(Text(f"'{station}' is not a station's id.", f"“{station}”不是站点编号。"))
    return folder.own / "approvals" / str(month) / f"{station}.json"


def _figures(folder: Folder, station: str, month: Month, approval: Approval) -> StationMonth | None:
    if approval.state != "approved":
        return None
    try:
        return msgspec.json.decode(approval.figures, type=StationMonth)
    except ValueError as error:
        raise _damaged(_path(folder, station, month), error) from None


def _damaged(path: Path, error: Exception) -> StationError:
    return StationError(
        Text(
            f"{path}: this approval cannot be read ({error}). Restore the file, or delete it and approve again.",
            f"无法读取审核记录 {path}（{error}）。请恢复该文件，或删除后重新审核。",
        )
    )
