"""Getting a connection to one broker: when to try, with which version and will, and what a failure teaches."""

import logging
import random
import socket
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Literal

from msgspec import structs
from paho.mqtt.client import MQTTv5, MQTTv311
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from station_agent.languages import Text
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import BulkClient
from station_agent.mqtt.endings import (
    NO_QOS,
    NO_RETAIN,
    UNSUPPORTED_VERSION,
    WILL_NOT_TAKEN,
    RefusedError,
    TryAgainError,
    refusal,
)
from station_agent.mqtt.limits import NEVER_EXPIRES, Limits
from station_agent.mqtt.reasons import explained
from station_agent.mqtt.versions import Versions
from station_agent.tasks import in_background

log = logging.getLogger(__name__)

# The broker's window of unacknowledged messages caps a group commit; MQTT 5 lets the receiver widen it.
_RECEIVE_MAXIMUM = 1000
_CONNECT_LIMIT_S = 15
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 60.0
_STEADY_S = 30  # a connection that lasted this long resets the back-off
_WILL_BYTES = 4096  # a broker hangs up on a larger CONNECT than it takes, before it has said how large that is
_CONNECT_BYTES = 512  # allowed for the rest of that packet

Will = Callable[[int], tuple[str, bytes]]  # the bytes that its payload should fit in -> its topic and payload


