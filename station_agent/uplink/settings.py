"""The [mqtt] table: the broker, and how much to send it."""

from station_agent.mqtt.broker import Broker
from station_agent.times import MINUTE_MS, Duration


class Mqtt(Broker, frozen=True, kw_only=True):
    send_readings: bool = True
    readings_every: Duration = Duration(5 * MINUTE_MS)
    status_every: Duration = Duration(15 * MINUTE_MS)
    home_assistant: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.readings_every.seconds, self.status_every.seconds) < 1:
            raise ValueError("`readings_every` and `status_every` must be 1s or longer")
