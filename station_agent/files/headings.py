"""What a heading says: the name and unit of a measurement, or the part that its column plays in the table."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from station_agent import units
from station_agent.errors import InputError, suggestion
from station_agent.files.indicators import CACHED_HEADINGS, STATED_BASIS, fold, indicator_key

# Each pattern is matched against a whole heading, folded. Where a table has several, the earlier pattern wins.
SITE = (
    r"(?:monitoring)?(?:site|station|well|location|borehole)(?:name)?|(?:监测|采样)?(?:断面|点位|站点|测站|站位|井)(?:名称?)?"
    r"|站名|(?:监测|采样|测)点(?:名称)?|采样地点|측정소명|messstelle|meetpuntidentificatie"
    r"|locatie|stn|libellestation|samplesamplingpointlabel",
    r"(?:monitoring)?(?:site|station|well|location|borehole)(?:id|identifier|no|number|code)|(?:sampl(?:e|ing))(?:point|site|location)"
    r"|(?:监测|采样)?(?:断面|点位|站点|测站|站位|井|站|点)(?:编号|编码|代码|号|码)|clientsampleid"
    r"|codestation|codebss|stationsid|stationreference|bore(?:id|no)|samplesamplingpointnotation"
    r"|(?:stations?|messstellen?|pegel|gau?ge|stn|sta)(?:id|no|nr|num+er|name|code)|stazione"
    r"|(?:c[oó]digo|nombre)?(?:de)?estaci[oó]n",
)
SAMPLE = (r"(?:lab)?sample(?:id|no|number|code|name)?|样品(?:编号|名称)",)
PARAMETER = (
    r"(?:result)?(?:parameter|determinand|analyte|constituent|param|variable|indicator|characteristic|channel|chemical|test)"
    r"(?:name|s|definition)?|column|libelleparametre|(?:监测|检测|分析|检验)?(?:项目|指标|因子|参数|要素)(?:名称)?",
    r"(?:determinand|parameter)(?:label|code|id|cd)|parmcd|sensortype|(?:监测)?(?:因子|参数|指标)(?:编码|代码)",
)
# Beside a single column of values, these tell its series apart.
SERIES = (
    r"(?:entity|sensor|device|series|timeseries|ts|measure|tag|point|item)(?:id|name)?|metric|topic|field|key|name"
    r"|(?:传感器|设备)(?:名称|编号)?",
)
# The same parameter is another series where one of these differs.
VARIANTS = (r"(?:result)?(?:sample)?fraction(?:text)?", r"(?:result)?statistic(?:albase)?(?:code|id)?")
# What the sample was taken from. The second kind of column holds other things too, such as "Grab" and "Duplicate".
MEDIUM = (
    r"(?:activity|sampled?|lab)?(?:medium|media|matrix)(?:name|type|code|cd)?|.*sampledmaterialtype(?:label)?|matrice"
    r"|comparti?ment(?:omschrijving)?|libellesupport|(?:样品|监测|环境)?(?:介质|基质)",
)
SAMPLE_KIND = (
    r"(?:activity)?mediasubdivision(?:name)?",
    r"sampletype|material|(?:样品|检测|监测)(?:类型|类别|种类|性质)",
)
VALUE = (
    r"(?:result|measured|reported|data)?(?:measure)?value|results?|resultmeasure|reading|concentration|resultva"
    r"|(?:mess)?wert|waarde|valeur|valore?|resultat|(?:监测|检测|分析|检验|测定)?(?:结果|数?值)",
)
STATISTIC = (
    r"(?:daily|tages|日)?(?:mean|average|m(?:in|ax)(?:imum)?|mittel(?:wert)?|平?均值|最[大小高低]值?)|gemiddelde|moyenne",
)
STATE = (r"state",)  # a value only where it holds numbers
UNIT = (
    r"(?:result)?(?:measure)*(?:units?|uom)(?:code|name|ofmeasure)?|determinandunitlabel|symboleunite|(?:计量)?单位"
    r"|einheit|eenheid|enhet",
)
BASIS = (r"(?:result)?methodspeciation(?:name)?",)
QUALIFIER = (
    r"(?:result)*detectioncondition(?:text)?",
    r"(?:result)?qualifier(?:notation)?|sign|operator|prefix|mnemoremarque",
    r"flags?|remark(?:code|cd)?",
)
# These may say that a result is not one of the water.
STANDING = (r"(?:result)?(?:measure)?status(?:identifier)?", r"activitytypecode|sampletype", r"quality(?:codename)?")
DETECTION_LIMIT = (
    r"(?:reporting|(?:method)?detection)limit(?:measurea)?|detectionquantitationlimitmeasuremeasurevalue|lo[dr]|m?dl|rl"
    r"|(?:方法|最低)?检[出测]限",
)
LIMIT_UNIT = (r"detection(?:quantitation)?limit(?:measure)*unit(?:a|code)?",)
ZONE = (r"tz|.*tzcd|.*timezone(?:code|name|id)?|.*timedatumcd|zone|(?:utc|gmt|tz)offset|zeitzone|tijdzone|时区",)
HOUR = r"hour|hr|hh|uur|stunde|heure|小?时"
CLOCK = (
    rf"(?:sampl(?:e|ing)|local|.*start)?(?:time)+(?:hhmm(?:ss)?)?(?:utc|gmt)?|(?:{HOUR})(?:utc|gmt|[a-z]st)?|hhmm(?:ss)?"
    r"|(?:sample|lev)tm|(?:采样|监测)?(?:时间|时刻)|(?:uhr)?zeit|tijd",
)
CALENDAR = (
    r"year|yr|yy(?:yy)?|年份?|jahr|jaar|ann[ée]e|a(?:ñ|g?n|nn)o",
    r"month|mo|mm|月份?|monat|maand|mois|m[eê]se?",
    r"day|dd|dy|日|tag|dag|jour|d[ií]a|giorno",
)
DAY_OF_YEAR = (r"doy|dayofyear|julianday|jday",)
MINUTE = (r"minute|min|mm|mn|分钟?",)

COUNT_OF = "count of "  # before a channel's name, in an export: how many readings made each value

_TIME = re.compile(
    r"\b(?:sampl\w+|collect\w*|start|obs\w*|meas\w*|log)?(?:date|time|datetime|timestamp)\b"
    r"|\b(?:sampled|(?:uhr)?zeit|zeitstempel|fecha)\b|^\w*datum\b|^(?:ts|dt|day|year|month|period)$|^\w+tijd\b"
    r"|\w month$|日期|时间|^年份?$|^年月$|^月份$|일자|^mess datum$|^(?:yy)*mm ?dd(?:yy)*(?:hh)?(?:mm)?$"
    r"|^ddmm(?:yy)+$|^yy$"
)
_IDENTIFYING = re.compile(
    r"\b(?:id|lat|latit|latitude|lon|lng|long|longitude|lontit|gps|serial|geocode|epsg|elapsed|easting|northing)\b"
    r"|\b(?:no|nr|number|idx|uid|seq|code|name|class|classification|flags?|status|cd|qc|type|qual(?:ity)?)$|nummer$|^year\b|^unnamed\b"
    r"|^(?:|sn|sno|anz|record|index|row|case|label|grade|season|seconds|date|time|month|day|hour|minute|연도|월)$"
    r"|序号|编号|编码|代码|经度|纬度|类别|等级|^年份?$|^月份?$"
)
_BRACKETS = str.maketrans("（）【】［］，", "()[][],")
_SERIAL_NUMBERS = re.compile(r" ?\((?:(?:LGR|SEN) S/N|LBL:)[^()]*\)| \(\d{5,}\)$|^Ch: ?\d+ ?- ?")
_BRACKETED = re.compile(r"\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\]")
_RATIO = re.compile(r"[^\s/]{1,8} ?/ ?(?:[mµμu]?[lL]|100 ?m[lL]|k?g|c?m[23²³]?|s|h|d|day)")
# After a space or an underscore these are more often words (pump_in, Site C) than units.
_NOT_BARE_UNITS = re.compile(r"in|bar|mb|ma|pa|oc|su|ph|foot|none|in .*|[a-ln-uw-z-]", re.IGNORECASE)
# Beside a unit, these change its size.
_MULTIPLIER = re.compile(
    r"\b(?:per|par|pro|x|log\d*|ln|tenths?|hundred\w*|thousand\w*|million\w*|square|cubic|sq|cu)\b|[/×*^每万亿千百]|\bx\d",
    re.IGNORECASE,
)
_POWER_OF_TEN = re.compile(r"0?\.0*1|1000+|10\^-?\d|1/10+")
# Brackets that are plainly no unit: an index, or the statistic.
_PLAIN_REMARK = re.compile(r"\d{1,3}|mean|avg|average|min|max|total|sum|(?:日?平?均|瞬时)值?", re.IGNORECASE)


def words(heading: str) -> str:
    """The heading in lower case, with a space between its words."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()))


