"""Status and alerts."""

from typing import ClassVar

from station_agent.alerts.builtin import ENDED_BY_ACKNOWLEDGING, TEST
from station_agent.alerts.state import Alert
from station_agent.commands.request import Request
from station_agent.uplink.status import Status
from station_agent.writer import health
from station_agent.writer.station import Station


class ShowStatus(Request, frozen=True):
    """The status for the command line. It is in English on any station, and `doctor` looks at its problems' words."""

    needs_disk: ClassVar[bool] = False

    def run(self, station: Station) -> Status:
        return health.live_status(station, "en")


class Acknowledge(Request, frozen=True):
    needs_disk: ClassVar[bool] = False

    rule: str
    episode: str | None = None

    def run(self, station: Station) -> Alert:
        alert = station.alerts.acknowledge(self.rule, self.episode)
        if self.rule in ENDED_BY_ACKNOWLEDGING:
            station.alerts.resolve(self.rule, station.alerts.say("noted"))
        return alert


class SendTestAlert(Request, frozen=True):
    needs_disk: ClassVar[bool] = False

    def run(self, station: Station) -> Alert:
        alerts = station.alerts
        alerts.fire(TEST, alerts.say("test"), severity="info")
        alert = alerts.current[TEST]
        alerts.resolve(TEST, alerts.say("test_over"))
        return alert
