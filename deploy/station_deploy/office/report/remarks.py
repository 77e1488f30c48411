"""What a reader must be told beside the figures: their approval, what they lack, and what a mean hides."""

from collections.abc import Iterator

from station_agent.languages import NOTHING, Text, joined
from station_agent.times import iso, parse_zone
from station_deploy.office.approvals import Review
from station_deploy.office.report import words
from station_deploy.office.report.figures import Assessment, ChannelMonth, IndicatorMonth, StationMonth
from station_deploy.office.report.words import class_name, number

NOT_OFFICIAL = Text(
    "This is not an official assessment. Its rules follow Chinese practice as far as that could be verified.",
    "本报告不是正式评价结果。所用规则参照国内通行做法，但未能逐条核对原文。",
)


def approval_in_short(review: Review) -> Text:
    if review.changes:
        return Text("approved; changed since", "已审核，此后有变动")
    if review.approval.state == "approved":
        return words.STATES["approved"]
    state = words.STATES[review.approval.state]
    return Text(f"not approved ({state})", state.zh)


def approval(review: Review) -> Text:
    if not review.approval.steps:
        return Text("The data are not approved.", "数据未经审核。")
    step = review.approval.steps[-1]
    when = iso(step.time_ms // 1000 * 1000, parse_zone(review.shown.timezone if review.shown else "UTC"))
    when = when.replace("T", " ")
    said = {
        "working": Text(
            f"The data are not approved. {step.by} reopened them on {when}.",
            f"数据未经审核。{step.by} 于 {when} 退回。",
        ),
        "in_review": Text(
            f"The data are not approved. {step.by} put them in review on {when}.",
            f"数据未经审核。{step.by} 于 {when} 提交审核。",
        ),
        "approved": Text(f"Approved by {step.by} on {when}.", f"已由 {step.by} 于 {when} 审核。"),
    }[step.state]
    note = Text(f"Note: {step.note}", f"备注：{step.note}") if step.note else NOTHING
    return joined(filter(None, (said, note)), words.SPACE)


def of_station(review: Review) -> Iterator[Text]:
    if review.problem:
        yield review.problem
    if review.changes:
        yield Text(
            "The month has changed since it was approved. These are the approved figures; the changes are listed.",
            "本月数据在审核后有变动。报告仍为审核时的数值，变动另行列出。",
        )
    if not (figures := review.shown):
        return
    if figures.behind:
        yield behind(figures)
    yield from (note.text for note in figures.notes)
    if absent := words.listed(each.name for each in figures.channels if each.interval_is == "absent"):
        yield Text(f"Not in service in this month: {absent}.", f"本月未投用：{absent.zh}。")
    if dead := [each.name for each in figures.channels if not each.valid and each.interval_is != "absent"]:
        names = words.listed(dead)
        yield Text(f"No valid reading of {names}.", f"{names.zh} 没有有效读数。")
    for assessment in figures.assessments:
        yield from of_assessment(figures, assessment)


def behind(figures: StationMonth) -> Text:
    if figures.reaches_ms is None:
        return Text(
            "Incomplete: the copy is not known to reach this month's end.", "数据不全：无法确认副本已覆盖到月末。"
        )
    until = f"{words.local(figures, figures.reaches_ms):%Y-%m-%d %H:%M}"
    return Text(
        f"Incomplete: the copy reaches only {until}, not the month's end.", f"数据不全：副本只到 {until}，未到月末。"
    )


def of_assessment(figures: StationMonth, assessment: Assessment) -> Iterator[Text]:
    for each in assessment.indicators:
        name = words.indicator(each)
        for remark in of_indicator(figures, assessment, each):
            yield Text(f"{name}: {remark}.", f"{name.zh}：{remark.zh}。")


def of_indicator(figures: StationMonth, assessment: Assessment, each: IndicatorMonth) -> Iterator[Text]:
    labels, target = assessment.labels, assessment.target
    if each.channel is None:
        yield Text("required, and not measured", "为必测指标，但未监测")
    elif each.value is None:
        yield Text(
            f"too few data to assess (valid days: {each.days}, needed: {each.days_needed})",
            f"数据不足，未评价（有效天数 {each.days}，需要 {each.days_needed}）",
        )
    if each.readings_over and each.worst is not None:
        worst, when = class_name(labels, each.worst_class), f"{words.local(figures, each.worst_ms):%Y-%m-%d %H:%M}"
        value = words.unit(f"{number(each.worst)} {each.unit}".strip())
        yield Text(
            f"{_count(each.readings_over, 'reading')} on {_count(each.days_over, 'day')} failed the target; "
            f"the worst was {value} (class {worst}) at {when}",
            f"{each.days_over} 天内共 {each.readings_over} 次读数超标，最差为 {when} 的 {value.zh}（{worst.zh}）",
        )
    if each.unusable_over:
        yield Text(
            f"{_count(each.unusable_over, 'reading')} beyond the limit left out as failed, rejected or in maintenance",
            f"另有 {each.unusable_over} 次超限读数因故障、剔除或维护未参与评价",
        )
    if each.water_class and (each.class_unrounded or 0) > max(each.water_class, target):
        unrounded = class_name(labels, each.class_unrounded)
        yield Text(f"without rounding its class would be {unrounded}", f"如不修约则为{unrounded.zh}")
    if each.water_class and (each.class_at_worst or 0) > max(each.water_class, target):
        worst = class_name(labels, each.class_at_worst)
        yield Text(
            f"results given as <x or >x, or past the last limit, allow class {worst}",
            f"含“<x”“>x”或超出末级限值的结果，最差可能为{worst.zh}",
        )
    if each.modelled:
        yield Text("includes values from a model", "含模型估算值")


def of_channel(channel: ChannelMonth) -> Text:
    if channel.interval_is == "absent":
        return words.INTERVALS["absent"]
    if not channel.valid:
        return Text("no valid reading", "没有有效读数")
    if channel.enough:
        return NOTHING
    if channel.aggregate == "sum":
        return Text("days are missing, so the true total may be higher", "有缺测日，实际累计值可能更大")
    return Text("too few data to stand for the month", "数据不足，不能代表全月")


def _count(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
