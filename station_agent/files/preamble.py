"""What the lines above a table say about it: its zone, site and unit, and a legend of its headings."""

import re

from msgspec import Struct

from station_agent import units
from station_agent.files import headings, zones
from station_agent.files.indicators import indicator_key

# The keys of facts such as "Einheit: [cm]" and "#station_name;Weir". A space also matches an underscore, or nothing.
_OF_THE_SERIES = r"(?:ts |time series |value |measurement |parameter |data type |station )?"
UNIT = rf"{_OF_THE_SERIES}units?(?: (?:symbol|name|of measure(?:ment)?))?|einheit|eenheid|unit[ée]|单位"
PARAMETER = (
    rf"{_OF_THE_SERIES}parameter(?: type)?(?: name)?|variable(?: name)?|(?:export)?zeitreihe|grootheid"
    r"|(?:监测)?(?:项目|要素)"
)
SITE = r"(?:station|site|location)(?: (?:long )?name| n(?:o|umber)| id)?|messstelle|站名|站点|测站"
ZONE = r"time zone(?: (?:offset|name))?|tz|(?:utc|gmt) offset|zeitzone|zeitbezug|tijdzone|fuseau(?: horaire)?|时区"
NO_VALUE = r"(?:missing|no|bad)(?: (?:data|values?))+(?: (?:code|flag))?|fill value|fehlwerte?|缺测值"

_OFFSET = re.compile(r"(\b(?:UTC|GMT) ?[+-] ?\d[\d:]*|北京时间)")
_TIMES_ARE_IN = re.compile(r"\b(?:times?|timestamps?|dates?|data)\b[^.]{0,40}?\b(?:are|is|in)\b([^.]{1,60})", re.I)
_SOME_MOMENT = re.compile(
    r"(?<![\d+-])(?<![+-] )\d\d?:\d\d"
)  # the zone of the moment of export is not that of the rows
_CONCENTRATIONS_IN = re.compile(r"(?:单位|units?) ?[:：] ?([mµμu]g/l)(.*)", re.IGNORECASE)
_UNIT_IN_TITLE = re.compile(r"[\s(（]单位 ?[:：] ?([^\s)）]+)")
_UNIT_OF_A_NAME = re.compile(r"(?im)^[# ]*([^\W\d][\w ]{0,40}?) (?:in |units? ?[:=]? ?|\()([^\s,;()]+(?: [CF]\b)?)")
_BRACKETS_AT_END = re.compile(r"[(\[（]([^()\[\]（）]{1,40})[)\]）]$")
_LEGEND_ENTRY = re.compile(r"(?m)^(?:# *)?(\d+(?: +\d{5}){1,2}|\w+)(?: *[=:] *| +- | {2,})(\D.*(?:(?<=/)\n[^=\n]*$)?)")
_TRACE = re.compile(r"\((-\d+) \w+ <")  # "(-1 for <0.05 mm)"
_TENTHS = re.compile(r"\b(?:tenths of(?: an?)?|tiende)\b")


class Entry(Struct, frozen=True):
    """What a legend says of one column."""

    description: str
    name: str
    unit: str | None
    trace: str | None  # the code for an amount too small to measure


def _fact(key: str) -> re.Pattern[str]:
    return re.compile(rf"(?im)^[#\" ]*(?:{key.replace(' ', '[ _]?')})\"?(?: \(\w+\))?(?: *[:：=;,\t] *| +)(\S.*)$")


def facts(key: str, preamble: str) -> list[str]:
    """The values stated under one of the keys above."""
    return [value.strip() for value in _fact(key).findall(preamble)]


def opens_a_series(line: str) -> bool:
    """Whether a line between rows without headings says that those below it are of something else."""
    return "|*|" in line or bool(facts(f"{UNIT}|{PARAMETER}|{SITE}", line))


