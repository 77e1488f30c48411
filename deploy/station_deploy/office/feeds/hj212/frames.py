"""HJ 212-2017 frames: `##`, four digits of length, the segment, four hex digits of CRC, CR LF."""

import re
from collections.abc import Iterable

from msgspec import Struct

ASKS_REPLY, SPLIT = 1, 2  # the low bits of Flag; the edition is above them
LONGEST_CP, LONGEST_SEGMENT = 950, 1024
_START = re.compile(rb"##(\d{4})")
_END = re.compile(rb"[0-9A-Fa-f]{4}\r\n")


class Frame(Struct, frozen=True, kw_only=True):
    qn: str
    st: str
    cn: str
    pw: str
    mn: str
    flag: int
    part: tuple[int, int] | None = None  # how many parts there are, and which this is, from 1
    cp: str = ""

    def __repr__(self) -> str:
        return f"Frame(QN={self.qn}, CN={self.cn}, CP={self.cp})"  # without the password

    @property
    def fields(self) -> dict[str, str]:
        return _fields(self.cp)

    def segment(self) -> bytes:
        part = "PNUM={};PNO={};".format(*self.part) if self.part else ""
        heading = f"QN={self.qn};ST={self.st};CN={self.cn};PW={self.pw};MN={self.mn};Flag={self.flag};"
        return f"{heading}{part}CP=&&{self.cp}&&".encode()

    def encode(self) -> bytes:
        segment = self.segment()
        return b"##%04d%s%04X\r\n" % (len(segment), segment, crc(segment))


def _eight_steps(register: int) -> int:
    for _ in range(8):
        register = register >> 1 ^ (0xA001 if register & 1 else 0)
    return register


_CRC_TABLE = [_eight_steps(byte) for byte in range(256)]


def crc(segment: bytes) -> int:
    """The CRC of the standard's appendix A. It is not Modbus's: the register is shifted before each byte."""
    register = 0xFFFF
    for byte in segment:
        register = _CRC_TABLE[register >> 8 ^ byte]
    return register


def split(data_time: str, groups: Iterable[str], room: int) -> list[str]:
    """The CP of each part, at most `room` long. Every part repeats DataTime, and the cuts are between factors."""
    parts: list[str] = []
    for group in groups:
        if parts and len(parts[-1]) + 1 + len(group) <= room:
            parts[-1] += f";{group}"
        else:
            parts.append(f"DataTime={data_time};{group}")
    return parts


class Reader:
    """Cuts a stream into frames. Noise and damaged frames are passed over, and it holds one frame's bytes at most."""

    def __init__(self) -> None:
        self.held = b""

    def feed(self, received: bytes) -> list[Frame]:
        stream = self.held + received
        frames: list[Frame] = []
        at, unfinished = 0, None
        while start := _START.search(stream, at):
            end = start.end() + int(start[1])
            at = start.end()
            if end + 6 > len(stream):
                # Its length may be damaged, so a whole frame after it is not kept waiting.
                unfinished = start.start() if unfinished is None else unfinished
            elif _END.match(stream, end) and int(stream[end : end + 4], 16) == crc(segment := stream[at:end]):
                frames += filter(None, [_parse(segment.decode(errors="replace"))])
                at, unfinished = end + 6, None
        self.held = stream[max(at, len(stream) - 5) if unfinished is None else unfinished :]
        return frames


def _parse(segment: str) -> Frame | None:
    """Lenient, because the standard's own examples have stray spaces and a comma for a semicolon."""
    heading, _, rest = segment.partition("&&")
    found = _fields(heading)
    try:
        return Frame(
            qn=found["QN"],
            st=found.get("ST", ""),
            cn=found["CN"],
            pw=found.get("PW", ""),
            mn=found.get("MN", ""),
            flag=int(found.get("Flag", 0)),
            part=(int(found["PNUM"]), int(found["PNO"])) if "PNUM" in found else None,
            cp=rest.rstrip().removesuffix("&&"),
        )
    except (KeyError, ValueError):
        return None


def _fields(text: str) -> dict[str, str]:
    pairs = (each.partition("=") for each in re.split("[;,]", text))
    return {name.strip(): value.strip() for name, equals, value in pairs if equals}
