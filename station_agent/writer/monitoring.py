"""What an event detector has judged. It outlives a reload and a disk outage, when the store could not give it back."""

from msgspec import Struct

from station_agent.events.monitor import Monitor
from station_agent.times import BEGINNING_MS


class Monitoring(Struct):
    made_for: str  # the model's version and the settings
    monitor: Monitor
    # At its last pass over a store on disk: that store's identity, last change and settled time.
    read_up_to: tuple[str, int, int] = "", 0, BEGINNING_MS

    @property
    def has_history(self) -> bool:
        """False if it has only ever seen the few readings that memory holds while the disk is out."""
        return bool(self.read_up_to[0])
