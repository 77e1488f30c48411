"""The spring's instruments: a gauge that answers Modbus TCP, and a sonde that publishes over MQTT."""

import asyncio
import random
import struct

import msgspec
from paho.mqtt.client import Client
from pymodbus import DataType, SimData, SimDevice
from pymodbus.server import ModbusTcpServer

from station_agent.demo.spring import Water, measured, polluted
from station_agent.times import now_ms

_DEVICE_ID = 1
_WRITE_REGISTERS = 16
_SONDE_FIELDS = ("temp", "ph", "ec", "turbidity", "nh3n", "no3n")
_EVERY_S = 1.0
_FLUSHED_SHARE = 0.4  # of the spring's pool, between two readings: hours of a real plume pass in seconds


class Instruments:
    def __init__(self, water: Water) -> None:
        self.spill = 0.0  # the strength that the plume tends to
        self._water = water._replace(rain=0.0)
        self._strength = 0.0
        self._chance = random.Random(2)

    async def run(self, modbus_port: int, mqtt: Client) -> None:
        registers = SimData(0, values=_registers(self._water), datatype=DataType.REGISTERS)
        gauge = ModbusTcpServer([SimDevice(_DEVICE_ID, [registers])], address=("127.0.0.1", modbus_port))
        await gauge.serve_forever(background=True)
        try:
            while True:
                water = self._measure()
                await gauge.async_setValues(_DEVICE_ID, _WRITE_REGISTERS, 0, _registers(water))
                message = {"ts": now_ms()} | {field: getattr(water, field) for field in _SONDE_FIELDS}
                mqtt.publish("sensors/sonde", msgspec.json.encode(message), qos=1)
                await asyncio.sleep(_EVERY_S)
        finally:
            await gauge.shutdown()

    def _measure(self) -> Water:
        self._strength += _FLUSHED_SHARE * (self.spill - self._strength)
        return measured(polluted(self._water, self._strength), self._chance)


def _registers(water: Water) -> list[int]:
    return list(struct.unpack(">8H", struct.pack(">4f", water.level, water.rain, water.pumping, water.battery)))
