"""What `watch` tells its user: a notice, its line on the terminal, and its letter to a notification service."""

from datetime import tzinfo

from msgspec import Struct

from station_agent.terminal.tables import printable
from station_agent.times import SECOND_MS, iso
from station_deploy.journal import Letter

SILENT = "system.silent"
LOST = "system.lost"
OFFLINE = "offline"  # a state that is printed and not forwarded
BROKER = "(broker)"  # in place of a station; no id looks like it

_LONGEST_LINE = 1500
_KINDS = {"info": "info", "warning": "warning", "critical": "failure"}


class Notice(Struct, kw_only=True):
    """An alert as a station sends it, or one that `watch` raises itself."""

    id: str = ""
    episode: str = ""
    station: str = ""
    rule: str = ""
    state: str
    severity: str = "warning"
    time: str = ""
    sent: str = ""
    value: float | None = None
    threshold: float | None = None
    unit: str | None = None
    message: str = ""
    acknowledged: bool = False
    reminder: int = 0
    late: bool = False  # its episode was found in readings that came late
    again: bool = False  # set by `watch`: this episode is open already, and has worsened
    still_open: bool = False  # set by `watch` on a late notice: another episode of this rule is open now

    @property
    def thread(self) -> str:
        return f"{self.station}/{self.rule}"


def own_notice(station: str, rule: str, state: str, message: str, now_ms: int, zone: tzinfo) -> Notice:
    time = iso(now_ms - now_ms % SECOND_MS, zone)
    return Notice(station=station, rule=rule, state=state, severity="critical", time=time, message=message)


def as_line(notice: Notice) -> str:
    words = [notice.time, notice.station, notice.rule, _label(notice), notice.severity, _message(notice)]
    return printable("  ".join(words)[:_LONGEST_LINE])


def as_letter(notice: Notice) -> Letter:
    if notice.state != "resolved":
        kind = _KINDS.get(notice.severity, "warning")
    else:
        kind = "info" if notice.still_open else "success"  # services show a success as an all-clear
    title = printable(f"{notice.station}: {notice.rule} {_label(notice)} ({notice.severity})"[:200])
    return Letter(notice.thread, kind, title, printable(f"{_message(notice)[:_LONGEST_LINE]} ({notice.time[:40]})"))


def _label(notice: Notice) -> str:
    return f"late: {_state(notice)}" if notice.late else _state(notice)


def _state(notice: Notice) -> str:
    if notice.state != "firing":
        return notice.state
    if notice.acknowledged:
        return "acknowledged"
    return "firing again" if notice.again else "still firing" if notice.reminder else "firing"


def _message(notice: Notice) -> str:
    if not notice.late:
        return notice.message
    still_open = " The rule's present alert is still open." if notice.still_open else ""
    return f"Found in readings that came late.{still_open} {notice.message}"
