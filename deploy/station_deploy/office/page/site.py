"""What every part of the page is given."""

import threading

from msgspec import Struct

from station_agent.languages import Text, zh
from station_agent.uplink.topics import STATION_ID
from station_agent.web.refusals import Refused
from station_deploy.fleet import NO_STATUS
from station_deploy.health import assess
from station_deploy.office.duty import Duty
from station_deploy.office.network import CopyState, StationView
from station_deploy.office.page.facts import FactsByStation


class Both(Struct, frozen=True, gc=False):
    """A text as the page takes it, since a visitor may switch the language."""

    en: str
    zh: str


def both(text: str) -> Both:
    return Both(str(text), zh(text))


class Site:
    def __init__(self, duty: Duty) -> None:
        self.duty = duty
        self.folder, self.settings, self.network = duty.folder, duty.settings, duty.network
        self.facts = FactsByStation(duty.folder)
        self.downloading = threading.Lock()  # one download at a time, of all stations together

    def view(self, station: str) -> StationView:
        """Also of a station that has a copy, and of which the service has heard nothing."""
        if view := self.network.station(station):
            return view
        needs, reasons = assess(NO_STATUS, 0)
        return StationView(
            id=station, report=NO_STATUS, needs=needs, reasons=reasons, copy=CopyState(), heard_ms=None, messages={}
        )

    def require_copy(self, station: str) -> None:
        if not (STATION_ID.fullmatch(station) and (self.folder.path / f"{station}.db").is_file()):
            raise Refused(
                404, Text(f"The office has no copy of a station '{station}'.", f"中心没有站点“{station}”的副本。")
            )
