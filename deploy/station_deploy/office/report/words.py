"""The report's terms, and figures put into words."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal

from station_agent.grading.standards import worse_than
from station_agent.languages import NOTHING, Text, joined, zh_span, zh_unit
from station_agent.times import Duration, from_ms, parse_zone
from station_deploy.office.report.figures import Assessment, ChannelMonth, Graded, IndicatorMonth, StationMonth


class Share(float):
    """A number that is shown as a percentage."""


Cell = str | float | date | None  # a `Text` is shown in the report's language, and any other string as it is

COMMA, SEMICOLON, SPACE = Text(", ", "、"), Text("; ", "；"), Text(" ", "")
YES, NO = Text("yes", "是"), Text("no", "否")
NOT_ASSESSED = Text("not assessed", "未评价")
NOT_KNOWN = Text("not known", "未知")
STATES = {
    "working": Text("working", "未审核"),
    "in_review": Text("in review", "审核中"),
    "approved": Text("approved", "已审核"),
}
AGGREGATES = {
    "mean": Text("mean of days", "日均值的平均"),
    "sum": Text("total", "累计"),
    "last": Text("last", "月末值"),
}
INTERVALS = {
    "stated": Text("stated", "设定"),
    "inferred": Text("inferred", "推断"),
    "held": Text("held value", "保持值"),
    "unknown": NOT_KNOWN,
    "absent": Text("not in service", "未投用"),
}
EDITS = {
    "maintenance": Text("maintenance", "维护"),
    "rejection": Text("rejection", "剔除"),
    "correction": Text("correction", "修正"),
    "dip": Text("manual dip", "人工校测"),
}
SEVERITIES = {"info": Text("info", "提示"), "warning": Text("warning", "警告"), "critical": Text("critical", "严重")}
STANDINGS = {
    "record_low": Text("record low", "历史最低"),
    "much_below": Text("much below normal", "显著偏低"),
    "below": Text("below normal", "偏低"),
    "normal": Text("normal", "正常"),
    "above": Text("above normal", "偏高"),
    "much_above": Text("much above normal", "显著偏高"),
    "record_high": Text("record high", "历史最高"),
}
_EXCELLENT = Text("excellent", "优")
_GB3838_CONDITIONS = (
    _EXCELLENT,
    _EXCELLENT,
    Text("good", "良好"),
    Text("lightly polluted", "轻度污染"),
    Text("moderately polluted", "中度污染"),
    Text("heavily polluted", "重度污染"),
)


def plain(words: str) -> Text:
    return Text(words, words)


def listed(names: Iterable[str]) -> Text:
    return joined((name if isinstance(name, Text) else plain(name) for name in names), COMMA)


def number(value: float, digits: int = 6) -> str:
    """Without an exponent, so that 0.00005 reads as it does in the standard."""
    if abs(value) >= 1e15 or 0 < abs(value) < 1e-9:
        return f"{value:.3g}"
    return f"{value:.0f}" if abs(value) >= 10**digits else f"{Decimal(f'{value + 0.0:.{digits}g}'):f}"


def unit(name: str) -> Text:
    return Text(name, zh_unit(name))


def local(figures: StationMonth, time_ms: int | None) -> datetime | None:
    """By the station's clock, without a zone, which a spreadsheet cannot hold."""
    if time_ms is None:
        return None
    return from_ms(time_ms, parse_zone(figures.timezone)).replace(tzinfo=None, microsecond=0)


def share(count: int | None, due: int | None) -> Share | None:
    return Share(count / due) if count is not None and due else None


def interval(channel: ChannelMonth) -> Text:
    if not channel.interval_ms:
        return INTERVALS[channel.interval_is]
    span, how = Duration(channel.interval_ms), INTERVALS[channel.interval_is]
    if channel.interval_is == "stated":
        return Text(str(span), zh_span(span))
    return Text(f"{span} ({how})", f"{zh_span(span)}（{how.zh}）")


def class_name(labels: list[str], water_class: int | None) -> Text:
    if not water_class:
        return NOTHING
    label, before = labels[water_class - 1], labels[water_class - 2]
    return Text(label, f"劣{before}类" if label == worse_than(before) else f"{label}类")


def grade(labels: list[str], graded: Graded) -> Text:
    name = class_name(labels, graded.water_class)
    return Text(f"{name} or worse", f"{name.zh}或更差") if graded.or_worse else name or NOT_ASSESSED


def condition(assessment: Assessment) -> Text:
    graded = assessment.grade
    is_named = assessment.standard == "gb3838" and not graded.or_worse
    return _GB3838_CONDITIONS[graded.water_class - 1] if is_named and graded.water_class else NOTHING


def verdict(assessment: Assessment) -> Text:
    if assessment.verdict != "meets":
        return Text("fails", "未达标") if assessment.verdict == "fails" else Text("cannot be judged", "无法判定")
    if any(each.readings_over for each in assessment.indicators):
        return Text("monthly values meet; single readings fail", "月均值达标，单次读数有超标")
    if len(assessment.indicators) < assessment.of_indicators:
        return Text("meets, on the indicators measured", "所测指标达标")
    return Text("meets", "达标")


def basis(assessment: Assessment) -> Text:
    count, of = len(assessment.indicators) - len(assessment.missing), assessment.of_indicators
    return Text(f"{count} of {of} indicators", f"{of} 项指标中的 {count} 项")


def indicator(each: IndicatorMonth) -> Text:
    return Text(each.name_en, each.name_zh or each.name_en)


def indicators(assessment: Assessment, keys: Iterable[str]) -> Text:
    return with_multiples(assessment, ((key, None) for key in keys))


def with_multiples(assessment: Assessment, multiples: Iterable[tuple[str, float | None]]) -> Text:
    """As 氨氮(1.3)."""
    names = {each.key: indicator(each) for each in assessment.indicators}

    def one(name: Text, multiple: float | None) -> Text:
        times = "" if multiple is None else number(multiple, 2 if multiple < 10 else 3)
        return Text(f"{name} ({times})", f"{name.zh}({times})") if times else name

    return joined((one(names[key], multiple) for key, multiple in multiples), COMMA)


def exceedances(assessment: Assessment) -> Text:
    over = [each for each in assessment.indicators if (each.water_class or 0) > assessment.target]
    return with_multiples(assessment, ((each.key, each.multiple) for each in over))


def limit(each: IndicatorMonth) -> str:
    return " – ".join(map(number, each.target_limits))
