"""What differs between a month as it was approved and as it is now."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import isclose
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import structs

from station_agent.languages import Text
from station_deploy.office.report import words
from station_deploy.office.report.figures import (
    AlertEpisode,
    Assessment,
    ChannelMonth,
    Edit,
    IndicatorMonth,
    Level,
    Outage,
    StationMonth,
)
from station_deploy.office.report.words import NO, YES, Cell

T = TypeVar("T")
Facts = dict[Text, Cell]

_OTHER, _CHANGED = Text("other details", "其他细节"), Text("changed", "有变动")


class Change(NamedTuple):
    what: Text
    approved: Cell
    now: Cell


def differences(approved: StationMonth, now: StationMonth) -> list[Change]:
    """Names and labels are no part of the figures, and nor is a channel that has no reading in the month."""
    changes = [
        *_parts(Text("station", "站点"), _station_facts(approved), _station_facts(now)),
        *_each(_channels(approved), _channels(now), _channel_facts),
        *_each(_assessments(approved), _assessments(now), _assessment_facts),
        *_each(_indicators(approved), _indicators(now), _indicator_facts),
        *_each(_levels(approved), _levels(now), _level_facts),
        *_records(approved, now),
    ]
    if changes and approved.store_id != now.store_id:
        restored = Text("the station's database was restored or replaced", "站点数据库已恢复或更换")
        changes.insert(0, Change(restored, NO, YES))
    return changes


def _alike(one: object, other: object) -> bool:
    """The last digits of a mean depend on the order of adding, which roll-ups change."""
    if isinstance(one, float) and isinstance(other, float):
        return isclose(one, other, rel_tol=1e-10, abs_tol=1e-12)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_alike(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_alike, one, other))
    return one == other


def _about(subject: Text, what: Text) -> Text:
    return Text(f"{subject}: {what}", f"{subject.zh}：{what.zh}")


def _parts(subject: Text, approved: Facts, now: Facts) -> Iterator[Change]:
    for what in approved | now:
        if not _alike(approved.get(what), now.get(what)):
            yield Change(_about(subject, what), approved.get(what), now.get(what))


def _each(approved: Mapping[Text, T], now: Mapping[Text, T], facts: Callable[[T], Facts]) -> Iterator[Change]:
    for subject in {**approved, **now}:
        old, new = approved.get(subject), now.get(subject)
        if old is None or new is None:
            yield Change(_about(subject, Text("in the report", "列入报告")), *((NO, YES) if old is None else (YES, NO)))
        elif not _alike(msgspec.to_builtins(old), msgspec.to_builtins(new)):
            yield from list(_parts(subject, facts(old), facts(new))) or [
                Change(_about(subject, _OTHER), None, _CHANGED)
            ]


def _station_facts(figures: StationMonth) -> Facts:
    rules = {Text(f"rule {key}", f"规则 {key}"): value for key, value in structs.asdict(figures.rules).items()}
    return {
        Text("time zone", "时区"): figures.timezone,
        Text("the copy reaches the month's end", "副本覆盖到月末"): NO if figures.behind else YES,
        Text("alerts are on record", "有告警记录"): YES if figures.alerts_whole else NO,
        **{what: msgspec.json.encode(value, order="sorted").decode() for what, value in rules.items()},
    }


def _channels(figures: StationMonth) -> dict[Text, ChannelMonth]:
    return {words.plain(each.name): structs.replace(each, label="") for each in figures.channels if each.received}


def _channel_facts(each: ChannelMonth) -> Facts:
    return {
        Text("unit", "单位"): each.unit,
        Text("interval", "采样间隔"): words.interval(each),
        Text("received", "实收数"): each.received,
        Text("valid", "有效数"): each.valid,
        Text("min", "最小值"): each.low,
        Text("mean", "平均值"): each.mean,
        Text("max", "最大值"): each.high,
        Text("total", "累计值"): each.value if each.aggregate == "sum" else None,
        Text("alert limits", "告警限值"): ", ".join(map(words.number, each.alert_limits)),
    }


def _assessments(figures: StationMonth) -> dict[Text, Assessment]:
    """Without the days and details of their indicators, which are compared one by one."""
    return {
        Text(f"grade {each.name}", f"评价 {each.name}"): structs.replace(
            each, indicators=[_outline(one) for one in each.indicators]
        )
        for each in figures.assessments
    }


def _outline(each: IndicatorMonth) -> IndicatorMonth:
    kept = ("key", "name_en", "name_zh", "unit", "channel", "limits", "target_limits", "at_least", "readings_over")
    return IndicatorMonth(**{name: getattr(each, name) for name in kept})


def _assessment_facts(each: Assessment) -> Facts:
    return {
        Text("standard", "标准"): each.title,
        Text("target", "目标"): words.class_name(each.labels, each.target),
        Text("class", "类别"): words.grade(each.labels, each.grade),
        Text("against the target", "达标情况"): words.verdict(each),
        Text("main pollutants", "主要污染指标"): words.with_multiples(each, each.pollutants),
        Text("last month's class", "上月类别"): words.grade(each.labels, each.last_month),
        Text("last year's class", "去年同期类别"): words.grade(each.labels, each.last_year),
    }


def _indicators(figures: StationMonth) -> dict[Text, IndicatorMonth]:
    return {
        Text(f"{each.name_en} ({assessment.name})", f"{words.indicator(each).zh}（{assessment.name}）"): each
        for assessment in figures.assessments
        for each in assessment.indicators
    }


def _indicator_facts(each: IndicatorMonth) -> Facts:
    return {
        Text("limits", "限值"): "; ".join(", ".join(map(words.number, side)) for side in each.limits),
        Text("target's limit", "目标限值"): words.limit(each),
        Text("assessment value", "评价值"): each.value,
        Text("valid days", "有效天数"): each.days,
        Text("readings that fail the target", "超标次数"): each.readings_over,
        Text("worst reading", "最差读数"): each.worst,
    }


def _levels(figures: StationMonth) -> dict[Text, Level]:
    measured = [each for each in figures.levels if each.days]
    return {words.plain(each.channel): each for each in measured}


def _level_facts(each: Level) -> Facts:
    return {
        Text("way up", "水位方向"): each.way_up,
        Text("mean of days", "日值的月平均"): each.mean,
        Text("last month's mean", "上月均值"): each.last_month,
        Text("last year's mean", "去年同期均值"): each.last_year,
        Text("percentile among earlier years", "历年同期百分位"): each.standing.percentile if each.standing else None,
    }


def _records(approved: StationMonth, now: StationMonth) -> Iterator[Change]:
    """The alerts, outages and operators' records that only one of the two has."""
    in_both = {each.name for each in approved.channels} & {each.name for each in now.channels}

    def counted(figures: StationMonth) -> Counter[AlertEpisode | Outage | Edit]:
        shared: Sequence[Outage | Edit] = [*figures.outages, *figures.edits]
        narrowed = [structs.replace(each, channels=tuple(sorted(in_both & set(each.channels)))) for each in shared]
        return Counter([*figures.alerts, *(each for each in narrowed if each.channels)])

    old, new = counted(approved), counted(now)
    yield from (Change(_described(approved, each), YES, NO) for each in old - new)
    yield from (Change(_described(now, each), NO, YES) for each in new - old)


def _described(figures: StationMonth, record: AlertEpisode | Outage | Edit) -> Text:
    ends = [words.local(figures, each) for each in (record.start_ms, record.stop_ms)]
    when = " – ".join(f"{each:%Y-%m-%d %H:%M}" for each in ends if each)
    if isinstance(record, AlertEpisode):
        return Text(f"alert {record.rule}, {when}", f"告警 {record.rule}，{when}")
    names = words.listed(record.channels)
    kind = words.EDITS[record.kind] if isinstance(record, Edit) else Text("outage", "中断")
    said = Text(f"{kind} of {names}, {when}", f"{names.zh} {kind.zh}，{when}")
    return _about(said, words.plain(record.note)) if isinstance(record, Edit) and record.note else said