def find(patterns: Sequence[str], headings: Sequence[str]) -> int | None:
    """The column that plays a part."""
    folded = [fold(heading) for heading in headings]
    return next((at for pattern in patterns for at, text in enumerate(folded) if re.fullmatch(pattern, text)), None)


@lru_cache(maxsize=CACHED_HEADINGS)
def is_time(heading: str) -> bool:
    return len(heading) < 80 and bool(_TIME.search(words(heading)))


@lru_cache(maxsize=CACHED_HEADINGS)
def is_identifying(heading: str) -> bool:
    """Whether the numbers under this heading say which sample a row is, and so measure nothing."""
    if heading.startswith(COUNT_OF) and "(" not in heading:
        return True
    name, unit = split_unit(re.sub(r" #\d+$", "", heading))
    if indicator_key(name):
        return False
    named = _IDENTIFYING.search(words(name)) and (unit is None or "gps" in words(name))
    return bool(named) or find(SITE + SAMPLE, [heading]) is not None


def is_indicator(heading: str) -> bool:
    return len(heading) < 120 and heading != "NA" and indicator_key(split_unit(heading)[0]) is not None


def bare_unit(text: str) -> str:
    """A cell from a row of units, without its brackets and padding."""
    unit = text.translate(_BRACKETS).strip()
    return (unit[1:-1] if _BRACKETED.fullmatch(unit) else unit).strip().strip("_")


