"""Everything that the server can answer instead of what was asked for, in English and Simplified Chinese."""

from bottle import HTTPError

from station_agent.languages import Text

_REFUSALS: dict[str, tuple[int, str, str]] = {
    "not_utf8": (400, "The query is not UTF-8.", "查询参数不是 UTF-8 编码。"),
    "no_parameter": (400, "There is no parameter '{name}'. {suggestion}", "没有参数“{name}”。可用参数：{known}。"),
    "no_channel": (400, "channel: there is no channel '{name}'. {suggestion}", "站点没有通道“{name}”。"),
    "not_a_count": (400, "{name}: write a whole number from 1 to {most}.", "{name}：请填写 1 到 {most} 的整数。"),
    "not_a_choice": (400, "{name}: choose from {known}.", "{name}：请从 {known} 中选择。"),
    "not_a_time": (400, "{cause}", "“{text}”不是有效的时间。请写成 2026-05-01 或 2026-05-01T08:30。"),
    "not_a_duration": (400, "{cause}", "“{text}”不是有效的时长。请写成 30s、15m、6h 或 2d。"),
    "not_a_time_of_day": (
        400,
        "'{text}' is not a time of day. Write it like 00:00 or 08:00.",
        "“{text}”不是有效的时刻。请写成 00:00 或 08:00。",
    ),
    "from_and_last": (400, "Give `from` or `last`, not both.", "`from` 和 `last` 只能给出一个。"),
    "backward": (
        400,
        "The period ends before it begins. Check `from`, `until` and `last`.",
        "结束时间早于开始时间。请检查 `from`、`until` 和 `last`。",
    ),
    "too_far": (400, "The period must lie between the years 1700 and 2250.", "时段必须在 1700 年至 2250 年之间。"),
    "one_channel": (400, "`as=chart` needs exactly one `channel`.", "`as=chart` 需要且只能指定一个 `channel`。"),
    "password": (401, "This page needs its password. Any user name will do.", "此页面需要密码，用户名可任意填写。"),
    "foreign_host": (
        403,
        "Open this page as localhost or 127.0.0.1. Any other name needs `password_file` in [web].",
        "请用 localhost 或 127.0.0.1 打开此页面。使用其他名称需要在 [web] 中设置 `password_file`。",
    ),
    "not_found": (404, "There is nothing at this address.", "此地址没有内容。"),
    "nothing_to_download": (404, "There are no readings in this period to download.", "该时段没有可下载的读数。"),
    "read_only": (405, "The page can only be read.", "此页面只能读取。"),
    "deleted": (
        410,
        "The readings before {until} have been deleted (`keep_readings`), so they cannot be downloaded. "
        "Their hourly summaries can still be charted.",
        "{until} 之前的读数已按 `keep_readings` 删除，无法下载。其小时汇总仍可查看曲线。",
    ),
    "downloading": (
        429,
        "Another download is running. Try again when it has finished.",
        "另一个下载正在进行，请等它结束后再试。",
    ),
    "guessing": (
        429,
        "Too many wrong passwords. Try again in {wait_s} s.",
        "密码错误次数过多，请在 {wait_s} 秒后重试。",
    ),
    "fault": (500, "The page met a fault of its own. The agent's log names it.", "页面发生内部错误，详情见程序日志。"),
    "no_answer": (
        503,
        "The agent is not answering. `station-agent doctor` looks for the cause.",
        "程序没有响应。请运行 `station-agent doctor` 查找原因。",
    ),
    "unreadable": (503, "{cause}", "无法读取数据库。请运行 `station-agent doctor` 查找原因。"),
}


class Refused(HTTPError):  # type: ignore[misc]
    """An HTTP status, with its reason in both languages."""

    def __init__(self, status: int, reason: Text, headers: dict[str, str] | None = None) -> None:
        self.texts = {"en": str(reason), "zh": reason.zh}
        super().__init__(status, self.texts["en"], headers=headers)


class Refusal(Refused):
    """One of the refusals above, by its key."""

    def __init__(self, key: str, headers: dict[str, str] | None = None, **words: object) -> None:
        status, english, chinese = _REFUSALS[key]
        super().__init__(status, Text(english.format(**words), chinese.format(**words)), headers)


def as_refusal(error: HTTPError) -> Refused:
    """Bottle raises errors of its own, in English."""
    if isinstance(error, Refused):
        return error
    return Refusal({404: "not_found", 405: "read_only"}.get(error.status_code, "fault"))
