"""What a rule on an event detector says."""

SENTENCES = {
    "event_water": (
        "The water has been unusual since {since}: {moves}. Several channels moved together, so it is probably the "
        "water itself. Take a sample.",
        "自 {since} 起水质异常：{moves}。多个通道同时变化，很可能是水体本身的变化。请取样。",
    ),
    "event_sensor": (
        "One channel has been unusual since {since}: {moves}. No other moved with it, so it may be the sensor. "
        "Check it, and take a sample if it is sound.",
        "自 {since} 起有一个通道异常：{moves}。其他通道未同时变化，可能是传感器的问题。请检查；若传感器正常，请取样。",
    ),
    "event_rain": (
        "Since {since}: {moves}. It has rained, so this is probably a storm.",
        "自 {since} 起：{moves}。此前有降雨，很可能是降雨所致。",
    ),
    "event_level": (
        "Since {since}: {moves}. The level or flow is rising, so this is probably a storm.",
        "自 {since} 起：{moves}。水位或流量正在上涨，很可能是降雨所致。",
    ),
    "event_up": (
        "{name} rose to {value}, {by} above the expected {expected}",
        "{name} 升至 {value}，比预期的 {expected} 高 {by}",
    ),
    "event_down": (
        "{name} fell to {value}, {by} below the expected {expected}",
        "{name} 降至 {value}，比预期的 {expected} 低 {by}",
    ),
    "event_separator": ("; ", "；"),
    "event_back": (
        "What was unusual since {since} is over: {names} came back.",
        "{since} 开始的异常已结束：{names} 已恢复。",
    ),
    "event_settled": (
        "What changed at {since} has not come back ({names}). From now on, the new level is taken as the usual one.",
        "{since} 开始的变化没有恢复（{names}）。此后将以新的水平作为常态。",
    ),
    "event_unseen": (
        "It is not known whether what began at {since} is over: readings of {names} were interrupted.",
        "无法确定 {since} 开始的异常是否已结束：{names} 的数据曾中断。",
    ),
    "event_withdrawn": (
        "What began at {since} no longer counts as unusual: the readings or the model have been revised.",
        "{since} 开始的情况不再视为异常：数据或模型已更新。",
    ),
    "detector_failed": ("the model {model} cannot run: {why}.", "模型 {model} 无法运行：{why}。"),
    "detector_starved": (
        "none of its channels ({names}) has a fresh, usable reading.",
        "其通道（{names}）均没有最新的可用数据。",
    ),
}
