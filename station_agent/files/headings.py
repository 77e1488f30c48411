"""What a heading says: the name and unit of a measurement, or the part that its column plays in the table."""

import re
from collections.abc import Sequence
from functools import lru_cache

from station_agent import units
from station_agent.errors import InputError, suggestion
from station_agent.files.indicators import CACHED_HEADINGS, STATED_BASIS, fold, indicator_key

# Each pattern is matched against a whole heading, folded. Where a table has several, the earlier pattern wins.
SITE = (
    r"(?:monitoring)?(?:site|station|well|location|borehole)(?:name)?|(?:监测|采样)?(?:断面|点位|站点|测站|站位|井)(?:名称?)?"
    r"|站名|(?:监测|采样|测)点(?:名称)?|采样地点|측정소명|messstelle|meetpuntidentificatie",
    r"(?:monitoring)?(?:site|station|well|location|borehole)(?:id|identifier|no|number|code)|(?:sampl(?:e|ing))(?:point|site|location)"
    r"|(?:监测|采样)?(?:断面|点位|站点|测站|站位|井|站|点)(?:编号|编码|代码|号|码)|clientsampleid",
)
SAMPLE = (r"(?:lab)?sample(?:id|no|number|code|name)?|样品(?:编号|名称)",)
PARAMETER = (
    r"(?:parameter|determinand|analyte|constituent|variable|indicator|characteristic|channel|chemical|test)(?:name|s)?"
    r"|column|(?:监测|检测|分析|检验)?(?:项目|指标|因子|参数)(?:名称)?",
)
VALUE = (
    r"(?:result|measured|reported)?(?:measure)?value|results?|reading|concentration|(?:监测|检测|分析|检验|测定)?(?:结果|数?值)",
)
UNIT = (r"(?:result)?units?|uom|resultmeasuremeasureunitcode|(?:计量)?单位|einheit",)
QUALIFIER = (r"(?:result)?qualifier|sign|operator|prefix|resultdetectionconditiontext", r"flags?|remark(?:code)?")
DETECTION_LIMIT = (r"(?:reporting|(?:method)?detection)limit|lo[dr]|m?dl|rl|(?:方法|最低)?检[出测]限",)
ZONE = (r"tz|.*tzcd|(?:time)?zone|utcoffset|时区",)
CLOCK = (
    r"(?:sampl(?:e|ing)|local)?time(?:hhmm(?:ss)?)?|hour|hhmm|(?:采样|监测)?(?:时间|时刻)|小?时|(?:uhr)?zeit|tijd",
)
CALENDAR = (r"year|yr|yyyy|年份?|jahr", r"month|mo|月份?|monat", r"day|日|tag")
MINUTE = (r"minute|分钟?",)

_TIME = re.compile(
    r"\b(?:sampl\w+|collect\w*|start|obs\w*|meas\w*|log)?(?:date|time|datetime|timestamp)\b"
    r"|\b(?:sampled|zeit|zeitstempel|fecha)\b|^\w*datum\b|^(?:ts|dt|day|year|month|period)$|^\w+tijd\b"
    r"|\w month$|日期|时间|^年份?$|^年月$|^月份$|일자"
)
_IDENTIFYING = re.compile(
    r"\b(?:id|lat|latit|latitude|lon|lng|long|longitude|lontit|gps|serial|geocode|epsg|elapsed|easting|northing)\b"
    r"|\b(?:no|nr|number|idx|uid|seq|code|name|class|classification|flags?|status|cd|qc)$|^year\b|^unnamed\b"
    r"|^(?:|sn|sno|anz|record|index|row|case|label|grade|season|seconds|date|time|month|day|hour|minute|연도|월)$"
    r"|序号|编号|编码|代码|经度|纬度|类别|等级|^年份?$|^月份?$"
)
_BRACKETS = str.maketrans("（）【】［］，", "()[][],")
_SERIAL_NUMBERS = re.compile(r" ?\((?:(?:LGR|SEN) S/N|LBL:)[^()]*\)| \(\d{5,}\)$|^Ch: ?\d+ ?- ?")
_BRACKETED = re.compile(r"\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\]")
_RATIO = re.compile(r"[^\s/]{1,8} ?/ ?(?:[mµμu]?[lL]|100 ?m[lL]|k?g|c?m[23²³]?|s|h|d|day)")
# After a space or an underscore these are more often words (pump_in, Site C) than units.
_NOT_BARE_UNITS = re.compile(r"in|bar|mb|ma|pa|oc|su|ph|foot|[a-ln-uw-z-]", re.IGNORECASE)


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()))