class Dialer:
    """Makes a `Link`'s attempts to connect. The blocking part of each runs on another thread."""

    def __init__(
        self, client_id: str, protocol: str, *, persistent: bool, wake: Callable[[], None], quiet: bool
    ) -> None:
        self.problem: Text | None = None  # why there is no connection
        self.limits = Limits()  # what the broker has announced, or shown by a refusal
        self._client_id = client_id
        self._persistent = persistent
        self._wake = wake
        self._quiet = quiet
        self._url = ""  # these two are of the latest attempt
        self._has_will = False
        self._attempt: Future[BulkClient] | None = None
        self._versions = Versions(protocol)
        self._wait_s = FIRST_WAIT_S
        self._unanswered: set[str] = set()  # the protocols of the attempts that got no answer since the last connection
        self._trial_s: float | None = None  # how long the broker took to answer a trial, which carries no will
        self._trial_found_no_session = False
        self._due_s = self._opened_s = self._patience_s = 0.0

    @property
    def protocol(self) -> Literal["5", "3.1.1"]:
        return "5" if self._versions.use_5 else "3.1.1"

    @property
    def answer_is_overdue(self) -> bool:
        """Whether the broker should have answered CONNECT by now."""
        return time.monotonic() > self._opened_s + self._patience_s

    def dial(self, broker: Broker, will: Will | None) -> BulkClient | None:
        """Begin an attempt if one is due. Returns its client once that has sent CONNECT. Never waits."""
        if self._attempt is None:
            if time.monotonic() >= self._due_s:
                message = will(self._room_for_will()) if will and not self._versions.on_trial else None
                self._url, self._has_will, self._opened_s = broker.url, will is not None, time.monotonic()
                self._attempt = in_background(lambda: self._connect(broker, message))
                self._attempt.add_done_callback(lambda _: self._wake())
        elif self._attempt.done():
            attempt, self._attempt = self._attempt, None
            dial_s, self._opened_s = time.monotonic() - self._opened_s, time.monotonic()
            # Some brokers that speak only 3.1.1 say nothing to 5. The link's speed tells how long to wait for them.
            guess_s = min(_CONNECT_LIMIT_S, 1 + 10 * max(dial_s, self._trial_s or 0))
            self._patience_s = guess_s if self._versions.guessing else _CONNECT_LIMIT_S
            try:
                return attempt.result()
            except Exception as error:  # paho raises what it runs into, and logging must go on
                self._versions.start_over()
                self._retry_later(explained(error))
        return None

    def hurry(self) -> None:
        """Make the next attempt due now."""
        self._due_s = 0

    def answered(self, reason: ReasonCode, properties: Properties | None, *, session_present: bool) -> bool:
        """Take the answer to CONNECT, and say whether the broker had kept the session.

        Raises ConnectionError if this connection is not to be used.
        """
        if reason.is_failure:
            raise self._refusal(reason)
        on_trial = self._versions.on_trial
        self._versions.answered()
        if on_trial:
            self._trial_s = time.monotonic() - self._opened_s
            self._trial_found_no_session = self._trial_found_no_session or not session_present
            self._versions.start_over()
            raise TryAgainError
        if not self._quiet:
            log.info("Connected to %s (MQTT %s)", self._url, self.protocol)
        session_kept = session_present and not self._trial_found_no_session
        self.problem, self.limits = None, Limits.announced(properties)
        self._unanswered, self._trial_s, self._trial_found_no_session = set(), None, False
        return session_kept

    def closed(self, *, was_connected: bool) -> None:
        """The link has ended its connection. An attempt that is under way is given up."""
        if self._attempt:
            self._attempt.add_done_callback(lambda late: None if late.exception() else late.result().hang_up())
            self._attempt = None
        if was_connected:
            self._versions.start_over()

    def failed(self, error: OSError, *, was_connected: bool) -> None:
        """Plan the next attempt, after this error has ended a connection."""
        problem, at_once = explained(error), isinstance(error, TryAgainError)
        if isinstance(error, RefusedError):
            self._versions.start_over()
        elif not (was_connected or at_once):
            self._unanswered.add(self.protocol)
            at_once = self._versions.unanswered()
            if not at_once:
                problem = WILL_NOT_TAKEN if self._has_will and self._trial_s is not None else problem
                self._trial_s = None
        if was_connected and time.monotonic() > self._opened_s + _STEADY_S:
            self._wait_s = FIRST_WAIT_S
        if at_once:
            self.hurry()
            self._wake()
        else:
            self._retry_later(problem)

    def _room_for_will(self) -> int:
        """After an attempt that got no answer there is none, in case the will's size was the cause."""
        if self.protocol in self._unanswered:
            return 0
        return max(1, min(_WILL_BYTES, self.limits.packet_bytes - _CONNECT_BYTES))

    def _connect(self, broker: Broker, will: tuple[str, bytes] | None) -> BulkClient:
        version_5 = self._versions.use_5
        client = BulkClient(self._client_id, MQTTv5 if version_5 else MQTTv311, persistent=self._persistent)
        client.connect_timeout = _CONNECT_LIMIT_S
        client.username_pw_set(broker.username, broker.password())
        if context := broker.tls_context():
            client.tls_set_context(context)
        if will:
            client.will_set(*will, qos=self.limits.qos, retain=self.limits.retains)
        client.on_socket_open = _send_at_once
        options: dict[str, Any] = {}
        if version_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = _RECEIVE_MAXIMUM
            properties.SessionExpiryInterval = NEVER_EXPIRES if self._persistent else 0
            options = {"clean_start": not self._persistent, "properties": properties}
        client.connect(*broker.address, keepalive=round(broker.keepalive.seconds), **options)
        return client

    def _refusal(self, reason: ReasonCode) -> ConnectionError:
        """Adapt the next attempt to why the broker refused this one, or else put the reason into words."""
        if reason.value == UNSUPPORTED_VERSION:
            lacks = RefusedError(
                Text(f"the broker does not speak MQTT {self.protocol}", f"消息服务器不支持 MQTT {self.protocol}")
            )
            return TryAgainError() if self._versions.refused_5() else lacks
        self._versions.answered()
        if reason.value == NO_RETAIN and self.limits.retains:
            self.limits = structs.replace(self.limits, retains=False)
            return TryAgainError()
        if reason.value == NO_QOS and self.limits.qos:
            self.limits = structs.replace(self.limits, qos=0)
            return TryAgainError()
        return refusal(reason, self._client_id)

    def _retry_later(self, problem: Text) -> None:
        if problem != self.problem and not self._quiet:
            log.warning("No connection to %s: %s. Trying again.", self._url, problem)
        self.problem = problem
        # Jitter, so that a fleet does not return all at once.
        self._due_s = time.monotonic() + self._wait_s * random.uniform(0.5, 1)
        self._wait_s = min(self._wait_s * 1.5, LONGEST_WAIT_S)


def _send_at_once(_client: Any, _: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
