"""The report as one HTML file for A4 paper. It has no script, and loads nothing."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from station_agent.languages import NOTHING, Text, joined
from station_deploy.office.approvals import Review
from station_deploy.office.report import remarks, station_pages, tables, words
from station_deploy.office.report.markup import Markup, Styled, Writer
from station_deploy.office.report.network import Report
from station_deploy.office.report.station_pages import graded_cell, verdict_cell
from station_deploy.office.report.tables import headings
from station_deploy.office.report.words import Cell

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def printable(report: Report) -> bytes:
    html = Writer(report.language)
    style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    parts = [
        f'<!doctype html>\n<html lang="{"zh-CN" if report.language == "zh" else "en"}"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"{html.tag('title', report.title)}<style>{style}</style></head><body>",
        html.tag("header", html.tag("h1", report.title), html.tag("p", report.imprint, style="quiet")),
    ]
    if len(report.reviews) > 1:
        parts.append(html.tag("section", *_overview(html, report)))
    parts += [html.tag("section", *station_pages.pages(html, review)) for review in report.reviews]
    rules = html.tag("ol", *(html.tag("li", rule) for rule in report.rules))
    parts += [
        html.tag("section", html.tag("h2", Text("Rules used", "所用规则")), rules, style="rules"),
        "</body></html>\n",
    ]
    return "\n".join(parts).encode(errors="replace")


def _overview(html: Writer, report: Report) -> Iterator[Markup]:
    reviews = report.reviews
    shown = [review.shown for review in reviews if review.shown]
    yield html.tag("h2", Text("The network", "全网概况"))
    yield html.tag("p", _counted(Text("Stations", "站点"), [remarks.approval_in_short(each) for each in reviews]))
    if assessments := [(figures, each) for figures in shown for each in figures.assessments]:
        yield html.tag("p", _counted(Text("Targets", "达标情况"), [words.verdict(each) for _, each in assessments]))
    yield html.table(
        headings(
            """station 站点, approval 审核状态, valid / due 有效/应测, valid rate 有效率, alerts 告警,
            outages 中断, data 数据"""
        ),
        map(_station_row, reviews),
    )
    if assessments:
        yield html.tag("h3", tables.CLASSES.title)
        yield html.table(
            headings(
                """station 站点, target 目标, class 类别, indicators 指标数, against target 达标情况,
                exceedances 超标指标（倍数）, worst reading 最差单次, last month 上月, last year 去年同期"""
            ),
            (
                (
                    figures.station if len(figures.assessments) == 1 else f"{figures.station} ({each.name})",
                    *(words.class_name(each.labels, each.target), graded_cell(each, each.grade)),
                    Styled(f"{len(each.indicators) - len(each.missing)} / {each.of_indicators}", "n"),
                    *(verdict_cell(each), words.exceedances(each), station_pages.worst_cell(each)),
                    *(words.grade(each.labels, each.last_month), words.grade(each.labels, each.last_year)),
                )
                for figures, each in assessments
            ),
        )
    if levels := [(figures.station, *row) for figures in shown for row in station_pages.level_rows(figures)]:
        yield html.tag("h3", tables.LEVELS.title)
        yield html.table([*headings("station 站点"), *station_pages.LEVEL_HEADINGS], levels)


def _counted(what: Text, kinds: list[Text]) -> Text:
    counts = (Text(f"{count} {kind}", f"{kind.zh} {count} 个") for kind, count in Counter(kinds).most_common())
    said = joined(counts, Text(" · ", "；"))
    return Text(f"{what}: {said}", f"{what.zh}：{said.zh}")


def _station_row(review: Review) -> list[Cell | Styled]:
    approval = Styled(remarks.approval_in_short(review), "bad" if review.changes else "")
    if not (figures := review.shown):
        return [review.station, approval, None, None, None, None, Styled(Text("cannot be read", "无法读取"), "bad")]
    valid, due = tables.valid_and_due(figures)
    thin = words.listed(each.name for each in figures.channels if not each.enough and each.interval_is != "absent")
    inferred = any(each.interval_is == "inferred" for each in figures.channels)
    data = [
        Text("copy stops before the month's end", "副本未到月末") if figures.behind else NOTHING,
        Text(f"gaps in {thin}", f"{thin.zh} 缺测较多") if thin and not figures.behind else NOTHING,
        Text("intervals inferred", "间隔为推断值") if inferred else NOTHING,
    ]
    return [
        *(station_pages.title(review), approval, Styled(f"{valid:,} / {due:,}", "n"), words.share(valid, due)),
        *(tables.alert_count(figures), len(figures.outages)),
        Styled(joined(filter(None, data), words.SEMICOLON), "doubt"),
    ]
