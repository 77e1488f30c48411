"""The rules of a report, in sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from station_agent.languages import Text
from station_deploy.office.report.assessment import decimals_of
from station_deploy.office.report.figures import StationMonth
from station_deploy.office.report.settings import Rules

_NON_DETECTS = {
    "half": Text("half its limit", "检出限的一半"),
    "limit": Text("its limit", "检出限"),
    "zero": Text("zero", "零"),
}
_FIXED = (
    Text(
        "Times and days are the station's own. Values are corrected. A reading is valid unless it failed a check, was "
        "rejected or was taken in maintenance.",
        "时间和日界按站点时区。数值均已修正。未通过检查、被剔除或处于维护期间的读数为无效读数。",
    ),
    Text(
        "Capture rate = received / due, and valid rate = valid / due, over the whole month. Extra readings do not make "
        "up for missed ones. An interval that the settings do not state is inferred from the readings. A held value is "
        "due once a day.",
        "获取率 = 实收数 / 应测数，有效率 = 有效数 / 应测数，均按全月计。加密读数不抵消缺测。"
        "未设定的采样间隔由读数推断。保持值通道每天应测一次。",
    ),
    Text(
        "Min, mean and max are of all valid readings as stored, with spikes, and with <x as x. A day's value leaves "
        "out lone spikes. A total counts for the day of its interval, and a day's total needs 90% of the day.",
        "最小值、平均值和最大值按全部有效读数计，含尖峰，“<x”按 x 计。日值不含孤立尖峰。累计量计入其时段所在的日期，"
        "日累计值需覆盖全天的 90%。",
    ),
    Text(
        "An outage is a time without a valid reading, longer than an hour and than 2.5 intervals.",
        "中断指没有有效读数的时间超过 1 小时且超过 2.5 个采样间隔。",
    ),
)
_CLASS = Text(
    "The worst indicator decides the class. If one has too few data, the class is “or worse” and never meets its "
    "target. Multiple = (value − limit) / limit, with none for pH or oxygen. Main pollutants are up to three that are "
    "worse than the standard's acceptable class: cyanide and heavy metals first, then by class and by multiple of that "
    "class's limit. Single readings are held against the target unrounded, spikes included.",
    "按单因子法定类。任一指标数据不足时，类别记为“或更差”，不判为达标。"
    "超标倍数 =（评价值 − 限值）/ 限值，pH 和溶解氧不计倍数。"
    "主要污染指标为劣于标准合格类别的至多三项：氰化物和重金属优先，其余按类别和相对该类限值的倍数排序。"
    "单次读数不修约，含尖峰，直接与目标限值比较。",
)
_LEVEL = Text(
    "A level is the mean of its days, and a rise is more water, in a depth too. It is ranked among the same month of "
    "the earlier years, if that makes five: percentile = 100 (rank − 0.5) / years, and the SGI is its normal quantile. "
    "Normal is the 25th to the 75th percentile.",
    "月水位为日值的平均；“上升”指水量增加，埋深也如此。"
    "与往年同月合计满五年时进行排位：百分位 = 100 ×（秩 − 0.5）/ 年数，"
    "SGI 为其标准正态分位数。第 25 至 75 百分位为正常。",
)


def rules_used(stations: Sequence[StationMonth]) -> list[tuple[Text, list[str]]]:
    """Each rule, and the stations that it holds for where it has a rival: an approved month keeps the rules it had."""
    users: dict[Text, list[str]] = defaultdict(list)
    for figures in stations:
        for sentence in dict.fromkeys(_sentences(figures)):
            users[sentence].append(figures.station)
    alike = all(each.rules == stations[0].rules for each in stations)
    return [(sentence, [] if alike or len(ids) == len(stations) else ids) for sentence, ids in users.items()]


def _sentences(figures: StationMonth) -> Iterator[Text]:
    rules = figures.rules
    yield from _FIXED
    yield Text(
        f"A valid day has {rules.day_percent:g}% of its due readings. A month is assessed if {rules.month_percent:g}% "
        "of its days are valid, or of the readings due where they are less than daily.",
        f"有效读数达到应测数的 {rules.day_percent:g}% 为有效日。有效日达到当月天数（采样间隔超过一天时为应测次数）的 "
        f"{rules.month_percent:g}% 才作月评价。",
    )
    for assessment in figures.assessments:
        yield _means(rules)
        yield _rounding(assessment.standard, assessment.title.partition(" (")[0], rules)
        yield _CLASS
        if rules.required:
            yield Text(f"Required indicators: {', '.join(rules.required)}.", f"必测指标：{'、'.join(rules.required)}。")
    if figures.levels:
        yield _LEVEL


def _means(rules: Rules) -> Text:
    counts_as, of_ions = _NON_DETECTS[rules.non_detect], rules.ph_mean == "hydrogen"
    return Text(
        f"An assessment value is the mean of all valid readings but lone spikes. A non-detect counts as {counts_as}, "
        f"or as zero if it states no limit. pH is {'−log10 of the mean of 10^−pH' if of_ions else 'a plain mean'}.",
        f"评价值为除孤立尖峰外全部有效读数的平均值。未检出按{counts_as.zh}计，未给出检出限的按零计。"
        f"pH {'按氢离子浓度平均后取负对数' if of_ions else '取算术平均'}。",
    )


def _rounding(standard: str, title: str, rules: Rules) -> Text:
    if not rules.rounded:
        return Text(f"{title}: values are graded unrounded.", f"{title}：评价值不修约。")
    decimals = ", ".join(f"{key} {count}" for key, count in decimals_of(standard, rules).items())
    return Text(
        f"{title}: values are rounded half to even, to at most {rules.digits} significant digits"
        f"{decimals and f' and to these decimals: {decimals}'}. The rounded value is graded.",
        f"{title}：评价值按“四舍六入五成双”修约，至多 {rules.digits} 位有效数字"
        f"{decimals and f'，小数位数为 {decimals}'}。按修约后的值定类。",
    )
