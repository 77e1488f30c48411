"""What the alerts about sources and sensors say."""

SENTENCES = {
    "silent": (
        "No data from {name} for {age}{cause}. Check its power, cable and link.",
        "{name} 已有 {age}没有数据{cause}。请检查供电、线缆和通信。",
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
        "{source} 仍在发送数据，但已有 {age}没有 {name}。请检查探头和通道设置。",
    ),
    "out_of_range": (
        "{name} cannot be worked out from the present {inputs}: it is outside what the table or formula covers. "
        "Check the reading, or extend `derive`.",
        "无法由当前的 {inputs} 计算 {name}：超出了关系表或公式的适用范围。请检查读数，或扩展 `derive`。",
    ),
    "no_estimate": (
        "{name} cannot be estimated: the model {model} is not installed, or does not fit. "
        "`station-agent doctor` says which.",
        "无法估算 {name}：模型 {model} 未安装或不匹配。请运行 `station-agent doctor` 查看原因。",
    ),
    "lacks_input": (
        "{name} cannot be worked out: there is no usable {inputs} near enough in time. Check it, or raise `max_age`.",
        "无法计算 {name}：缺少时间相近的有效 {inputs}。请检查该通道，或增大 `max_age`。",
    ),
    "derived_again": ("{name} can be worked out again, and is {value}.", "{name} 已恢复计算，当前为 {value}。"),
    "flat": (
        "{name} has not changed for {within}. The sensor may be stuck, fouled or out of the water: check it.",
        "{name} 已有 {within}没有变化。传感器可能卡滞、污损或已露出水面，请检查。",
    ),
    "moving": ("{name} is changing again.", "{name} 已恢复变化。"),
    "clock_stuck": (
        "The clock of {name} is stuck: its messages all bear the time {time}. Set its clock, and check that it still "
        "measures. Until then, new values are dated and judged as they arrive.",
        "{name} 的时钟已停止：其消息的时间都是 {time}。请校准时钟，并确认其仍在测量。"
        "在此之前，新的数值按到达时间记录和判断。",
    ),
    "clock_behind": (
        "The clock of {name} is {age} behind: its newest reading is dated {time}. Set its clock, or the source's "
        "`timezone`. Until then, its readings are judged as they arrive.",
        "{name} 的时钟慢了 {age}：最新读数的时间为 {time}。请校准时钟，或修改数据源的 `timezone`。"
        "在此之前，其读数按到达顺序判断。",
    ),
    "clock_unusable": (
        "The times from {name} are missing, reset or in the future. Set its clock, or the source's `time` and "
        "`timezone`. Until then, its readings are dated and judged as they arrive.",
        "{name} 发来的时间缺失、已复位或超前。请校准时钟，或修改数据源的 `time` 和 `timezone`。"
        "在此之前，其读数按到达时间记录和判断。",
    ),
    "our_clock": (
        "The station's own clock is not verified, and may be the wrong one.",
        "本站时钟未经校验，也可能是本站时钟有误。",
    ),
    "clock_right": ("The times from {name} are right again.", "{name} 的时间已恢复正常。"),
    "recovered": ("The {name} sensor works again and reads {value}.", "{name} 传感器已恢复，读数为 {value}。"),
}
