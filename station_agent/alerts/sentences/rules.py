"""What the user's rules say: on a channel, a grade or a forecast."""

SENTENCES = {
    "below": ("{name} is {value}, below the limit of {limit}.", "{name} 为 {value}，低于限值 {limit}。"),
    "above": ("{name} is {value}, above the limit of {limit}.", "{name} 为 {value}，高于限值 {limit}。"),
    "back": ("{name} is back to {value}.", "{name} 已恢复至 {value}。"),
    "rises": (
        "{name} has risen by {value} within {within}; the limit is {limit}.",
        "{name} 在 {within}内上升 {value}，限值为 {limit}。",
    ),
    "falls": (
        "{name} has fallen by {value} within {within}; the limit is {limit}.",
        "{name} 在 {within}内下降 {value}，限值为 {limit}。",
    ),
    "steady": (
        "{name} has steadied: it changed by {value} within {within}.",
        "{name} 已趋稳：{within}内变化 {value}。",
    ),
    "water_low": ("This is a depth, so the water is low.", "该值为埋深，即水位偏低。"),
    "water_high": ("This is a depth, so the water is high.", "该值为埋深，即水位偏高。"),
    "water_falling": ("This is a depth, so the water is falling.", "该值为埋深，即水位正在下降。"),
    "water_rising": ("This is a depth, so the water is rising.", "该值为埋深，即水位正在上升。"),
    "worse": (
        "Water quality is {label}{or_worse}, and should be class {limit} or better. Decided by {causes}.",
        "水质为{label}{or_worse}，应达到 {limit} 类或更好。定类指标：{causes}。",
    ),
    "better": ("Water quality is back to {label}.", "水质已恢复至{label}。"),
    "class": ("class {label}", " {label} 类"),
    "beyond_class": ("worse than class {label}", "劣 {label} 类"),
    "or_worse": (" or worse (no fresh {missing})", "或更差（缺少 {missing} 的最新数据）"),
    "unfamiliar": (
        "The water is unlike any that model {name} was trained on. Check the sensors and take a sample.",
        "当前水样与模型 {name} 的训练样本均不相似。请检查传感器并取样。",
    ),
    "familiar": ("Model {name} recognises the water again.", "模型 {name} 已能识别当前水样。"),
    "forecast_below": (
        "{name} is forecast to go below {limit} by {day} ({chance} chance); the lowest forecast is {value}.",
        "预计 {name} 将在 {day} 前低于 {limit}（概率 {chance}），最低预报值 {value}。",
    ),
    "forecast_above": (
        "{name} is forecast to go above {limit} by {day} ({chance} chance); the highest forecast is {value}.",
        "预计 {name} 将在 {day} 前高于 {limit}（概率 {chance}），最高预报值 {value}。",
    ),
    "chance_below": (
        "{name} has a {chance} chance of going below {limit} by {day}; the lowest forecast is {value}.",
        "{name} 在 {day} 前低于 {limit} 的概率为 {chance}，最低预报值 {value}。",
    ),
    "chance_above": (
        "{name} has a {chance} chance of going above {limit} by {day}; the highest forecast is {value}.",
        "{name} 在 {day} 前高于 {limit} 的概率为 {chance}，最高预报值 {value}。",
    ),
    "forecast_clear": (
        "{name} is no longer expected to pass {limit} ({chance} chance by {day}).",
        "预计 {name} 不再越过 {limit}（{day} 前的概率为 {chance}）。",
    ),
    "season_low": (
        "The water is low for the season: {name} has averaged {value} in {month}, "
        "percentile {percentile} among {years} years; the limit is {limit}.",
        "水位低于常年同期：{name} 在 {month} 的均值为 {value}，"
        "在 {years} 年中处于第 {percentile} 百分位，限值为 {limit}。",
    ),
    "season_high": (
        "The water is high for the season: {name} has averaged {value} in {month}, "
        "percentile {percentile} among {years} years; the limit is {limit}.",
        "水位高于常年同期：{name} 在 {month} 的均值为 {value}，"
        "在 {years} 年中处于第 {percentile} 百分位，限值为 {limit}。",
    ),
    "season_low_ahead": (
        "The water is expected to be low for the season: {name} is to average {value} in {month}, "
        "percentile {percentile} among {years} years; the limit is {limit}.",
        "预计水位将低于常年同期：{name} 在 {month} 的预测均值为 {value}，"
        "在 {years} 年中处于第 {percentile} 百分位，限值为 {limit}。",
    ),
    "season_high_ahead": (
        "The water is expected to be high for the season: {name} is to average {value} in {month}, "
        "percentile {percentile} among {years} years; the limit is {limit}.",
        "预计水位将高于常年同期：{name} 在 {month} 的预测均值为 {value}，"
        "在 {years} 年中处于第 {percentile} 百分位，限值为 {limit}。",
    ),
    "season_clear": (
        "{name} is back inside its limit for the season: percentile {percentile} in {month}.",
        "{name} 已回到同期限值以内：{month} 处于第 {percentile} 百分位。",
    ),
    "month_mean": ("The monthly mean of {name}", "{name} 的月均值"),
    "year_mean": ("The annual mean of {name}", "{name} 的年均值"),
    "late_over": (
        "Readings that came late show a breach from {since} to {until}. At its worst: {worst}",
        "迟到的数据显示 {since} 至 {until} 曾超限。最严重时：{worst}",
    ),
    "late_open": (
        "Readings that came late show a breach since {since}. At its worst: {worst}",
        "迟到的数据显示自 {since} 起超限。最严重时：{worst}",
    ),
    "late_summary": (
        "Readings that came late show more breaches between {since} and {until}: {count} in all. Look at the chart.",
        "迟到的数据显示 {since} 至 {until} 之间另有 {count} 次超限。请查看图表。",
    ),
    "late_end": ("What began at {since} was over by {until}.", "{since} 开始的超限已于 {until} 结束。"),
    "changed": ("The rule was changed, and starts afresh.", "规则已修改，将重新判断。"),
    "blind": ("Rule {rule} cannot see the water: {cause}", "规则 {rule} 无法判断水情：{cause}"),
    "sees": ("Rule {rule} sees the water again.", "规则 {rule} 已恢复判断。"),
    "no_source": (
        "{name} has no source, and an import raises no alert. Give the channel a source, or remove the rule.",
        "{name} 没有数据源，而导入的数据不会触发告警。请为该通道配置数据源，或删除此规则。",
    ),
    "no_import": ("no result for {name} has been imported in time.", "{name} 的检测结果未按时导入。"),
    "serviced": (
        "for {age}, {name} has been in maintenance by its own account, or has repeated a result from maintenance.",
        "{name} 已有 {age}处于仪器自报的维护状态，或一直重复维护期间的结果。",
    ),
    "unsettled": (
        "for {age}, {name} has given only a detection or range limit that leaves the rule open. Check its range.",
        "{name} 已有 {age}只给出检出限或量程限，无法据此判断。请检查量程。",
    ),
    "no_model": (
        "the model {model} is not installed. Run `station-agent models install BUNDLE`.",
        "模型 {model} 未安装。请运行 `station-agent models install BUNDLE`。",
    ),
    "stale_forecast": (
        "forecast {name} lacks recent input, so it has nothing to say of the days ahead.",
        "预报 {name} 缺少最新的输入数据，无法给出未来几天的结果。",
    ),
    "unreliable": ("forecast {name} cannot be trusted. {note}", "预报 {name} 不可信。{note}"),
    "no_outlook": (
        "forecast {name} has no outlook. Train its model again, on days or months, with --target-is height or "
        "--target-is depth, whichever the channel measures.",
        "预报 {name} 没有季节展望。请用日或月数据重新训练模型，并按通道的测量方式加上 --target-is height 或 "
        "--target-is depth。",
    ),
    "unranked": (
        "forecast {name} has too few years of record to rank {month}. Train its model on a longer record.",
        "预报 {name} 的记录年数太少，无法对 {month} 排位。请用更长的记录训练模型。",
    ),
    "unexplained": (
        "the drivers of forecast {name} do not explain the site, so its coming months cannot be trusted.",
        "预报 {name} 的驱动因子不能解释该站点的变化，未来几个月的结果不可信。",
    ),
    "out_of_reach": (
        "{years} years of record give only the percentiles {low} to {high}. Move the limit inside them.",
        "{years} 年的记录只能给出第 {low} 至 {high} 百分位。请把限值设在此范围内。",
    ),
    "short_window": (
        "no step of forecast {name} fits within {within}. Lengthen `within`, or train with --period hour.",
        "预报 {name} 在 {within}内没有预报时段。请增大 `within`，或用 --period hour 训练。",
    ),
}