def is_unit(text: str) -> bool:
    return 0 < len(text) < 40 and (units.is_known(text) or text == "度" or bool(_RATIO.fullmatch(text)))


def unit_among(text: str) -> tuple[str, str] | None:
    """The unit in a phrase such as "daily mean, m3/s", and the other words. None if they leave its size in doubt."""
    if is_unit(text):
        return text, ""
    parts = re.findall(r"[一-鿿]+|[^\s,;:：一-鿿]+", text)
    spans = [(start, start + count) for count in (4, 3, 2, 1) for start in range(len(parts) - count + 1)]
    for start, stop in spans if len(parts) <= 12 else ():
        unit = " ".join(parts[start:stop])
        if not is_unit(unit) or _NOT_BARE_UNITS.fullmatch(unit):
            continue
        if start and _POWER_OF_TEN.fullmatch(parts[start - 1]):
            start, unit = start - 1, f"{parts[start - 1]} {unit}"
        elif start and re.fullmatch(r"[\d.]+", parts[start - 1]):  # "at 2 m" says where
            continue
        rest = " ".join(word for word in parts[:start] + parts[stop:] if word not in ("in", "en", "单位"))
        if _MULTIPLIER.search(rest) or (rest and unit_among(rest)):
            return None
        return (f"{unit} {rest}", "") if rest and units.is_known(f"{unit} {rest}") else (unit, rest)
    return None


def unread_brackets(heading: str) -> str | None:
    """What a heading with no known unit has in brackets, which may be a unit all the same."""
    name, unit = split_unit(heading)
    if unit or indicator_key(name):
        return None
    inside = (round_ or square for round_, square in _BRACKETED.findall(STATED_BASIS.sub("", name)))
    unread = (text.strip() for text in inside if not (_PLAIN_REMARK.fullmatch(text) or indicator_key(text)))
    return next(filter(None, unread), None)


