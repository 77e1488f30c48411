"""What a broker cannot do that the station needs, and the cure. `status` and `doctor` both show these."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from station_agent.languages import Text, zh_span
from station_agent.mqtt.limits import Limits
from station_agent.store.state import Entry
from station_agent.times import DAY_MS, SECOND_MS, rough_age

_LONG_ENOUGH_SESSION_MS = 7 * DAY_MS
_LARGE_ENOUGH_PACKET_BYTES = 64 * 1024  # a remote command's part, or the status of a large station
_OR_ACCEPT = Text(
    "Where that cannot be done, set accept_loss = true beside the broker's url.",
    "如无法做到，可在该消息服务器的 url 旁设置 accept_loss = true。",
)


class Shortcoming(Struct, frozen=True):
    found: str
    fix: str
    chinese: str  # both of them

    def __str__(self) -> str:
        return f"{self.found} {self.fix}"

    @property
    def text(self) -> Text:
        return Text(str(self), self.chinese)


SHORTCOMINGS = Entry("broker_shortcomings", list[Shortcoming], [])  # as the agent last saw them


def for_publishing(url: str, limits: Limits) -> Iterator[Shortcoming]:
    if not limits.retains:
        yield Shortcoming(
            f"{url} keeps no retained messages, so the office sees a status or an alert only while it is connected, "
            "and remote commands do not work.",
            "Switch them on (Mosquitto: `retain_available true`).",
            f"{url} 不保存保留消息，中心只有在线时才能看到状态和告警，远程命令也无法使用。"
            "请开启此功能（Mosquitto：`retain_available true`）。",
        )
    if not limits.qos:
        yield Shortcoming(
            f"{url} takes only QoS 0, so it confirms no alert, and keeps no message for a client that is away.",
            "Allow QoS 1 (Mosquitto: `max_qos 2`).",
            f"{url} 只支持 QoS 0，不会确认告警，也不为离线的客户端保存消息。请允许 QoS 1（Mosquitto：`max_qos 2`）。",
        )
    if limits.packet_bytes < _LARGE_ENOUGH_PACKET_BYTES:
        yield Shortcoming(
            f"{url} has a maximum packet size of {limits.packet_bytes} bytes, so the status may be abridged, and "
            "large messages and remote transfers fail.",
            "Raise it (Mosquitto: `max_packet_size 1048576`).",
            f"{url} 的报文上限为 {limits.packet_bytes} 字节，状态消息可能被删减，较大的消息和远程传输会失败。"
            "请调高上限（Mosquitto：`max_packet_size 1048576`）。",
        )


def short_session(url: str, session_s: int) -> Iterator[Shortcoming]:
    if session_s * SECOND_MS < _LONG_ENOUGH_SESSION_MS:
        expiry = rough_age(session_s * SECOND_MS)
        kept = (
            Text(f"grants a session expiry of only {expiry}", f"仅将会话保留 {zh_span(expiry)}")
            if session_s
            else Text("keeps no session", "不保留会话")
        )
        yield Shortcoming(
            f"{url} {kept}, so what sensors send is lost when the station is away{' for longer' if session_s else ''}.",
            f"Make it keep sessions for a week or more. {_OR_ACCEPT}",
            f"{url} {kept.zh}，本站离线{'超过该时长' if session_s else ''}时，传感器发送的数据会丢失。"
            f"请让它将会话保留一周以上。{_OR_ACCEPT.zh}",
        )


def at_qos_0(url: str, sources: Iterable[str]) -> Iterator[Shortcoming]:
    if names := ", ".join(sources):
        yield Shortcoming(
            f"Messages of {names} arrive from {url} at QoS 0, which most brokers do not keep while the station is off "
            "or its link is down.",
            f"Publish at QoS 1, or make the broker raise it (Mosquitto: `upgrade_outgoing_qos true`). {_OR_ACCEPT}",
            f"{names} 的消息以 QoS 0 从 {url} 送达，本站关机或断线期间，多数消息服务器不会保存这类消息。"
            "请改用 QoS 1 发布，或让消息服务器提升 QoS（Mosquitto：`upgrade_outgoing_qos true`）。"
            f"{_OR_ACCEPT.zh}",
        )


def keeps_hanging_up(url: str, client_id: str) -> Shortcoming:
    return Shortcoming(
        f"The connection to {url} keeps being closed from the other end.",
        f"Check the link, and that nothing else connects with the client id {client_id}.",
        f"与 {url} 的连接反复被对方关闭。请检查通信线路，并确认没有其他程序使用客户端 ID {client_id}。",
    )
