"""Modbus devices to poll: a real pymodbus server, and a serial bus that can misbehave.

Both take `{device_id: {first register: [words]}}`, served as holding and as input registers.
"""

import asyncio
import struct
import threading

from pymodbus import DataType, FramerType, SimData, SimDevice
from pymodbus.server import ModbusTcpServer

from support.terminal import Adapter

FORMATS = {"int16": ">h", "uint16": ">H", "int32": ">i", "uint32": ">I", "float32": ">f", "float64": ">d"}


def words(value, type_="float32"):
    """The registers that hold `value` in ABCD order."""
    data = struct.pack(FORMATS[type_], value)
    return list(struct.unpack(f">{len(data) // 2}H", data))


def with_crc(message):
    crc = 0xFFFF
    for byte in message:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ 0xA001 if crc & 1 else crc >> 1
    return message + crc.to_bytes(2, "little")


def by_register(devices):
    return {
        device_id: {first + at: word for first, block in blocks.items() for at, word in enumerate(block)}
        for device_id, blocks in devices.items()
    }


class ModbusServer:
    """On a free loopback port, which it keeps across `stop` and `start`."""

    def __init__(self, devices, framing="tcp"):
        self.registers = by_register(devices)
        self.framing = framing
        self.port = 0
        self.connections = 0
        self.reads = []  # (device id, function, register, count)
        self._loop = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        return f"{self.framing}://127.0.0.1:{self.port}"

    def set(self, device_id, register, block):
        self.registers[device_id].update(enumerate(block, register))
        if self._loop:
            self._run(self._server.async_setValues(device_id, 16, register, list(block)))

    def start(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._listen())

    def stop(self):
        if self._loop:
            self._run(self._shut_down())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._loop = None

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(10)

    async def _listen(self):
        devices = [
            SimDevice(device_id, [SimData(at, values=word, datatype=DataType.REGISTERS) for at, word in held.items()])
            for device_id, held in self.registers.items()
        ]
        self._server = ModbusTcpServer(
            devices,
            framer=FramerType.SOCKET if self.framing == "tcp" else FramerType.RTU,
            address=("127.0.0.1", self.port),
            ignore_missing_devices=True,
            trace_pdu=self._count_read,
            trace_connect=self._count_connection,
        )
        await self._server.serve_forever(background=True)
        self.port = self._server.transport.sockets[0].getsockname()[1]

    async def _shut_down(self):
        await self._server.shutdown()
        await asyncio.sleep(0.01)  # transports close on a later turn of the loop

    def _count_read(self, sending, pdu):
        if not sending:
            self.reads.append((pdu.dev_id, pdu.function_code, pdu.address, pdu.count))
        return pdu

    def _count_connection(self, connected):
        self.connections += connected


class RtuBus(Adapter):
    """Devices on a pseudo-terminal. `meddle(device_id, register, reply)` returns the delay and the bytes to send."""

    def __init__(self, link, devices):
        super().__init__(link)
        self.registers = by_register(devices)
        self.requests = []
        self.echo = False
        self.meddle = lambda device_id, register, reply: (0, reply)
        self._buffer = b""

    def set(self, device_id, register, block):
        self.registers[device_id].update(enumerate(block, register))

    def heard(self, data):
        self._buffer += data
        while len(self._buffer) >= (length := 9 if self._buffer[1:2] == b"\x10" else 8):
            request, self._buffer = self._buffer[:length], self._buffer[length:]
            self.requests.append(request)
            if self.echo:
                self.say(request)
            device_id, _, register, _ = struct.unpack_from(">BBHH", request)
            if device_id in self.registers and with_crc(request[:-2]) == request:
                delay_s, reply = self.meddle(device_id, register, with_crc(answer(self.registers, request)))
                self.say(reply, delay_s)


def answer(registers, request):
    """The reply to a request, both from the device id on."""
    device_id, function, first, count = struct.unpack_from(">BBHH", request)
    if function == 16:
        return request[:6]
    held = [registers[device_id].get(register) for register in range(first, first + count)]
    if None in held:
        return bytes([device_id, function | 0x80, 2])
    return struct.pack(f">BBB{count}H", device_id, function, 2 * count, *held)
