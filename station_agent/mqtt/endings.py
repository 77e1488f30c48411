"""The ways in which a broker refuses or ends a connection, and what each is called."""

from paho.mqtt.reasoncodes import ReasonCode

from station_agent.languages import NOTHING, Text
from station_agent.mqtt.reasons import named

# MQTT 5's reason codes. paho translates those of 3.1.1.
UNSUPPORTED_VERSION, _CLIENT_ID_INVALID, _BAD_LOGIN, _NOT_AUTHORISED = 0x84, 0x85, 0x86, 0x87
_TAKEN_OVER, NO_RETAIN, NO_QOS = 0x8E, 0x9A, 0x9B

WILL_NOT_TAKEN = Text(
    "the broker hangs up on a connection that has a last will; let it take retained messages, QoS 1 and larger packets",
    "消息服务器会断开带遗嘱消息的连接，请让它允许保留消息、QoS 1 和更大的报文",
)


class RefusedError(ConnectionError):
    """The broker answered CONNECT with a refusal."""


class TryAgainError(ConnectionError):
    """The broker's answer to CONNECT calls for another attempt, made differently."""


class DismissedError(ConnectionError):
    """The broker ended the connection, and said why."""

    def __init__(self, reason: ReasonCode) -> None:
        self.taken_over = reason.value == _TAKEN_OVER
        cause = (
            Text(": another station or program uses the same client id", "：另一个站点或程序使用了相同的客户端 ID")
            if self.taken_over
            else NOTHING
        )
        super().__init__(
            Text(
                f"the broker ended the connection ({named(reason)}){cause}",
                f"消息服务器断开了连接（{named(reason).zh}）{cause.zh}",
            )
        )


def refusal(reason: ReasonCode, client_id: str) -> RefusedError:
    why = named(reason)
    if reason.value in (_BAD_LOGIN, _NOT_AUTHORISED):
        return RefusedError(
            Text(
                f"the broker refused the login ({why}); check the user name and password",
                f"消息服务器拒绝登录（{why.zh}），请检查用户名和密码",
            )
        )
    if reason.value == _CLIENT_ID_INVALID:
        return RefusedError(
            Text(
                f"the broker refused the client id {client_id}; allow it there, or set client_id",
                f"消息服务器拒绝了客户端 ID {client_id}，请在服务器上允许该 ID，或设置 client_id",
            )
        )
    return RefusedError(Text(f"the broker refused the connection ({why})", f"消息服务器拒绝连接（{why.zh}）"))