def is_fact(cells: list[str]) -> bool:
    """Whether a row is a key and its value, and so no row of headings."""
    first, *rest = filter(None, cells)
    if len(rest) < 2 and _fact(f"{UNIT}|{PARAMETER}|{ZONE}").match(" ".join([first, *rest])):
        return True
    if rest and all(cell.endswith((":", "：")) for cell in (first, *rest)):
        return False
    labelled = bool(re.search(r"[:：]$|[:=] |^=", first)) or any(cell.startswith("=") for cell in rest)
    return labelled and not (headings.is_time(first) and any(_heads_values(cell) for cell in rest))


def _heads_values(cell: str) -> bool:
    return headings.is_indicator(cell) or headings.split_unit(cell)[1] is not None


def unit(preamble: str) -> str | None:
    """The one unit that is stated, or else that ends the title. One that is not understood is returned as written."""
    stated = [headings.bare_unit(text) for text in facts(UNIT, preamble) + _UNIT_IN_TITLE.findall(preamble)]
    titles = (_BRACKETS_AT_END.search(line) for line in preamble.splitlines()[-2:])
    stated = stated or [found[1] for found in titles if found and units.quantity(found[1]) not in (None, "none")]
    known = {units.canonical(found[0]): found[0] for text in stated if (found := headings.unit_among(text))}
    return next(iter(known.values())) if len(known) == 1 else stated[0] if stated and not known else None


def units_by_name(preamble: str) -> dict[str, str]:
    """By indicator, the units in lines such as "Level units: cm" and "Water level in cm at the weir"."""
    found = ((indicator_key(name), unit) for name, unit in _UNIT_OF_A_NAME.findall(preamble))
    return {key: unit for key, unit in found if key and units.quantity(unit)}


def concentration_unit(preamble: str) -> str | None:
    """The unit that a title gives all concentrations, unless it goes on to name another for some."""
    found = _CONCENTRATIONS_IN.search(preamble)
    return found[1] if found and not re.search(r"(?i)g/l|pp[mb]|克", found[2]) else None


def parameter(preamble: str) -> str | None:
    """What a table of one series measures. A title such as "Level (cm)" serves too."""
    stated = facts(PARAMETER, preamble)
    parts = [part.strip() for text in stated for part in (text, *re.split(r"[,()]", text))]
    titles = [line for line in preamble.splitlines()[-3:] if headings.is_indicator(line)]
    return next(iter([part for part in parts if indicator_key(part)] + titles + stated), None)


def zone(preamble: str) -> str | None:
    """The zone of the table's times as it is written, which may not settle the offset."""
    if stated := facts(ZONE, preamble):
        return stated[-1]
    for line in preamble.splitlines():
        found = None if _SOME_MOMENT.search(line) else _OFFSET.search(line) or _TIMES_ARE_IN.search(line)
        if found and zones.zone_among(found[1]):
            return found[1].strip()
    return None


def legend(preamble: str) -> dict[str, Entry]:
    """By lower-case heading, lines such as "RH = rain (in 0.1 mm)" and "# 01  00060  Discharge, ft3/s"."""
    return {"_".join(key.lower().split()): _entry(text) for key, text in _LEGEND_ENTRY.findall(preamble)}


def _entry(description: str) -> Entry:
    text = _TENTHS.sub("0.1", " ".join(description[:500].split()))
    name, *parts = [part.strip() for part in re.split(r",(?!\d)|[(\[\])]", text) if part.strip()] or [""]
    after_in = [
        " ".join(words[:end])
        for words in map(str.split, re.findall(r"\bin (?=([^,;()]+))", text))
        for end in range(8, 0, -1)
    ]
    unit = next((each for each in [*reversed(parts), *after_in] if units.quantity(each)), None)
    # What is measured, in what medium, and which statistic. The rest describes the method.
    kept = [
        part
        for at, part in enumerate(parts)
        if part != unit and (not at or re.fullmatch(r"[A-Z][a-z]+|(?:un)?filtered", part))
    ]
    trace = _TRACE.search(text)
    return Entry(text, ", ".join([name, *kept]), unit, trace[1] if trace else None)
