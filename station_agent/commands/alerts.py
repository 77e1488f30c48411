"""Status and alerts."""

from typing import ClassVar

from station_agent.alerts.board import Alert
from station_agent.alerts.own import DAMAGED, TEST
from station_agent.commands.request import Request
from station_agent.station import health
from station_agent.station.station import Station
from station_agent.uplink.status import Status


class ShowStatus(Request, frozen=True):
    needs_disk: ClassVar[bool] = False

    def run(self, station: Station) -> Status:
        return health.live_status(station)


class Acknowledge(Request, frozen=True):
    needs_disk: ClassVar[bool] = False

    rule: str
    episode: str | None = None

    def run(self, station: Station) -> Alert:
        alert = station.board.acknowledge(self.rule, self.episode)
        if self.rule == DAMAGED:  # an event, which nothing else ends
            station.board.resolve(DAMAGED, station.board.say("noted"))
        return alert


class SendTestAlert(Request, frozen=True):
    needs_disk: ClassVar[bool] = False

    def run(self, station: Station) -> Alert:
        board = station.board
        board.fire(TEST, board.say("test"), severity="info")
        alert = board.current[TEST]
        board.resolve(TEST, board.say("test_over"))
        return alert
