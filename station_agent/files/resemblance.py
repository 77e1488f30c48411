"""Headings that are not an indicator's known name, but are too like one to be passed over in silence."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cache

from station_agent import units
from station_agent.files import headings
from station_agent.files.indicators import KEYS, fold, indicator_key
from station_agent.files.table import Column, Table
from station_agent.files.vendors import TABLE

# Parts of names that do not say which form was measured, so that they are never matched outright.
_STEMS = {"phosphorus": "tp", "phosphorous": "tp", "磷": "tp", "nitrogen": "tn", "氧": "do", "cond": "ec"}
_STEMS |= {"permanganate": "codmn", "高锰酸": "codmn", "phenol": "phenols", "surfactants": "las", "lvl": "level"}
_STEMS |= {"stg": "level", "wse": "level", "phos": "tp", "amm": "nh3n", "fluor": "f"}
# Words that make it another quantity, another medium, or a remark about the measurement.
_SOMETHING_ELSE = re.compile(
    r"\b(?:air|soil|sediment|tissue|bat+(?:ery)?|panel|logger|cpu|board|internal|case|dew|wind|baro\w*|sat|saturation"
    r"|pct|percent|pressure|limit|standard|std|sd|error|uncertainty|score|ratio|load|flux|depth|below|organic|kjeldahl"
    r"|particulate|suspended|reference|ref|coefficient|offset|slope|mv|raw|\w*(?:yl|ylene|chloro|nitro|bromo))\b"
    r"|气温|空气|土壤|沉积|底泥|电池|机箱|饱和|标准|限值|检出限|倍数|评价|通量|负荷|埋深|有机|凯氏|悬浮|氧化|[烷烯酯胺]|[氯基甲乙]苯"
)
_ALSO_WORDS = {"as", "f", "th", "se", "al", "na", "色"}  # too common in other senses to count inside a longer name
_KEY_OF_QUANTITY = {"conductivity": "ec", "turbidity": "turbidity", "flow": "flow", "temperature": "temp"}
_DEPTH_TO_WATER = re.compile(r"depth[ _]to[ _]|\b(?:dtw|swl)\b|埋深", re.IGNORECASE)
_SHORTEST_MISSPELT = 7


def lookalikes(columns: Iterable[Column], lacking: Mapping[str, str]) -> Iterator[tuple[Column, str]]:
    """Each column with figures that resembles one of the `lacking` indicators, which are given as key -> unit."""
    for column in columns if lacking else ():
        if column.mapped or indicator_key(column.name) or column.is_empty():
            continue
        keys = _resembled(column.name) or _told_by_unit(column)
        if _DEPTH_TO_WATER.search(column.name) and units.zero_kind(lacking.get("level", "")) == "depth":
            keys = ["level"]
        fitting = (key for key in keys if key in lacking and _could_be_in(column.unit, lacking[key]))
        if key := next(fitting, None):
            yield column, key


def repeat_of(table: Table, column: Column) -> Column | None:
    """A second column with the same heading, which may be of another gauge. A known logger's is its spare sensor."""
    others = table.columns if table.file_format == TABLE.name and not column.mapped else ()
    repeats = (other for other in others if other.heading == f"{column.heading} #2")
    return next((other for other in repeats if not (other.mapped or other.is_empty())), None)


def _told_by_unit(column: Column) -> list[str]:
    """The key of an abbreviation such as SC, whose unit says what it is."""
    key = _KEY_OF_QUANTITY.get(units.quantity(column.unit or "") or "")
    return [key] if key and len(column.name) <= 2 and (key != "temp" or fold(column.name) in ("t", "wt", "tw")) else []


def _resembled(name: str) -> list[str]:
    """The keys whose longest names are within this one, or are this one misspelt."""
    spaced = headings.words(unicodedata.normalize("NFKC", name[:200]))
    if _SOMETHING_ELSE.search(spaced):
        return []
    known, whole, words = _spellings(), fold(spaced), re.findall(r"[一-鿿]|[^\s一-鿿]+", spaced)
    runs = {"".join(words[start : start + count]) for start in range(len(words)) for count in range(1, 9)}
    found = [run for run in runs if run in known]
    found = [run for run in found if not any(run in other and run != other for other in found)]
    if not found and len(whole) >= _SHORTEST_MISSPELT:
        found = get_close_matches(whole, [each for each in known if each[0] == whole[0]], n=1, cutoff=0.85)
    keys = [known[run] for run in sorted(found, key=lambda run: (-len(run), run))]
    return [each for key in keys for each in (("codcr", "codmn") if key == "cod" else (key,))]


@cache
def _spellings() -> dict[str, str]:
    return {spelling: key for spelling, key in (KEYS | _STEMS).items() if spelling not in _ALSO_WORDS}


def _could_be_in(unit: str | None, wanted: str) -> bool:
    if unit is None or not headings.is_unit(unit):
        return True
    return units.quantity(unit) == units.quantity(wanted)
