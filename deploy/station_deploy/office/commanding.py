"""The service's second connection. It carries pulls and other commands, and hears grades and forecasts.

Alerts have a connection of their own, so that they never wait behind a reply, and the broker never drops one for it.
"""

import logging
import threading
import time
from concurrent.futures import Future
from itertools import count
from math import inf

from station_agent.errors import StationError
from station_agent.languages import text_of
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals
from station_agent.remote.protocol import Pull, action_name
from station_agent.remote.pull.messages import Holdings
from station_agent.uplink import topics
from station_deploy.command_client import CommandClient, Errand, Result, outcomes_in
from station_deploy.connection import Office, station_and_topic
from station_deploy.copying.store import NoRoom, check_room
from station_deploy.keys import Signer
from station_deploy.office.duty import Pulse
from station_deploy.office.folder import Folder
from station_deploy.office.hearing import Hearing, is_result
from station_deploy.office.network import Network
from station_deploy.office.pulling import Pulls
from station_deploy.retained import NoAnswer, station_filters

log = logging.getLogger(__name__)

ANSWER_WITHIN_S = 60.0

_PULL = action_name(Pull(holdings=Holdings()))
_RESULTS = (topics.GRADES + "+", topics.FORECASTS + "+")
_LOOK_EVERY_S = 0.25


class Commanding:
    def __init__(
        self,
        broker: Broker,
        signer: Signer,
        folder: Folder,
        network: Network,
        hearing: Hearing,
        pulls: Pulls,
        stop: threading.Event,
    ) -> None:
        self.pulse = Pulse()
        self._broker = broker
        self._signer = signer
        self._folder = folder
        self._network = network
        self._hearing = hearing
        self._pulls = pulls
        self._stop = stop
        self._numbers = count()
        self._submitted: dict[str, tuple[str, Future[Result]]] = {}  # by subject, with the station
        self._unread = Arrivals()
        self._cut_s = -inf  # when the connection was last seen to be down
        self._has_room = True

    def run(self) -> None:
        """Until the service stops. It raises what no new connection is likely to mend."""
        while not self._stop.is_set():
            self.pulse.beat()
            office = Office(self._broker)
            office.overhear = self._overhear
            try:
                self._serve(office)
            except NoAnswer:
                self._stop.wait(1)
            finally:
                office.link.close()
                self._pulls.abandon()
                for station, future in self._submitted.values():
                    future.set_result(Result(station, "", "failed", "The connection to the broker has ended."))
                self._submitted.clear()

    def _serve(self, office: Office) -> None:
        while not (office.link.connected or self._stop.is_set()):
            self.pulse.beat()
            office.turn()
        if self._stop.is_set():
            return
        client = CommandClient(office, self._signer, ANSWER_WITHIN_S)
        office.refused = client.fail  # one station that the access list leaves out must not stop the rest
        client.open(None)
        office.listen(None, *_RESULTS)
        look_s, has_read_results = 0.0, False
        while not self._stop.is_set():
            self.pulse.beat()
            office.turn()
            arrivals, self._unread = self._unread, Arrivals()
            client.hear(arrivals)
            for result in client.take_results():
                self._ended(result)
            if not office.link.connected:
                self._cut_s = time.monotonic()
                continue
            self._take_requests(client)
            if time.monotonic() >= look_s:
                look_s = time.monotonic() + _LOOK_EVERY_S
                client.clear_spent()
                client.list_queued()
                self._check_room()
                for station, errand in self._pulls.take_due() if self._has_room else ():
                    client.start(station, _PULL, _guarded(errand))
            if self._network.has_surveyed and not has_read_results:
                has_read_results = True
                self._read_results(office)
        if office.link.connected:
            client.leave()

    def _read_results(self, office: Office) -> None:
        """Ask station by station, if the broker may have dropped some. Pulls bring those of the other stations."""
        if "+" in office.partly_read:
            office.look_up(station_filters(self._network.released(), *_RESULTS))

    def _overhear(self, arrivals: Arrivals) -> None:
        self._unread.opened |= arrivals.opened
        self._unread.confirmed |= arrivals.confirmed
        self._unread.messages += [message for message in arrivals.messages if self._sort(message)]

    def _sort(self, message: Message) -> bool:
        """Take what is for the live view, and return whether the message is for the commands."""
        station, topic = station_and_topic(message)
        if not station or not message.topic.startswith(topics.ROOT.encode()):
            return False
        if is_result(topic):
            self._hearing.hear(station, topic, message)
            return False
        for outcome in outcomes_in(topic, message):
            is_new = outcome.action != _PULL and self._network.hear_outcome(station, outcome)
            if is_new and outcome.state == "done":
                self._pulls.want(station)
        return True

    def _take_requests(self, client: CommandClient) -> None:
        network = self._network
        while not network.errands.empty():
            station, errand, future = network.errands.get()
            if future.set_running_or_notify_cancel():
                self._submitted[subject := str(next(self._numbers))] = station, future
                client.start(station, subject, _guarded(errand))
        while not network.withdrawals.empty():
            client.withdraw(*network.withdrawals.get())
        while not network.pulls_wanted.empty():
            self._pulls.want(network.pulls_wanted.get())

    def _ended(self, result: Result) -> None:
        if result.subject != _PULL:
            self._submitted.pop(result.subject)[1].set_result(result)
            return
        self._check_room()
        was_cut = result.state == "failed" and time.monotonic() < self._cut_s + ANSWER_WITHIN_S + 1
        self._pulls.ended(result, office_at_fault=was_cut or not self._has_room)

    def _check_room(self) -> None:
        problem = None
        try:
            check_room(self._folder.path / "any")
        except NoRoom as error:
            problem = text_of(error)
        self._has_room = problem is None
        self._network.set_problem("disk", problem)


def _guarded(errand: Errand) -> Errand:
    """One errand's fault must not end the others."""
    try:
        return (yield from errand)
    except StationError:
        raise
    except Exception as error:
        log.exception("A command failed")
        raise StationError(f"The office has failed at it: {error!r}.") from None
