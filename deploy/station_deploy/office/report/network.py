"""A report's content: the month of one station or of many."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from msgspec import Struct

from station_agent import __version__
from station_agent.errors import InputError
from station_agent.languages import Language, Text, joined
from station_agent.times import from_ms, now_ms
from station_deploy.office import approvals
from station_deploy.office.approvals import Review
from station_deploy.office.folder import Folder
from station_deploy.office.report import words
from station_deploy.office.report.months import Month
from station_deploy.office.report.remarks import NOT_OFFICIAL
from station_deploy.office.report.rules_used import rules_used
from station_deploy.office.settings import OfficeSettings


class Report(Struct, frozen=True):
    month: Month
    reviews: list[Review]
    language: Language
    organisation: str

    @property
    def title(self) -> Text:
        of = f": {self.reviews[0].station}" if len(self.reviews) == 1 else ""
        year, number = self.month
        return Text(f"Monthly report {self.month}{of}", f"{year} 年 {number} 月监测月报{of.replace(': ', '：')}")

    @property
    def imprint(self) -> Text:
        when = f"{from_ms(now_ms()):%Y-%m-%d %H:%M} UTC"
        made = Text(
            f"Made on {when} by station-agent {__version__}.", f"由 station-agent {__version__} 于 {when} 生成。"
        )
        whose = [words.plain(f"{self.organisation} · ")] if self.organisation else []
        return joined([*whose, made, words.SPACE, NOT_OFFICIAL], Text("", ""))

    @property
    def rules(self) -> Iterator[Text]:
        for rule, stations in rules_used([review.shown for review in self.reviews if review.shown]):
            names = words.listed(stations)
            yield Text(f"{rule} (For {names}.)", f"{rule.zh}（适用于 {names.zh}）") if stations else rule


def stations_of(folder: Folder, month: Month, station: str | None = None) -> list[str]:
    """Those with a copy, and those whose approved month has outlived their copy."""
    known = sorted({*folder.stations(), *approvals.stations(folder, month)})
    if station is not None and station not in known:
        folder.copy(station)  # raises, with the nearest name
    if not known:
        raise InputError(
            Text(
                f"{folder.path} holds no station's database. Name the folder that has the <id>.db files.",
                f"{folder.path} 中没有站点数据库。请指定存放 <id>.db 文件的目录。",
            )
        )
    return known if station is None else [station]


def gather(
    folder: Folder,
    settings: OfficeSettings,
    month: Month,
    stations: Iterable[str],
    language: Language | None = None,
    processes: int = 1,
) -> Report:
    """A station that cannot be read is in it too, with the reason.

    `processes` beyond one are forked, so they are not for a program that has threads.
    """
    review = partial(approvals.review, folder, settings, month=month)
    if processes > 1:
        with ProcessPoolExecutor(processes) as pool:
            reviews = list(pool.map(review, stations))
    else:
        reviews = list(map(review, stations))
    return Report(month, reviews, language or settings.language, settings.report.organisation)
