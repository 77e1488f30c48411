"""What each maker's files do beyond an ordinary table. To support another logger, add a description here."""

import re
from collections.abc import Callable

from msgspec import Struct, field

from station_agent.files.headings import is_unit

Channels = list[tuple[str, str | None]]


class Vendor(Struct, frozen=True, kw_only=True):
    """Patterns are searched, whatever their case, in the lines down to the headings, with cells joined by spaces."""

    name: str
    signature: str
    zone: str | None = None  # its group is the zone of the times
    zone_names: dict[str, str] = field(default_factory=dict)  # abbreviations that are unambiguous for this maker
    saved_on: str | None = None  # its group is a date written in the same order as the rows'
    any_date_order: bool = False  # the order is a setting of its own, so the notation says nothing about it
    rows_under_headings: int = 0
    units_under_headings: bool = False  # in the first of those rows
    units_in_brackets: bool = False
    channels: Callable[[str], Channels] | None = None  # the names and units that the preamble gives
    sentinels: tuple[float, ...] = ()
    # Folded headings of the columns of a long table.
    parameter: tuple[str, ...] = ()
    value: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    qualifier: tuple[str, ...] = ()


def _solinst_channels(preamble: str) -> Channels:
    """A line that names the channel, then "UNIT: m", perhaps after an offset."""
    found = re.findall(r"(?mi)^(?:channel \d: )?([^:\n]+)\n(?:offset:.*\n)?unit: ?(.+)$", preamble)
    return [(name.strip(), unit.strip()) for name, unit in found]


def _channel_blocks(preamble: str) -> Channels:
    """Blocks headed [Channel 1]. They come twice, and the second set describes the data."""
    channels: dict[str, tuple[str, str | None]] = {}
    for number, block in re.findall(r"(?i)\[channel (\d+)[^\]\n]*\]([^\[]*)", preamble):
        name = re.search(r"(?i)identification *= *(.+)", block)
        unit = re.search(r"(?i)unit *= *(.+)", block) or re.search(
            r"(?mi)^(?:reference|range)[^=]*=[-\d., ]* (.+)", block
        )
        channels[number] = (name[1].strip() if name else f"Channel {number}", unit[1].strip() if unit else None)
    return list(channels.values())


def _usgs_channels(preamble: str) -> Channels:
    """Comment lines such as "# 01 00060 00003 Discharge, cubic feet per second (Mean)"."""
    channels: Channels = []
    for codes, description in re.findall(r"(?m)^# *(\d+(?: +\d{5}){1,2}) +(\D.*)$", preamble):
        parts = [
            re.sub(r" (?:at 25|above|below|as) .*", "", part).strip() for part in re.split(r"[,(\[\])]", description)
        ]
        unit = next((part for part in reversed(parts[1:]) if is_unit(part)), None)
        basis = re.search(r"liter as (nitrogen|phosphorus)", description)
        channels.append(("_".join(codes.split()), f"{unit} as {basis[1][0].upper()}" if unit and basis else unit))
    return channels


TABLE = Vendor(name="table", signature="")
VENDORS = (
    Vendor(
        name="Campbell TOA5",
        signature=r"^TOA5\b",
        rows_under_headings=2,
        units_under_headings=True,
        sentinels=(-7999, 7999, -6999),
    ),
    Vendor(name="Solinst", signature=r"^serial_number:|\bdate time (?:100 )?ms\b", channels=_solinst_channels),
    Vendor(
        name="HOBO",
        signature=r"^plot[ -]tit(?:le|el):|LGR S/N|^# date-time",
        any_date_order=True,
        sentinels=(-888.88, -888.9, -888),
    ),
    Vendor(
        name="In-Situ",
        signature=r"winsitu|^log file properties|^(?:location|report) properties",
        zone=r"^time (?:offset =|zone:) *(.+)",
        units_in_brackets=True,
    ),
    Vendor(
        name="Diver or Levelogger",
        signature=r"^data file for datalogger|^\[logger settings\]",
        zone=r"^instrument number *= *(UTC *[+-] *[\d:]+)",
        channels=_channel_blocks,
    ),
    # Its heading says MM/DD/YYYY even where the dates follow the computer's own order.
    Vendor(
        name="YSI KOR",
        signature=r"^kor\w* (?:measurement|export)|\bfract\. sec",
        saved_on=r"^file created: *(\S+)",
    ),
    Vendor(
        name="USGS RDB",
        signature=r"^agency_cd\b",
        zone_names={"CST": "-06:00", "AST": "-04:00", "GST": "+10:00"},
        rows_under_headings=1,
        channels=_usgs_channels,
    ),
    Vendor(
        name="Waterinfo",
        signature=r"\bnumeriekewaarde\b",
        parameter=("grootheidomschrijving", "parameteromschrijving"),
        value=("numeriekewaarde",),
        unit=("eenheidcode",),
        qualifier=("limietsymbool",),
    ),
    TABLE,
)
BY_NAME = {vendor.name: vendor for vendor in VENDORS}


def recognise(preamble: str) -> Vendor:
    return next(vendor for vendor in VENDORS if re.search(vendor.signature, preamble, re.IGNORECASE | re.MULTILINE))
