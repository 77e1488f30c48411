"""One station's pages of the printable report."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil, floor, log10

from station_agent.languages import NOTHING, Text, joined
from station_deploy.office.approvals import Review
from station_deploy.office.report import plots, remarks, tables, words
from station_deploy.office.report.figures import Assessment, ChannelMonth, Graded, Level, StationMonth
from station_deploy.office.report.markup import Markup, Styled, Writer
from station_deploy.office.report.months import Month
from station_deploy.office.report.tables import Table, headings
from station_deploy.office.report.words import Cell, class_name, number

_MOST_ROWS = 200  # of a list on paper
_DAY_COLUMNS = 10

LEVEL_HEADINGS = headings(
    """channel 通道, way up 方向, mean 月均值, on last month 较上月, on last year 较去年同期,
    against normal 与常年相比, percentile 百分位, SGI SGI, years 年数"""
)
_LEGEND = Text(
    "Points are days' values, and pale bars the range of their readings. Grey days have no value. Dashed: the limit.",
    "圆点为日值，浅色竖条为当日读数范围，灰色表示当日无值，虚线为限值。",
)


def title(review: Review) -> str:
    name = review.shown.name if review.shown else ""
    return f"{review.station} · {name}" if name and name != review.station else review.station


def pages(html: Writer, review: Review) -> Iterator[Markup]:
    yield html.tag("h2", title(review))
    figures = review.shown
    period = (
        Text(f"{figures.month}, in {figures.timezone}. ", f"{figures.month}，时区 {figures.timezone}。")
        if figures
        else ""
    )
    yield html.tag("p", period, html.tag("b", remarks.approval(review)))
    if said := list(remarks.of_station(review)):
        yield html.tag("ul", *(html.tag("li", each) for each in said), style="remarks")
    if review.changes:
        yield from _list(html, tables.CHANGES, review)
    if not figures:
        return
    for assessment in figures.assessments:
        yield from _assessment(html, assessment)
    if figures.levels:
        yield html.tag("h3", tables.LEVELS.title)
        yield html.table(LEVEL_HEADINGS, level_rows(figures))
    yield from _channels(html, figures)
    for table in (tables.ALERTS, tables.OUTAGES, tables.EDITS):
        yield from _list(html, table, review)
    if drawn := [_figure(html, figures, each) for each in figures.channels if each.high is not None]:
        pairs = [html.tag("div", *drawn[at : at + 2], style="plots") for at in range(0, len(drawn), 2)]
        heading = html.tag("h3", Text("Plots", "过程线"), f" · {review.station}")
        yield html.tag("div", heading, html.tag("p", _LEGEND, style="quiet"), pairs[0], style="whole")
        yield from pairs[1:]
        yield from _days(html, figures)


def graded_cell(assessment: Assessment, graded: Graded) -> Styled:
    unsure = graded.or_worse or not graded.water_class
    style = "bad" if (graded.water_class or 0) > assessment.target else "doubt" if unsure else ""
    return Styled(words.grade(assessment.labels, graded), style)


def verdict_cell(assessment: Assessment) -> Styled:
    clean = assessment.verdict == "meets" and not any(each.readings_over for each in assessment.indicators)
    return Styled(words.verdict(assessment), "" if clean else "bad" if assessment.verdict == "fails" else "doubt")


def worst_cell(assessment: Assessment) -> Styled:
    over = any(each.readings_over for each in assessment.indicators)
    return Styled(tables.worst_reading(assessment), "bad" if over else "")


def _assessment(html: Writer, of: Assessment) -> Iterator[Markup]:
    heading = of.title.replace(" (river)", "（河流）").replace(" (lake)", "（湖库）")
    yield html.tag("h3", Text(f"Class by {of.title}", f"水质类别：{heading}"))
    grade, style = graded_cell(of, of.grade)
    with_condition = joined(filter(None, (words.grade(of.labels, of.grade), words.condition(of))), Text(", ", "，"))
    yield html.facts(
        [
            (Text("Class", "类别"), Styled(with_condition or grade, style)),
            (Text("Based on", "评价依据"), words.basis(of)),
            (Text("Target", "目标"), class_name(of.labels, of.target)),
            (Text("Against the target", "达标情况"), verdict_cell(of)),
            (Text("Exceedances", "超标指标（倍数）"), words.exceedances(of)),
            (Text("Main pollutants", "主要污染指标"), words.with_multiples(of, of.pollutants)),
            (Text("Last month", "上月"), words.grade(of.labels, of.last_month)),
            (Text("Last year", "去年同期"), words.grade(of.labels, of.last_year)),
            (Text("Days by class", "各类别天数"), tables.days_by_class(of)),
            (Text("Worst reading", "最差单次类别"), worst_cell(of)),
        ]
    )
    yield html.table(
        headings(
            """indicator 指标, unit 单位, assessed 评价值, limit 目标限值, class 类别, multiple 超标倍数,
            valid days 有效天数, readings over 超标次数, worst reading 最差读数"""
        ),
        (
            (
                *(Styled(words.indicator(each), ""), words.unit(each.unit), each.value, Styled(words.limit(each), "n")),
                *(
                    graded_cell(of, Graded(each.water_class)),
                    each.multiple and float(f"{each.multiple:.3g}"),
                    each.days,
                ),
                *(Styled(each.readings_over, "bad" if each.readings_over else ""), each.worst),
            )
            for each in of.indicators
        ),
    )


def level_rows(figures: StationMonth) -> Iterator[Sequence[Cell | Styled]]:
    channels = {each.name: each for each in figures.channels}
    for level in figures.levels:
        channel, rank = channels[level.channel], level.standing
        unusual = rank and rank.standing not in ("below", "normal", "above", None)
        yield (
            *(_named(channel), tables.way_up(level), level.mean),
            *(
                _rise(level, level.last_month, level.last_month_days),
                _rise(level, level.last_year, level.last_year_days),
            ),
            Styled(tables.standing(level), "bad" if unusual else "" if rank and rank.standing else "doubt"),
            *((rank.percentile, rank.sgi and round(rank.sgi, 2), rank.years) if rank else (None, None, None)),
        )


def _rise(level: Level, earlier: float | None, days: int) -> Styled:
    """With the earlier month's count of days, if that is less than half of this month's."""
    if (change := tables.change(level, earlier)) is None:
        return Styled(None, "n")
    size, rise = f"{abs(change):.3f}", tables.rise(level, earlier)
    if not rise:  # no change, or the way up is not known
        said = words.plain(f"{change:+.3f}")
    else:
        said = Text(f"rose {size}", f"上升 {size}") if rise > 0 else Text(f"fell {size}", f"下降 {size}")
    thin = Text(f"{said} (only {days} d)", f"{said.zh}（仅 {days} 天）")
    return Styled(thin, "n doubt") if 2 * days < level.days else Styled(said, "n")


def _named(channel: ChannelMonth, unit: str | None = None) -> Text:
    shown = words.unit(channel.unit if unit is None else unit)
    return Text(f"{channel.label} ({shown})", f"{channel.label}（{shown.zh}）") if shown else words.plain(channel.label)


def _channels(html: Writer, figures: StationMonth) -> Iterator[Markup]:
    def rate(count: int | None, channel: ChannelMonth) -> Styled:
        share = html.text(words.share(count, channel.due))
        return Styled(None if count is None else f"{count:,} ({share})", "n" if channel.enough else "n doubt")

    def total(channel: ChannelMonth) -> Styled:
        if channel.aggregate == "mean" or channel.value is None:
            return Styled(None, "n")
        at_least = channel.aggregate == "sum" and not channel.enough
        return Styled(f"≥ {number(channel.value)}", "n doubt") if at_least else Styled(channel.value, "n")

    yield html.tag("h3", Text("Completeness and monthly values", "数据完整性与月统计"))
    yield html.table(
        headings(
            """channel 通道, interval 间隔, due 应测数, received 实收（获取率）, valid 有效（有效率）, min 最小值,
            mean 平均值, max 最大值, total or last 累计或月末值"""
        ),
        (
            (
                *(_named(each), words.interval(each), each.due),
                *(rate(each.due_received, each) if each.due else each.received,),
                *(rate(each.due_valid, each) if each.due else each.valid, each.low, each.mean, each.high, total(each)),
            )
            for each in figures.channels
        ),
    )


def _figure(html: Writer, figures: StationMonth, channel: ChannelMonth) -> Markup:
    graded = [(of, each) for of in figures.assessments for each in of.indicators if each.channel == channel.name]
    level = next((each for each in figures.levels if each.channel == channel.name), None)
    name, said = _named(channel), NOTHING
    if graded:
        assessment, indicator = graded[0]
        name, target = _named(channel, indicator.unit), class_name(assessment.labels, assessment.target)
        said = Text(f"class {target} limit {words.limit(indicator)}", f"{target.zh}限值 {words.limit(indicator)}")
        drawing = plots.plot(indicator.daily_mean, indicator.daily_low, indicator.daily_high, indicator.target_limits)
    elif channel.aggregate == "sum":
        nothing = [None] * len(channel.daily)
        said, drawing = Text("daily totals", "日累计"), plots.plot(channel.daily, nothing, nothing, [], bars=True)
    else:
        limits = plots.near(channel.alert_limits, channel.daily_low, channel.daily_high)
        downward = bool(level and level.way_up == "depth")
        drawing = plots.plot(channel.daily, channel.daily_low, channel.daily_high, limits, downward=downward)
        if named := ", ".join(map(number, channel.alert_limits)):
            said = Text(f"alerts at {named}", f"告警限值 {named}")
        if level and channel.high_ms is not None and channel.high is not None and channel.low is not None:
            low, high = (f"{words.local(figures, each):%m-%d}" for each in (channel.low_ms, channel.high_ms))
            extremes = Text(f"min on {low}, max on {high}", f"最小值 {low}，最大值 {high}")
            said = joined(filter(None, (said, extremes)), words.SEMICOLON)
    caption = html.tag("figcaption", html.tag("b", name), " ", html.tag("span", said, style="quiet"))
    return html.tag("figure", caption, Markup(drawing))


def _days(html: Writer, figures: StationMonth) -> Iterator[Markup]:
    columns: list[tuple[Text, Sequence[Cell | Styled]]] = [
        (
            Text("Class", "类别") if len(figures.assessments) == 1 else words.plain(of.name),
            [_day_class(of, day) for day in of.daily],
        )
        for of in figures.assessments
    ]
    for channel in (each for each in figures.channels if each.high is not None):
        columns.append((_named(channel), _aligned(channel.daily)))
    days = [f"{day:%m-%d}" for day in Month.parse(figures.month).days]
    yield html.tag("h3", tables.DAYS.title, f" · {figures.station}")
    tables_needed = -(-len(columns) // (_DAY_COLUMNS + 1))
    width = -(-len(columns) // tables_needed)
    for first in range(0, len(columns), width):
        names, cells = zip(*columns[first : first + width], strict=True)
        rows = zip([Styled(day, "t") for day in days], *cells, strict=True)
        yield html.table([Text("Day", "日期"), *names], rows, "days")


def _day_class(assessment: Assessment, day: Graded) -> Styled:
    cell, style = graded_cell(assessment, day)
    return Styled(cell if day.water_class else None, f"t {style}")


def _aligned(values: Sequence[float | None]) -> list[Styled]:
    """With the same decimals: those that give their range three digits and the smallest two, or fewer if enough."""
    known = [each for each in values if each is not None] or [0.0]
    span = max(known) - min(known) or max(map(abs, known)) or 1.0
    smallest = min((abs(each) for each in known if each), default=span)
    most = max(0, 3 - ceil(log10(span)), 1 - floor(log10(smallest)))
    decimals = next(
        count for count in range(most + 1) if all(round(each, count) == round(each, most) for each in known)
    )
    return [Styled(None if each is None else f"{each:.{min(decimals, 7)}f}", "n") for each in values]


def _list(html: Writer, table: Table, review: Review) -> Iterator[Markup]:
    remaining = iter(table.rows(review))
    rows = list(islice(remaining, _MOST_ROWS))
    used = [at for at in range(len(table.headings)) if any(row[at] not in (None, "") for row in rows)]
    if len(used) > 1:
        yield html.tag("h3", table.title)
        yield html.table([table.headings[at] for at in used], ([row[at] for at in used] for row in rows))
    else:
        behind = review.shown and review.shown.behind
        none = Text("None, as far as the copy reaches.", "副本覆盖范围内没有。") if behind else Text("None.", "无。")
        yield html.tag("h3", table.title, " ", html.tag("span", rows[0][used[0]] if rows else none))
    if more := sum(1 for _ in remaining):
        yield html.tag(
            "p",
            Text(f"And {more:,} more, which the workbook lists.", f"另有 {more:,} 条，见 Excel 报表。"),
            style="bad",
        )
