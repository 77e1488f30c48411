"""Everything an alert can say, in each language."""

from typing import Literal

from station_agent.records import NOT_DETECTED, QUALIFIERS

Language = Literal["en", "zh"]

_SENTENCES = {
    "below": ("{name} is {value}, below the limit of {limit}.", "{name} 为 {value}，低于限值 {limit}。"),
    "above": ("{name} is {value}, above the limit of {limit}.", "{name} 为 {value}，高于限值 {limit}。"),
    "back": ("{name} is back to {value}.", "{name} 已恢复至 {value}。"),
    "rises": (
        "{name} has risen by {value} within {within}; the limit is {limit}.",
        "{name} 在 {within} 内上升 {value}，限值为 {limit}。",
    ),
    "falls": (
        "{name} has fallen by {value} within {within}; the limit is {limit}.",
        "{name} 在 {within} 内下降 {value}，限值为 {limit}。",
    ),
    "steady": (
        "{name} has steadied: it changed by {value} within {within}.",
        "{name} 已趋稳：{within} 内变化 {value}。",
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
    "forecast_clear": (
        "{name} is no longer likely to pass {limit} ({chance} chance).",
        "{name} 已不太可能越过 {limit}（概率 {chance}）。",
    ),
    "silent": (
        "No data from {name} for {age}{cause}. Check its power, cable and link.",
        "{name} 已有 {age} 没有数据{cause}。请检查供电、线缆和通信。",
    ),
    "heard": ("{name} is sending data again.", "{name} 已恢复发送数据。"),
    "outside_span": (
        "The {name} sensor reads {value}, which is not valid. This is a sensor fault, not bad water: check the probe.",
        "{name} 传感器读数为 {value}，该值无效。这是传感器故障而非水质问题，请检查探头。",
    ),
    "no_value": (
        "The {name} sensor gives no value. This is a sensor fault, not bad water: check the probe.",
        "{name} 传感器没有给出数值。这是传感器故障而非水质问题，请检查探头。",
    ),
    "absent": (
        "No {name} for {age}, though {source} still sends data. Check the probe, and the channel's settings.",
        "{source} 仍在发送数据，但已有 {age} 没有 {name}。请检查探头和通道设置。",
    ),
    "recovered": ("The {name} sensor works again and reads {value}.", "{name} 传感器已恢复，读数为 {value}。"),
    "unskilled": (
        'Forecast {name} has done worse than "tomorrow equals today" over its last {count} forecasts. Retrain it.',
        "预报 {name} 最近 {count} 次的表现不如“明天等于今天”。请重新训练。",
    ),
    "skilled": ('Forecast {name} is no longer worse than "tomorrow equals today".', "预报 {name} 的表现已恢复。"),
    "job_failed": (
        "{name} could not be computed: {cause}. It will be tried again.",
        "{name} 计算失败：{cause}。稍后将重试。",
    ),
    "job_done": ("{name} was computed again.", "{name} 已恢复计算。"),
    "rolled_back": (
        "Version {failed} of model {name} failed ({cause}), so version {active} is active again. Send a new model.",
        "模型 {name} 的版本 {failed} 运行失败（{cause}），已回退到版本 {active}。请推送新模型。",
    ),
    "replaced": ("Model {name} is now at version {active}.", "模型 {name} 现为版本 {active}。"),
    "disk_low": (
        "The disk has {free} MB left{days}. Free some space or fit a larger card.",
        "磁盘仅剩 {free} MB{days}。请清理空间或更换更大的存储卡。",
    ),
    "days_left": (", enough for about {days} days", "，约可再用 {days} 天"),
    "disk_fine": ("The disk has {free} MB free again.", "磁盘可用空间已恢复至 {free} MB。"),
    "unwritable": (
        "The database cannot be written ({cause}). Alerts continue and readings wait in memory. "
        "Free some space or replace the card, and do not restart before then.",
        "数据库无法写入（{cause}）。告警继续发送，读数暂存于内存。请清理空间或更换存储卡，在此之前不要重启。",
    ),
    "locked": (
        "Another program is holding the database ({cause}). Alerts continue and readings wait in memory. "
        "Close that program, and do not restart before then.",
        "数据库被其他程序占用（{cause}）。告警继续发送，读数暂存于内存。请关闭该程序，在此之前不要重启。",
    ),
    "salvaging": (
        "The database is damaged ({cause}), and what can be read is being recovered. Alerts continue and readings "
        "wait in memory. Do not restart meanwhile.",
        "数据库已损坏（{cause}），正在恢复可读取的数据。告警继续发送，读数暂存于内存。在此期间不要重启。",
    ),
    "writable": ("The database is being written again.", "数据库已恢复写入。"),
    "damaged": (
        "The database was damaged. It is kept as {name}, and {count} readings were recovered into a new one. "
        "Replace the card, then acknowledge this alert.",
        "数据库已损坏，原文件保留为 {name}，已恢复 {count} 条读数到新数据库。请更换存储卡，然后确认此告警。",
    ),
    "noted": ("An operator has taken note of this.", "值班人员已知悉。"),
    "removed": ("This alert is no longer configured.", "该告警已不在配置中。"),
    "reminder": ("Still open after {age}.", "已持续 {age}，仍未解除。"),
    "test": ("This is a test alert. Nothing is wrong.", "这是一条测试告警，无需处理。"),
    "test_over": ("The test alert is over.", "测试告警已结束。"),
}


def sentence(language: Language, key: str, **words: object) -> str:
    return _SENTENCES[key][language == "zh"].format(**words)


def amount(value: float, unit: str | None, qualifier: int = 0) -> str:
    return "ND" if qualifier == NOT_DETECTED else f"{QUALIFIERS[qualifier]}{value:.7g} {unit or ''}".rstrip()
