"""What an operator is told about a forecast, in each of the station's languages."""

from typing import Any

from msgspec import Struct

from station_agent.forecasting.periods import counted
from station_agent.models.manifest import Period

# English, then Chinese.
_SENTENCES = {
    "stale": (
        "No forecast: '{name}' is stale. It has no value for {day}; its latest is for {latest}.",
        "暂无预报：“{name}”的数据已过期。缺少 {day} 的值，最近的值是 {latest} 的。",
    ),
    "trained_later": (
        "No forecast: '{name}' is stale. It has no value for {day}; the model was trained after that.",
        "暂无预报：缺少“{name}”在 {day} 的值，模型的训练数据晚于该日期。",
    ),
    "no_drivers": (
        "No forecast: the level is carried from its last measurement by {names}, and none has a value for {day}.",
        "暂无预报：两次实测之间的水位由 {names} 推算，但缺少 {day} 的值。",
    ),
    "dip_overdue": (
        "Degraded: '{name}' was last measured {days} days ago, and is usually measured every {usual}. Take a dip.",
        "预报质量下降：“{name}”已有 {days} 天未实测，通常每 {usual} 天实测一次。请安排人工测量。",
    ),
    "target_gap": (
        "Degraded: '{name}' is missing for {missing} of the last {span}; a straight line stands in.",
        "预报质量下降：最近 {span}中，“{name}”有 {missing} 个值缺测，已用直线插补。",
    ),
    "driver_gap": (
        "Degraded: '{name}' is missing for {missing} of the last {span}; climatology stands in.",
        "预报质量下降：最近 {span}中，“{name}”有 {missing} 个值缺测，已用常年值代替。",
    ),
    "plan_gap": (
        "Degraded: '{name}' is missing for {missing} of the next {span}; climatology stands in.",
        "预报质量下降：未来 {span}中，“{name}”缺少 {missing} 个值，已用常年值代替。",
    ),
    "no_weather": (
        "Degraded: there is no weather forecast of '{name}'; climatology stands in, and the intervals are wider.",
        "预报质量下降：没有“{name}”的天气预报，已用常年值代替，预报区间相应加宽。",
    ),
    "old_weather": (
        "Degraded: the weather forecast of '{name}' has not been renewed for {span}.",
        "预报质量下降：“{name}”的天气预报已有 {span}未更新。",
    ),
    "recent_glitch": (
        "Degraded: '{name}' has had a glitch in the last {span}; the training data stand in.",
        "预报质量下降：最近 {span}中，“{name}”出现过异常值，已用训练数据代替。",
    ),
    "scenario": (
        "A scenario, not a pure forecast: it takes the coming {names} as given.",
        "这是情景分析而非单纯的预报：未来的 {names} 按给定值计算。",
    ),
    "in_sample": (
        "The model was trained on the days before {day}, so its forecasts of those days look better than real ones "
        "would.",
        "模型用 {day} 之前的数据训练，因此对这些日期的预报会显得比实际更准。",
    ),
    "other_datum": (
        "'{name}' reads {offset:+.4g} from the training data, which is taken to be another datum. "
        "If it is another unit or convention, or another site, train the model again.",
        "“{name}”与训练数据相差 {offset:+.4g}，按基准面不同处理。若是单位、计量方式或站点不同，请重新训练模型。",
    ),
    "far_level": (
        "The levels disagree: '{name}' is {value:.6g}, and the model was trained on {lowest:.6g} to {highest:.6g}. "
        "Do not rely on this forecast. After a flood or a fault this passes. If the sensor measures from another zero, "
        "add the difference with: station-agent correct {name} --offset AMOUNT --from DATE (in a table, add it to the "
        "column), or train the model again on this sensor's readings.",
        "水位不一致：“{name}”为 {value:.6g}，而模型的训练数据为 {lowest:.6g} 至 {highest:.6g}。本次预报不可靠。"
        "若因洪水或故障所致，过后会自行恢复。若传感器的零点不同，请用 station-agent correct {name} --offset 差值 "
        "--from 日期 加上差值，或用该传感器的数据重新训练模型。",
    ),
    "other_record": (
        "The levels disagree: on the dates that both have, '{name}' differs from the training data, and not by a "
        "steady amount. If the sensor was faulty then, take those readings out with: station-agent reject {name}. "
        "If it is another unit, convention or site, train the model again on this sensor's readings.",
        "水位不一致：在两者都有数据的日期，“{name}”与训练数据不同，且差值不固定。若当时传感器有故障，请用 "
        "station-agent reject {name} 剔除这些读数。若是单位、计量方式或站点不同，请用该传感器的数据重新训练模型。",
    ),
    "unexplained": (
        "Warning: the drivers do not explain this site. Simulated from them alone, its levels have an NSE of {nse:.2f} "
        "in validation. Something else moves the water, such as pumping that is not in the record, or a trend. Do not "
        "rely on answers for months or years ahead.",
        "警告：现有驱动因子不能解释该站点的变化。仅用它们模拟，验证期的纳什效率系数为 {nse:.2f}。水位还受其他因素影响，"
        "如未记录的开采或长期趋势。数月至数年的结果不可靠。",
    ),
    "narrow_intervals": (
        "Warning: in validation only {coverage:.0%} of the levels lay inside the long-range 90% interval, so the site "
        "may be changing. Take the intervals and chances as too sure.",
        "警告：验证期只有 {coverage:.0%} 的水位落在长期 90% 区间内，站点条件可能正在变化。区间和概率偏于乐观。",
    ),
    "short_record": (
        "Warning: {years:.1f} years of levels cannot show a slow response or a drought. Long-range effects may be "
        "larger than the model says.",
        "警告：{years:.1f} 年的水位记录不足以反映缓慢的响应或干旱。长期影响可能大于模型的结果。",
    ),
    "drifted": (
        "Warning: '{name}' has lately lain {error:+.3g} from what its drivers give, beyond validation's errors. "
        "That difference is taken to last. If the site has changed, train the model again.",
        "警告：“{name}”与驱动因子推算的值相差 {error:+.3g}，超出验证期的误差范围，按持续存在处理。"
        "若站点条件已改变，请重新训练模型。",
    ),
    "few_weather_years": (
        "Warning: the record has too few whole years of weather ({years}), so the range of the coming levels is too "
        "narrow.",
        "警告：记录中完整的气象年份太少（{years} 年），未来水位的范围偏窄。",
    ),
    "year_of_gaps": (
        "Degraded: '{name}' is missing for {share:.0%} of the last year; climatology stands in.",
        "预报质量下降：最近一年中，“{name}”有 {share:.0%} 缺测，已用常年值代替。",
    ),
    "unranked": (
        "The level is not ranked: that takes {fewest} years with this month, and the record has {years}.",
        "水位未作排位：至少需要 {fewest} 年的同月数据，而记录中只有 {years} 年。",
    ),
    "few_years": (
        "The ranking rests on only {years} years, which cannot show an extreme.",
        "排位仅依据 {years} 年的数据，不足以反映极端情况。",
    ),
    "glitches": (
        "Left out {count} of the values of '{name}' as glitches; the first is {value:g} on {day}.",
        "“{name}”有 {count} 个值不可能是真实值，已剔除；第一个是 {day} 的 {value:g}。",
    ),
}
_CHINESE_PERIODS: dict[Period, str] = {"hour": "小时", "day": "天", "month": "个月", "year": "年"}


class Span(Struct, frozen=True):
    """A number of hours, days, months or years, as a fact of a note."""

    count: int
    period: Period

    def text(self, language: str) -> str:
        if language == "zh":
            return f"{self.count} {_CHINESE_PERIODS[self.period]}"
        return counted(self.count, self.period)


class Note(Struct, frozen=True):
    """One of the sentences, and the facts that fill it in."""

    kind: str
    facts: dict[str, Any]

    def text(self, language: str = "en") -> str:
        english, chinese = _SENTENCES[self.kind]
        facts = {name: fact.text(language) if isinstance(fact, Span) else fact for name, fact in self.facts.items()}
        return (chinese if language == "zh" else english).format(**facts)


def note(kind: str, **facts: object) -> Note:
    return Note(kind, facts)
