"""A report as the bytes of a file."""

from typing import Literal

from station_agent.languages import Language
from station_deploy.office.folder import Folder
from station_deploy.office.report.months import Month
from station_deploy.office.report.network import Report, gather, stations_of
from station_deploy.office.report.printable import printable
from station_deploy.office.settings import OfficeSettings

Form = Literal["xlsx", "html"]
FORMS: tuple[Form, ...] = ("xlsx", "html")


def render(
    folder: Folder,
    settings: OfficeSettings,
    month: Month,
    station: str | None,
    form: Form,
    language: Language | None = None,
) -> bytes:
    """The report of one station, or with None of the network. Raises InputError for a station that is not there."""
    return as_bytes(gather(folder, settings, month, stations_of(folder, month, station), language), form)


def as_bytes(report: Report, form: Form) -> bytes:
    if form == "html":
        return printable(report)
    from station_deploy.office.report.workbook import workbook

    return workbook(report)
