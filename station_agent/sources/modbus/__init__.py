"""Modbus TCP, RTU and RTU over TCP."""

from collections.abc import Mapping

from station_agent.sources.interface import Poller
from station_agent.sources.modbus.registers import Point as Point
from station_agent.sources.modbus.settings import Settings as Settings

SAMPLE = """\
[sources.well]
type = "modbus"
url = "tcp://logger.local:502"  # or rtu+tcp://host:port, or a port such as /dev/serial/by-id/usb-...
device_id = 1
every = "1m"
baud = 9600                     # serial ports only, as are parity = "N" and stop_bits = 1

[channels.temp]
source = "well"
register = 8                    # wire address; table = "holding" (default) or "input"
type = "int16"                  # uint16, int32, uint32, float32, float64; order = "ABCD", "CDAB", "BADC" or "DCBA"
scale = 0.01
missing = [-32768]              # compared before scaling
unit = "degC"
"""


def open_poller(settings: Settings, points: Mapping[str, Point]) -> Poller:
    from station_agent.sources.modbus.poller import ModbusPoller  # pymodbus is loaded only where a device is polled

    return ModbusPoller(settings, points)