def find(patterns: Sequence[str], headings: Sequence[str]) -> int | None:
    """The column that plays a part."""
    folded = [fold(heading) for heading in headings]
    return next((at for pattern in patterns for at, text in enumerate(folded) if re.fullmatch(pattern, text)), None)


@lru_cache(maxsize=CACHED_HEADINGS)
def is_time(heading: str) -> bool:
    return len(heading) < 80 and bool(_TIME.search(_words(heading)))


@lru_cache(maxsize=CACHED_HEADINGS)
def is_identifying(heading: str) -> bool:
    """Whether the numbers under this heading say which sample a row is, and so measure nothing."""
    name, unit = split_unit(heading)
    if indicator_key(name):
        return False
    named = _IDENTIFYING.search(_words(name)) and (unit is None or "gps" in _words(name))
    return bool(named) or find(SITE + SAMPLE, [heading]) is not None


def is_indicator(heading: str) -> bool:
    return len(heading) < 120 and heading != "NA" and indicator_key(split_unit(heading)[0]) is not None


def bare_unit(text: str) -> str:
    """A cell from a row of units, without its brackets."""
    unit = text.translate(_BRACKETS).strip()
    return unit[1:-1].strip() if _BRACKETED.fullmatch(unit) else unit


def is_unit(text: str) -> bool:
    return 0 < len(text) < 40 and (units.is_known(text) or text == "度" or bool(_RATIO.fullmatch(text)))


@lru_cache(maxsize=CACHED_HEADINGS)
def split_unit(heading: str, *, always_bracketed: bool = False) -> tuple[str, str | None]:
    """The name and the unit. With `always_bracketed`, the last brackets hold the unit even if it is an unknown one."""
    text = _SERIAL_NUMBERS.sub("", " ".join(heading[:300].translate(_BRACKETS).replace("\ufffdC", "°C").split()))
    basis = STATED_BASIS.search(text)
    rest = re.sub(r"\([ ,]*\)|(?<=\()[ ,]+|[ ,]+(?=\))", "", text.replace(basis[0], "")) if basis else text
    name, unit = _cut_unit(rest.strip(), always_bracketed)
    if not (name := " ".join(name.strip(" ,/_").split())) or unit is None:
        return text, None
    return name, f"{unit} as {units.basis_name(basis[1] or basis[2])}" if basis else unit


def _cut_unit(text: str, always_bracketed: bool) -> tuple[str, str | None]:
    for found in reversed(list(_BRACKETED.finditer(text))):
        inside, last = (found[1] or found[2] or "").strip(), found.end() == len(text)
        if (is_unit(inside) and inside not in ("pH", "F", "K")) or (inside and last and (found[2] or always_bracketed)):
            return text[: found.start()] + text[found.end() :], inside
        if inside in ("F", "K") and indicator_key(text[: found.start()]) == "temp":
            return text[: found.start()], inside
    for gap in re.finditer(r", ?|[ _/]|(?<=[一-鿿)])(?=[a-zµμ℃°%])", text):
        name, tail = text[: gap.start()], text[gap.end() :].lstrip()
        tail = tail.replace("_", "/") if is_unit(tail.replace("_", "/")) else tail
        a_degree = tail.upper() in ("C", "F") and "temp" in name.lower()
        if is_unit(tail) and (a_degree or not _NOT_BARE_UNITS.fullmatch(tail)):
            return name, tail
    return text, None


def named(wanted: str, headings: Sequence[str]) -> list[int]:
    """The columns that a user means by a heading typed in full, or in another case, or without its unit."""
    for same in (
        lambda heading: heading == wanted.strip(),
        lambda heading: fold(heading) == fold(wanted) != "",
        lambda heading: fold(split_unit(heading)[0]) == fold(wanted) != "",
    ):
        if found := [at for at, heading in enumerate(headings) if same(heading)]:
            return found
    return []


def no_such_column(option: str, wanted: str, headings: Sequence[str]) -> InputError:
    known = [" ".join(heading.split()) for heading in headings if heading]
    return InputError(f"{option} names '{wanted}', but there is no such column. {suggestion(wanted, known[:60])}")
