"""A station's month as rows of typed cells. The workbook has a sheet for each table, and the page shares several."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from station_agent.languages import NOTHING, Text, joined
from station_agent.times import HOUR_MS, MINUTE_MS
from station_deploy.office.approvals import Review
from station_deploy.office.report import remarks, words
from station_deploy.office.report.figures import Assessment, IndicatorMonth, Level, StationMonth
from station_deploy.office.report.months import Month
from station_deploy.office.report.words import NO, YES, Cell, class_name, grade, local

Row = Sequence[Cell]

NO_ALERT_RECORD = Text(
    "Not known: this copy has no full record of the month's alerts.", "未知：此副本没有本月完整的告警记录。"
)


class Table(NamedTuple):
    title: Text
    headings: list[Text]
    rows: Callable[[Review], Iterable[Row]]


def headings(pairs: str) -> list[Text]:
    """From "english 中文, english 中文"."""
    return [Text(*pair.strip().rsplit(" ", 1)) for pair in pairs.split(",")]


def _of_figures(rows: Callable[[StationMonth], Iterable[Row]]) -> Callable[[Review], Iterable[Row]]:
    return lambda review: rows(review.shown) if review.shown else ()


def _summary(review: Review) -> Iterator[Row]:
    if not (figures := review.shown):
        return
    graded = {each.channel: (of, each) for of in reversed(figures.assessments) for each in of.indicators}
    for each in figures.channels:
        said = [remarks.behind(figures) if figures.behind else NOTHING, remarks.of_channel(each)]
        assessed: Row = [None] * 4
        if each.name in graded:
            assessment, indicator = graded[each.name]
            its_class = class_name(assessment.labels, indicator.water_class) or words.NOT_ASSESSED
            assessed = indicator.value, words.unit(indicator.unit), its_class, indicator.readings_over
            said += remarks.of_indicator(figures, assessment, indicator)
        yield (
            *(each.name, words.unit(each.unit), each.valid, each.low, each.mean, each.high, *assessed),
            *(each.value, words.AGGREGATES[each.aggregate], each.due, each.received),
            *(each.due_received, words.share(each.due_received, each.due)),
            *(each.due_valid, words.share(each.due_valid, each.due)),
            *(each.interval_ms and each.interval_ms / MINUTE_MS, words.INTERVALS[each.interval_is]),
            *(each.failed, each.maintenance, each.rejected, each.spikes, each.non_detects),
            *(local(figures, each.low_ms), local(figures, each.high_ms), each.label),
            *(remarks.approval_in_short(review), joined(filter(None, said), words.SEMICOLON)),
        )


def _stations(review: Review) -> Iterator[Row]:
    figures, step = review.shown, review.approval.steps[-1] if review.approval.steps else None
    approval = (
        remarks.approval_in_short(review),
        step.by if step else None,
        local(figures, step.time_ms) if step and figures else None,
    )
    said = joined(remarks.of_station(review), Text("\n", "\n"))
    if figures:
        valid, due = valid_and_due(figures)
        counts = due, valid, words.share(valid, due), alert_count(figures), len(figures.outages)
        yield figures.name, figures.timezone, *approval, NO if figures.behind else YES, *counts, said
    else:
        yield None, None, *approval, *[None] * 6, said


def alert_count(figures: StationMonth) -> Cell:
    count = len(figures.alerts)
    return count if figures.alerts_whole else words.plain(f"≥ {count}") if count else words.NOT_KNOWN


def valid_and_due(figures: StationMonth) -> tuple[int, int]:
    return sum(each.due_valid or 0 for each in figures.channels), sum(each.due or 0 for each in figures.channels)


def worst_reading(assessment: Assessment) -> Text:
    return class_name(assessment.labels, max(each.worst_class or 0 for each in assessment.indicators))


def days_by_class(assessment: Assessment) -> Text:
    counts = Counter(assessment.daily)
    in_order = sorted(counts, key=lambda each: (each.water_class or len(assessment.labels) + 1, each.or_worse))
    named = [(grade(assessment.labels, each), counts[each]) for each in in_order]
    return joined((Text(f"{name}: {days}", f"{name.zh} {days} 天") for name, days in named), words.SEMICOLON)


def _classes(figures: StationMonth) -> Iterator[Row]:
    for each in figures.assessments:
        yield (
            *(each.name, each.title, class_name(each.labels, each.target), grade(each.labels, each.grade)),
            *(words.condition(each), words.verdict(each), words.basis(each), words.indicators(each, each.missing)),
            *(words.exceedances(each), words.with_multiples(each, each.pollutants)),
            *(grade(each.labels, each.last_month), grade(each.labels, each.last_year)),
            *(sum(indicator.readings_over for indicator in each.indicators), worst_reading(each), days_by_class(each)),
        )


def _indicators(figures: StationMonth) -> Iterator[Row]:
    for assessment in figures.assessments:
        for each in assessment.indicators:
            yield (
                *(assessment.name, words.indicator(each), each.channel, words.unit(each.unit), each.value),
                class_name(assessment.labels, each.water_class) or words.NOT_ASSESSED,
                *(*_lowest_and_highest(each), each.multiple, each.valid, each.days, each.days_needed),
                *(each.readings_over, each.days_over, each.worst, class_name(assessment.labels, each.worst_class)),
                local(figures, each.worst_ms),
                joined(remarks.of_indicator(figures, assessment, each), words.SEMICOLON),
            )


def _lowest_and_highest(each: IndicatorMonth) -> Row:
    if len(each.target_limits) != 1:
        return each.target_limits or (None, None)
    return (each.target_limits[0], None) if each.at_least else (None, each.target_limits[0])


def _days(figures: StationMonth) -> Iterator[Row]:
    days = Month.parse(figures.month).days
    for each in figures.channels:
        for row in zip(days, each.daily, each.daily_low, each.daily_high, each.daily_valid, strict=True):
            yield each.name, *row


def _daily_classes(figures: StationMonth) -> Iterator[Row]:
    for assessment in figures.assessments:
        measured = [each for each in assessment.indicators if each.daily]
        for at, day in enumerate(Month.parse(figures.month).days):
            over = [each for each in measured if (each.daily_class[at] or 0) > assessment.target]
            values = (
                joined((words.indicator(each), words.plain(f"{each.daily[at]:g}")), words.plain(" ")) for each in over
            )
            missing = [each.key for each in assessment.indicators if not each.daily or each.daily[at] is None]
            yield (
                *(assessment.name, day, grade(assessment.labels, assessment.daily[at])),
                *(words.listed(values), words.indicators(assessment, missing)),
            )


def change(level: Level, earlier: float | None) -> float | None:
    """Of the number."""
    return None if level.mean is None or earlier is None else round(level.mean - earlier, 9)


def rise(level: Level, earlier: float | None) -> float | None:
    """Of the water, so a depth that grew has fallen."""
    if (amount := change(level, earlier)) is None or not level.way_up:
        return None
    return 0.0 - amount if level.way_up == "depth" else amount


def way_up(level: Level) -> Text:
    known = {"height": Text("height", "高度"), "depth": Text("depth", "埋深")}.get(level.way_up or "", words.NOT_KNOWN)
    return Text(f"{known} (from its name)", f"{known.zh}（由名称推断）") if level.way_up_guessed else known


def standing(level: Level) -> Text:
    if level.mean is None:
        return Text("too few data", "数据不足")
    if not level.standing:
        return Text("way up not known", "方向未知")
    return words.STANDINGS.get(level.standing.standing or "", Text("too few years", "年数不足"))


def _levels(figures: StationMonth) -> Iterator[Row]:
    units = {each.name: each.unit for each in figures.channels}
    for each in figures.levels:
        rank = each.standing
        yield (
            *(each.channel, units[each.channel], way_up(each), each.mean, each.days),
            *(each.last_month, each.last_month_days, change(each, each.last_month), rise(each, each.last_month)),
            *(each.last_year, each.last_year_days, change(each, each.last_year), rise(each, each.last_year)),
            standing(each),
            *((rank.years, rank.percentile, rank.sgi, rank.normal_lower, rank.normal_upper) if rank else [None] * 5),
        )


def _alerts(figures: StationMonth) -> Iterator[Row]:
    if not figures.alerts_whole:
        yield None, None, None, None, NO_ALERT_RECORD
    for each in figures.alerts:
        end = local(figures, each.stop_ms) or Text("still open", "月末未解除")
        late = Text(f"{each.message} (found in late readings)", f"{each.message}（由迟到的读数发现）")
        severity = words.SEVERITIES[each.severity]
        yield local(figures, each.start_ms), end, each.rule, severity, late if each.late else each.message


def _channels(figures: StationMonth, names: Sequence[str]) -> Text:
    return Text("all", "全部") if len(names) == len(figures.channels) > 1 else words.listed(names)


def _outages(figures: StationMonth) -> Iterator[Row]:
    for each in figures.outages:
        yield (
            *(local(figures, each.start_ms), local(figures, each.stop_ms)),
            *(round((each.stop_ms - each.start_ms) / HOUR_MS, 2), _channels(figures, each.channels)),
            Text("no readings", "无读数") if each.silent else Text("no valid readings", "读数无效"),
        )


def _edits(figures: StationMonth) -> Iterator[Row]:
    for each in figures.edits:
        amounts = (None, None, each.first, each.second) if each.kind == "dip" else (each.first, each.second, None, None)
        yield (
            *(local(figures, each.start_ms), local(figures, each.stop_ms), words.EDITS[each.kind]),
            *(_channels(figures, each.channels), *amounts, each.by, each.note),
        )


def _approvals(review: Review) -> Iterator[Row]:
    for step in review.approval.steps:
        yield local(review.shown, step.time_ms) if review.shown else None, words.STATES[step.state], step.by, step.note


SUMMARY = Table(
    Text("Summary", "汇总"),
    headings(
        """channel 通道, unit 单位, valid 有效数, min 最小值, mean 平均值, max 最大值, assessed 评价值,
        assessed_unit 评价单位, class 类别, readings_over 超标次数, month_value 月值, month_value_is 月值类型,
        due 应测数, received 实收数, due_received 应测中实收, capture_rate 获取率, due_valid 应测中有效,
        valid_rate 有效率, interval_minutes 间隔（分钟）, interval_is 间隔来源, failed 故障, maintenance 维护,
        rejected 剔除, spikes 尖峰, non_detects 未检出, min_time 最小值时间, max_time 最大值时间, label 名称,
        approval 审核状态, remarks 备注"""
    ),
    _summary,
)
STATIONS = Table(
    Text("Stations", "站点"),
    headings(
        """name 名称, timezone 时区, approval 审核状态, by 操作人, on 操作时间, reaches_month_end 覆盖到月末,
        due 应测数, due_valid 应测中有效, valid_rate 有效率, alerts 告警数, outages 中断数, remarks 备注"""
    ),
    _stations,
)
CHANGES = Table(
    Text("Changes since approval", "审核后的变动"),
    headings("what 项目, approved 审核时, now 现在"),
    lambda review: review.changes,
)
CLASSES = Table(
    Text("Classes", "水质类别"),
    headings(
        """grade 评价, standard 标准, target 目标, class 类别, condition 水质状况, against_target 达标情况,
        based_on 评价依据, missing 缺少的指标, exceedances 超标指标（倍数）, main_pollutants 主要污染指标,
        last_month 上月, last_year 去年同期, readings_over 超标次数, worst_reading 最差单次类别,
        days_by_class 各类别天数"""
    ),
    _of_figures(_classes),
)
INDICATORS = Table(
    Text("Indicators", "评价指标"),
    headings(
        """grade 评价, indicator 指标, channel 通道, unit 单位, assessed 评价值, class 类别, lower_limit 下限,
        upper_limit 上限, multiple 超标倍数, valid 有效数, valid_days 有效天数, days_needed 所需天数,
        readings_over 超标次数, days_over 超标天数, worst 最差读数, worst_class 最差类别, worst_time 最差时间,
        remarks 备注"""
    ),
    _of_figures(_indicators),
)
LEVELS = Table(
    Text("Levels", "水位"),
    headings(
        """channel 通道, unit 单位, way_up 方向, mean 月均值, days 天数, last_month 上月, last_month_days 上月天数,
        change_on_last_month 较上月变化, rise_on_last_month 较上月上升, last_year 去年同期,
        last_year_days 去年同期天数, change_on_last_year 较去年变化, rise_on_last_year 较去年上升,
        against_normal 与常年相比, years 年数, percentile 百分位, sgi SGI, normal_from 常年下限, normal_to 常年上限"""
    ),
    _of_figures(_levels),
)
DAYS = Table(
    Text("Days", "日值"),
    headings("channel 通道, date 日期, value 日值, min 最小值, max 最大值, valid 有效数"),
    _of_figures(_days),
)
DAILY_CLASSES = Table(
    Text("Daily classes", "逐日类别"),
    headings("grade 评价, date 日期, class 类别, exceedances 超标指标, missing 缺少的指标"),
    _of_figures(_daily_classes),
)
ALERTS = Table(
    Text("Alerts", "告警"),
    headings("from 开始, until 结束, rule 规则, severity 级别, message 内容"),
    _of_figures(_alerts),
)
OUTAGES = Table(
    Text("Outages", "中断"),
    headings("from 开始, until 结束, hours 小时数, channels 通道, kind 情况"),
    _of_figures(_outages),
)
EDITS = Table(
    Text("Maintenance and corrections", "维护与修正"),
    headings(
        """from 开始, until 结束, kind 类型, channels 通道, added_at_start 起始修正量, added_at_end 结束修正量,
        dip 校测值, sensor 传感器值, by 操作人, note 备注"""
    ),
    _of_figures(_edits),
)
APPROVALS = Table(Text("Approvals", "审核记录"), headings("time 时间, state 状态, by 操作人, note 备注"), _approvals)
