"""station-deploy report and approve"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from station_agent.durable import write_durably
from station_agent.errors import InputError, StationError, suggestion
from station_agent.terminal.app import note
from station_agent.terminal.tables import print_table, printable

if TYPE_CHECKING:
    from station_deploy.office.approvals import Review
    from station_deploy.office.folder import Folder

_STATIONS_A_PROCESS, _MOST_PROCESSES = 5, 3  # each takes some 50 MB

FolderArgument = Annotated[
    Path, Argument(metavar="FOLDER", help="Holds <id>.db for each station, as from serve or pull.")
]
MonthOption = Annotated[str, Option(metavar="YYYY-MM", help="By each station's own clock.")]


def report(
    folder: FolderArgument,
    month: MonthOption,
    out: Annotated[Path, Option(metavar="FILE", help="A workbook (.xlsx), or a page to print (.html).")],
    station: Annotated[str | None, Option(metavar="ID", help="Only this station. Default: all.")] = None,
    language: Annotated[Literal["en", "zh"] | None, Option(help="Default: that of office.toml, or en.")] = None,
) -> None:
    """Write the monthly report of a station or of the network. It needs no broker and no key.

    \b
    Example:
      station-deploy report office --month 2026-05 --out may.xlsx
    """
    from station_deploy.office.report import remarks
    from station_deploy.office.report.months import Month
    from station_deploy.office.report.network import gather, stations_of
    from station_deploy.office.report.output import FORMS, as_bytes

    period, form = Month.parse(month), next((each for each in FORMS if out.suffix.lower() == f".{each}"), None)
    if form is None:
        raise InputError(f"{out}: a report is written as .xlsx or .html. Give --out one of those endings.")
    if not out.parent.is_dir():
        raise InputError(f"{out}: there is no folder {out.parent}. Make it first.")
    office = _open(folder)
    stations = stations_of(office, period, station)
    processes = min(len(stations) // _STATIONS_A_PROCESS, os.cpu_count() or 1, _MOST_PROCESSES)
    made = gather(office, office.settings, period, stations, language, processes)
    if not any(review.shown for review in made.reviews):
        raise InputError(made.reviews[0].problem)
    write_durably(out, as_bytes(made, form))
    for review in made.reviews:
        if review.shown and review.shown.behind:
            note(f"{review.station}: {remarks.behind(review.shown)}")
        elif review.shown and not any(each.received for each in review.shown.channels):
            note(f"{review.station}: It has no reading in {period}.")
        if review.changes:
            note(f"{review.station}: It has changed since its approval. The report keeps the approved figures.")
    approved = sum(review.approval.state == "approved" for review in made.reviews)
    print(f"{out}: {period}, {len(made.reviews)} station{'s' if len(made.reviews) > 1 else ''}, {approved} approved.")
    _fail_for(made.reviews)


def approve(
    folder: FolderArgument,
    month: MonthOption,
    station: Annotated[list[str] | None, Option(metavar="ID", help="May be repeated.")] = None,
    every_station: Annotated[bool, Option("--all", help="Every station.")] = False,
    by: Annotated[str | None, Option(metavar="NAME", help="Who does it. The report prints the name.")] = None,
    state: Annotated[Literal["approved", "in-review", "working"], Option(help="The new state.")] = "approved",
    remark: Annotated[str, Option("--note", metavar="TEXT", help="Printed with the approval.")] = "",
    even_if_behind: Annotated[bool, Option("--even-if-behind", help="Though a copy ends before the month.")] = False,
    show: Annotated[bool, Option("--list", help="Change nothing: show the states, and what has changed.")] = False,
) -> None:
    """Approve a month. Its report then keeps these figures, and lists any later change.

    \b
    Examples:
      station-deploy approve office --month 2026-05 --station spring-01 --by "Duty hydrologist"
      station-deploy approve office --month 2026-05 --list
    """
    from station_deploy.office import approvals
    from station_deploy.office.report.months import Month
    from station_deploy.office.report.network import stations_of

    period, office = Month.parse(month), _open(folder)
    if (station and every_station) or not (station or every_station or show):
        raise InputError("Say which stations: either --station ID or --all. --list shows their states.")
    stations = [stations_of(office, period, each)[0] for each in dict.fromkeys(station or ())] or stations_of(
        office, period
    )
    if show:
        _list([approvals.review(office, office.settings, each, period) for each in stations])
        return
    if by is None:
        raise InputError("Say who does this, with --by NAME.")
    approvals.check_words(by, remark)
    new: approvals.State = "in_review" if state == "in-review" else state
    failures: list[StationError] = []
    for each in stations:
        try:
            before = approvals.review(office, office.settings, each, period)
            approvals.set_state(office, office.settings, each, period, new, by, remark, even_if_behind=even_if_behind)
        except StationError as error:
            if len(stations) == 1:
                raise
            note(f"{each}: {error}")
            failures.append(error)
        else:
            taken_in = " The report now has the changes since its last approval." if before.changes else ""
            print(f"{each}: {period} is {state.replace('-', ' ')}.{taken_in}")
    if failures:
        raise StationError(f"{len(failures)} of {len(stations)} stations were left as they were.")


def _open(path: Path) -> "Folder":
    from station_deploy.office.folder import Folder

    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Name the folder that holds the stations' <id>.db files.")
    folder = Folder(path)
    stations = folder.stations()
    for other in sorted(path.glob("*.[dD][bB]")):
        if not other.name.startswith(".") and other.name.removesuffix(".db") not in stations:
            note(f"{other} is left out. Name it <id>.db, with ASCII letters, digits, - _ and . only.")
    for name in folder.settings.report.targets.keys() - set(stations):
        note(f"office.toml: [report] `targets` names '{name}', which has no copy. {suggestion(name, stations)}")
    return folder


def _list(reviews: list["Review"]) -> None:
    from station_deploy.office.report import remarks
    from station_deploy.office.report.words import local

    def row(review: "Review") -> list[object]:
        step = review.approval.steps[-1] if review.approval.steps else None
        when = local(review.shown, step.time_ms) if step and review.shown else None
        state = remarks.approval_in_short(review) if review.shown else "cannot be read"
        return [review.station, state, step and step.by, when and f"{when:%Y-%m-%d %H:%M}"]

    print_table(["station", "state", "by", "on"], map(row, reviews))
    for review in reviews:
        for what, approved, now in review.changes:
            was, is_now = (
                "-" if each is None else f"{each:.9g}" if isinstance(each, float) else each for each in (approved, now)
            )
            print(printable(f"{review.station}: {what}: approved {was}, now {is_now}"))
    _fail_for(reviews)


def _fail_for(reviews: list["Review"]) -> None:
    if problems := [f"{review.station}: {review.problem}" for review in reviews if review.problem]:
        raise StationError("\n".join(["Not every station could be read.", *problems]))
