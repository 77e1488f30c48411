"""A month's files in FOLDER/reports/: the network's report, and each station's."""

import hashlib
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from station_agent.durable import write_durably
from station_deploy.office import approvals
from station_deploy.office.approvals import Review
from station_deploy.office.folder import Folder
from station_deploy.office.report.months import Month
from station_deploy.office.report.network import Report, gather
from station_deploy.office.report.output import FORMS, as_bytes
from station_deploy.office.settings import OfficeSettings


class Filed(Struct):
    """What a month's files were made from."""

    approvals: str = ""  # as `approvals.stamp` gave it
    digests: dict[str, str] = {}  # by station, of what its files say
    written_ns: dict[str, int] = {}  # by station, or "" for the network. A newer file was saved by someone else


def file_reports(
    folder: Folder,
    settings: OfficeSettings,
    month: Month,
    stations: Iterable[str],
    behind: Collection[str],
    filed: Filed,
    stopping: Callable[[], bool],
) -> bool:
    """Write the network's files, and those of the stations that no longer agree with them, and note it in `filed`.

    Returns False if the service stopped first.
    """
    stamp, reports = approvals.stamp(folder, month), folder.path / "reports"

    def keep(report: Report, station: str, provisional: bool) -> None:
        stem = reports / str(month) / station
        stem.parent.mkdir(parents=True, exist_ok=True)
        for form in FORMS:
            content = as_bytes(report, form)
            final, first = (stem.with_name(f"{stem.name}{kind}.{form}") for kind in ("", ".provisional"))
            for path in (final, first) if station in filed.written_ns else ():
                _rescue(path, filed.written_ns[station], reports / "earlier")
            write_durably(path := first if provisional else final, content)
            (final if provisional else first).unlink(missing_ok=True)
        filed.written_ns[station] = path.stat().st_mtime_ns

    everyone = sorted({*stations, *filed.digests, *approvals.stations(folder, month)})
    report = gather(folder, settings, month, takewhile(lambda _: not stopping(), everyone))
    for review in takewhile(lambda _: not stopping(), report.reviews):
        station = review.station
        digest = _digest(review, station in behind)
        if digest == filed.digests.get(station):
            continue
        if review.shown or not (reports / str(month) / f"{station}.html").exists():
            keep(structs.replace(report, reviews=[review]), station, station in behind)
        else:  # its copy has gone, so its files stay, and the network's that have its figures are rescued
            filed.written_ns[""] = 0
        filed.digests[station] = digest
    if stopping():
        return False
    keep(report, "", bool(behind))
    filed.approvals = stamp
    return True


def _digest(review: Review, provisional: bool) -> str:
    return hashlib.sha256(msgspec.json.encode((review.approval.steps, review.digest, provisional))).hexdigest()[:16]


def _rescue(path: Path, written_ns: int, earlier: Path) -> None:
    """Move a file out of the way if someone has saved it since it was written."""
    with suppress(FileNotFoundError):
        if (status := path.stat()).st_mtime_ns > written_ns:
            name = "_".join(path.relative_to(earlier.parent).with_suffix("").parts)
            earlier.mkdir(exist_ok=True)
            path.rename(earlier / f"{name}_{datetime.fromtimestamp(status.st_mtime, UTC):%Y%m%dT%H%M%SZ}{path.suffix}")
