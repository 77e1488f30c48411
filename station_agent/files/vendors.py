"""What each maker's files do beyond an ordinary table. To support another logger, add a description here."""

import re
from collections.abc import Callable

from msgspec import Struct, field

EXPORT = "station-agent export"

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
    in_plain_words: Callable[[str], str] | None = None  # rewrites the preamble as lines such as "unit: cm"
    names_from_legend: bool = False  # its headings are codes, which the comments above explain
    sentinels: tuple[float, ...] = ()
    # Folded headings of the columns of a long table.
    parameter: tuple[str, ...] = ()
    value: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    qualifier: tuple[str, ...] = ()
    parameter_units: dict[str, str] = field(
        default_factory=dict
    )  # that the maker's documents give, and the file does not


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


def _zrxp_facts(preamble: str) -> str:
    """Keys are written against their values and parted by |*|, as in "#TZUTC+1|*|CUNITcm|*|"."""
    keys = {"TZ": "time zone", "CUNIT": "unit", "CNAME": "parameter", "SANR": "station", "RINVAL": "missing value"}
    found = re.findall(rf"(?m)(?:^#|\|\*\|)({'|'.join(keys)})([^|]+)", preamble)
    return "\n".join(f"{keys[key]}: {value}" for key, value in found)


_AMERICAN_ZONES = {"CST": "-06:00", "AST": "-04:00", "GST": "+10:00"}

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
        zone_names=_AMERICAN_ZONES,
        rows_under_headings=1,
        names_from_legend=True,
    ),
    Vendor(name="ZRXP", signature=r"^#\w.*\|\*\|", in_plain_words=_zrxp_facts),
    Vendor(name="WQX", signature=r"\bactivity_?start_?date\b", zone_names=_AMERICAN_ZONES),
    Vendor(
        name="Hub'Eau",
        signature=r"\bgrandeur_hydro\b",
        parameter=("grandeurhydro",),
        value=("resultatobs",),
        parameter_units={"H": "mm", "Q": "L/s"},
    ),
    Vendor(name=EXPORT, signature=r"^time channel value unit flag qualifier remarks\b"),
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
LOGGERS = ("Campbell TOA5", "Solinst", "HOBO", "In-Situ", "Diver or Levelogger", "YSI KOR")  # not agencies
BY_NAME = {vendor.name: vendor for vendor in VENDORS}


def recognise(preamble: str) -> Vendor:
    return next(vendor for vendor in VENDORS if re.search(vendor.signature, preamble, re.IGNORECASE | re.MULTILINE))
