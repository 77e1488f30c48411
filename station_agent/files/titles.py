"""Tables one under another, which only their titles tell apart."""

import re
from bisect import bisect
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.files import headings, preamble
from station_agent.files.text import Row
from station_agent.units import same_unit

Title = tuple[int, list[str]]  # the line where a table's rows begin, and the lines of text above them

_MOST_LINES = 6
_MOMENT_OR_PAGE = re.compile(
    r"\d+(?:[-/.:年月]\d+){2}|\d+:\d\d|page \d+|第 ?\d+ ?页|\(?\bcont(?:inued|'?d|\.)\)?|续表?"
)
_PLACE = re.compile(
    r"(?i:\b(?:well|bore(?:hole)?|piezometer|station|site|gauge|location)(?: (?:no|id|name)\b\.?)?)"
    r"(?: ?[:=] ?(\w.*)|[ #]+([A-Z]{1,2}\b(?!-)|[A-Za-z-]*\d[\w-]*))"
    r"|^((?:MW|BH|GW|OW|PZ|SW|W|P)[- ]?\d+\w?)$|^(\S{1,12}(?:井|站|断面))$"
)
# Such as "Upstream", "Mill Creek" and "上游". What someone did, such as "Sensor Replaced", is no name.
_NAME = re.compile(r"(?!.*(?:ed\b|[换校洗修电停启]))(?:[A-Z][^\W\d]*(?: [A-Z\d][\w-]*){0,3}|[一-鿿]{2,12})")
_PERIOD = re.compile(
    r"(?i)\b(?:(?:in|for|of) )?(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|spring|summer|autumn|fall|winter|(?:19|20)\d\d|q[1-4]"
    r"|(?:day|week|month|quarter|year|part|round|visit|download|table|sheet) \w+|continued)\b"
    r"|第?[\d一二三四五六七八九十]+(?:年度?|月份?|季度|周|次|期)|[上下]半年|[春夏秋冬]季|[丰平枯]水期"
)


def among(rows: Sequence[Row]) -> list[str]:
    """The last few rows that are one or two cells of text, and so may be a title."""
    written = ([text for cell in cells if (text := cell.strip("# \t"))] for _, cells in rows[-_MOST_LINES:])
    lines = [" ".join(cells)[:200] for cells in written if 0 < len(cells) <= 2]
    return [line for line in lines if not preamble.facts(f"{preamble.UNIT}|{preamble.ZONE}", line)]


class Titled(Struct):
    """A table, as far as it has been read."""

    titles: dict[str, str] = {}  # as written, by their text without dates and page numbers
    places: dict[str, str] = {}  # those that name a site, by its name
    names: list[str] = []  # of its measurements
    span: tuple[datetime, datetime] | None = None


class Stack(Struct):
    """Refuses tables whose titles are different names or units, or differ over the same measurement and period."""

    above: Titled | None = None
    last: Titled | None = None
    line: int = 0  # where the last begins

    def follow(
        self, titles: Sequence[Title], lines: Sequence[int], times: Sequence[datetime | None], names: list[str]
    ) -> None:
        """Take in a block of rows, and the titles that stand among them."""
        bounds = [0, *(bisect(lines, line - 1) for line, _ in titles), len(lines)]
        for title, (start, stop) in zip([None, *titles], pairwise(bounds), strict=True):
            if title:
                self._begin(*title)
            self.last = last = self.last or Titled()
            if start < stop:
                timed = list(filter(None, times[start:stop]))
                ends = [moment.replace(tzinfo=None) for moment in (*timed[:1], *timed[-1:], *(last.span or ()))]
                last.names, last.span = names, (min(ends), max(ends)) if ends else None
                self._check(last)

    def _begin(self, line: int, texts: list[str]) -> None:
        titles = {" ".join(_MOMENT_OR_PAGE.sub("", text.lower()).split()): text for text in texts}
        titles.pop("", None)
        places = {str(found[found.lastindex or 0]): text for text in texts if (found := _PLACE.search(text))}
        if self.last and titles.keys() <= self.last.titles.keys() and places.keys() <= self.last.places.keys():
            return
        self.above, self.line = self.last, line
        self.last = Titled(titles, places or (self.last.places if self.last else {}))

    def _check(self, last: Titled) -> None:
        if (above := self.above) is None:
            return
        old, new = _own(above.places, last.places), _own(last.places, above.places)
        if not (old and new) and above.span and last.span and set(above.names) & set(last.names):
            if max(above.span[0], last.span[0]) >= min(above.span[1], last.span[1]) and above.span != last.span:
                old, new = _differing(_own(above.titles, last.titles), _own(last.titles, above.titles))
            else:
                old = _own(above.titles, last.titles) or ("no title" if new else None)
                new = new or _own(last.titles, above.titles)
        if old and new:
            raise InputError(
                f"line {self.line}: the table of '{old}' is followed by one of '{new}'. Save each in a file of its "
                "own, or name the sites in a column headed Site. If they are one series, delete the second title."
            )


def _differing(old: str | None, new: str | None) -> tuple[str | None, str | None]:
    """The titles of two periods, if they are different names or give different units. Else the second is a remark."""
    if not (old and new):
        return None, None
    (old_name, old_unit), (new_name, new_unit) = map(headings.split_unit, (old, new))
    names = [" ".join(_PERIOD.sub("", _MOMENT_OR_PAGE.sub("", name)).split()) for name in (old_name, new_name)]
    are_two_names = names[0].lower() != names[1].lower() and all(map(_NAME.fullmatch, names))
    is_new_unit = new_unit and headings.is_indicator(new) and not (old_unit and same_unit(old_unit, new_unit))
    return (old, new) if are_two_names or is_new_unit else (None, None)


def _own(texts: dict[str, str], others: dict[str, str]) -> str | None:
    return next((text for key, text in reversed(texts.items()) if key not in others), None)