@lru_cache(maxsize=CACHED_HEADINGS)
def split_unit(heading: str, *, always_bracketed: bool = False) -> tuple[str, str | None]:
    """The name and the unit. With `always_bracketed`, the last brackets hold the unit even if it is an unknown one."""
    text = _SERIAL_NUMBERS.sub("", " ".join(heading[:300].translate(_BRACKETS).replace("\ufffdC", "°C").split()))
    basis = STATED_BASIS.search(text)
    rest = re.sub(r"\([ ,]*\)|(?<=\()[ ,]+|[ ,]+(?=\))", "", text.replace(basis[0], "")) if basis else text
    name, unit = _cut_unit(rest.strip(" _"), always_bracketed)
    name = " ".join(name.strip(" ,/_").split())
    if name.endswith((" in", " en")) and indicator_key(name[:-3]):  # "Level in cm"
        name = name[:-3]
    if not name or unit is None:
        return text, None
    return name, f"{unit} as {units.basis_name(basis[1] or basis[2])}" if basis else unit


def with_unit(name: str, unit: str | None) -> str:
    """The heading that reads back as this name and unit. Square brackets hold a unit even if it is an unknown one."""
    if not unit:
        return name
    return f"{name} ({unit})" if split_unit(f"{name} ({unit})")[1] == unit else f"{name} [{unit}]"


def _cut_unit(text: str, always_bracketed: bool) -> tuple[str, str | None]:
    for found in reversed(list(_BRACKETED.finditer(text))):
        inside, last = (found[1] or found[2] or "").strip(), found.end() == len(text)
        before, after = text[: found.start()], text[found.end() :]
        if inside not in ("pH", "F", "K") and (among := unit_among(inside)):
            return before + (f"({among[1]})" if among[1] else "") + after, among[0]
        if inside and last and (found[2] or always_bracketed):
            return before + after, inside
        if inside in ("F", "K") and indicator_key(text[: found.start()]) == "temp":
            return text[: found.start()], inside
    for gap in re.finditer(r", ?|[ _/]|(?<=[一-鿿)])(?=[a-zµμ℃°])|(?=%)|(?P<camel>(?<=[a-z]{3})(?=[A-Z]))", text):
        name, tail = text[: gap.start()], text[gap.end() :].lstrip()
        tail = tail.replace("_", "/") if is_unit(tail.replace("_", "/")) else tail
        if not is_unit(tail) or (gap["camel"] is not None and not (units.quantity(tail) and indicator_key(name))):
            continue
        a_degree = tail.upper() in ("C", "F") and "temp" in name.lower()
        inches = tail == "in" and indicator_key(name) in ("rain", "evap")
        if a_degree or inches or not _NOT_BARE_UNITS.fullmatch(tail):
            return name, tail
    return text, _unit_within(text)


def _unit_within(text: str) -> str | None:
    """The unit in the middle of a heading without brackets, such as level_cm_logger2."""
    after_name = text.replace("_", " ").partition(" ")[2]
    among = None if _BRACKETED.search(text) else unit_among(after_name)
    if among is None or not among[1] or (among[0] != among[0].lower() and "/" not in among[0] and "Pa" not in among[0]):
        return None
    return among[0] if units.quantity(among[0]) in ("length", "pressure", "flow", "concentration") else None


def numbered(texts: Sequence[str]) -> list[str]:
    """With " #2" after the second of two that are alike."""
    seen: Counter[str] = Counter()
    distinct = []
    for text in texts:
        seen[text] += 1
        distinct.append(f"{text} #{seen[text]}" if text and seen[text] > 1 else text)
    return distinct


def named(wanted: str, headings: Sequence[str]) -> list[int]:
    """The columns that a user means by a heading typed in full, or in another case, or without its unit."""
    for same in (
        lambda heading: heading == wanted.strip(),
        lambda heading: fold(heading) == fold(wanted) != "",
        lambda heading: fold(split_unit(heading)[0]) == fold(wanted) != "",
    ):
        if found := [at for at, heading in enumerate(headings) if same(heading)]:
            return found
    # "Iron" for "Iron, Total", unless there is also "Iron, Dissolved".
    found = [at for at, heading in enumerate(headings) if fold(heading.rpartition(", ")[0]) == fold(wanted) != ""]
    return found if len({headings[at] for at in found}) == 1 else []


def no_such_column(option: str, wanted: str, headings: Sequence[str]) -> InputError:
    known = [" ".join(heading.split()) for heading in headings if heading]
    return InputError(f"{option} names '{wanted}', but there is no such column. {suggestion(wanted, known[:60])}")
