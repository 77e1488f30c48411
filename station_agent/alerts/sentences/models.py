"""What the alerts about models and their jobs say."""

SENTENCES = {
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
    "no_weather": (
        "The weather forecast could not be fetched: {cause}. Forecasts do not know of coming rain until it can.",
        "无法获取天气预报：{cause}。在恢复之前，水位预报无法考虑未来的降雨。",
    ),
    "weather_back": ("The station has a weather forecast again.", "已恢复获取天气预报。"),
    "weather_off": ("The station no longer fetches weather forecasts.", "本站已不再获取天气预报。"),
    "rolled_back": (
        "Version {failed} of model {name} failed ({cause}), so version {active} is active again. Send a new model.",
        "模型 {name} 的版本 {failed} 运行失败（{cause}），已回退到版本 {active}。请推送新模型。",
    ),
    "replaced": ("Model {name} is now at version {active}.", "模型 {name} 现为版本 {active}。"),
}
