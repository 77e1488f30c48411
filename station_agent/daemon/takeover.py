"""Notices when another client connects under the station's client id, as a station on a copied card does.

The two then take the session from each other in turn, and each acknowledges messages that the other needed. An MQTT 5
broker may say so. Others just close the connection, as a bad link does too. To tell the two apart, a second connection,
the witness, is opened under another id: a bad link cuts both, and a takeover cuts only the station's own.
"""

import logging
import secrets
import time
from collections import deque

from station_agent.mqtt.link import Arrivals, Link
from station_agent.uplink.shortcomings import Shortcoming, keeps_hanging_up

log = logging.getLogger(__name__)

CALM_S = 300  # two stations take turns at least once a minute, so after this long without one it is over
_CUTS_FOR_WITNESS, _CUTS_FOR_NOTICE, _CUTS_OUTLIVED = 2, 4, 2


class Takeover:
    def __init__(self, link: Link) -> None:
        self.found_s: float | None = None  # when a takeover was last seen
        self._link = link
        self._cuts_s: deque[float] = deque(maxlen=16)
        self._calm_since_s = time.monotonic()
        self._witness: Link | None = None
        self._witness_since_s = self._witness_due_s = 0.0
        self._witness_id = f"{link.client_id}-{secrets.token_hex(2)}"  # the other station has a witness too

    @property
    def calm(self) -> bool:
        """Whether the connection has lasted long enough to show that nothing takes it over."""
        return time.monotonic() > self._calm_since_s + CALM_S

    @property
    def shortcomings(self) -> list[Shortcoming]:
        unexplained = len(self._cuts_s) >= _CUTS_FOR_NOTICE and self.found_s is None
        return [keeps_hanging_up(self._link.broker.url, self._link.client_id)] if unexplained else []

    def hear(self, arrivals: Arrivals) -> None:
        if arrivals.ended == "taken over":
            self.found_s = time.monotonic()
        elif arrivals.ended == "hung up":
            self._cuts_s.append(time.monotonic())
            if len(self._cuts_s) == _CUTS_FOR_NOTICE and self.shortcomings:
                log.warning("%s", self.shortcomings[0])
        if arrivals.opened or arrivals.ended:
            self._calm_since_s = time.monotonic()

    def tick(self) -> None:
        now_s = time.monotonic()
        while self._cuts_s and self._cuts_s[0] < now_s - CALM_S:
            self._cuts_s.popleft()
        if self.found_s is not None and self.calm:
            self.found_s = None
        if len(self._cuts_s) < _CUTS_FOR_WITNESS or self.found_s is not None:
            self.close()
        elif self._witness:
            self._ask_witness(self._witness, now_s)
        elif now_s >= self._witness_due_s:
            # Persistent, because a broker that names sessions by user would clear the station's for a clean start.
            self._witness = Link(self._link.broker, self._witness_id, (), quiet=True)
            self._witness.turn()

    def close(self) -> None:
        if self._witness:
            self._witness.close()
        self._witness = None

    def _ask_witness(self, witness: Link, now_s: float) -> None:
        arrivals = witness.turn()
        if arrivals.opened:
            self._witness_since_s = now_s
        if witness.problem:
            self._witness_due_s = now_s + CALM_S
            self.close()
        elif arrivals.confirmed:
            self.found_s = now_s
        elif witness.idle and sum(cut_s > self._witness_since_s for cut_s in self._cuts_s) >= _CUTS_OUTLIVED:
            witness.ping()  # a connection that is dead may still look open
