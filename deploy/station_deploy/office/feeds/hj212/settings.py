"""A [feeds.NAME] table with `type = "hj212"`."""

import re
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field, structs

from station_agent.config.convert import at, convert
from station_agent.errors import InputError
from station_agent.times import Duration, parse_zone
from station_agent.units import same_unit
from station_deploy.office.feeds.common_settings import check_first_day, checked_url, tables_in

Upload = Literal["live", "minutes", "hour", "day"]

# The units that HJ 212-2017 gives its factors. Turbidity is not in its text, but platforms agree on it.
_CODES = {
    "": "w01001",
    "L/s": "w00000",
    "degC": "w01010",
    "uS/cm": "w01014",
    "NTU": "w01003",
    "count/L": "w02003",
    "mg/L": "w01006 w01009 w01012 w01017 w01018 w01019 w01020 w21017 w21022 w22001 w23002",
    "mg/L as N": "w21001 w21003",
    "mg/L as P": "w21011",
    "mg/L as SO4": "w21038",
}
# Metals, nitrate and nitrite are left out: platforms differ on µg/L or mg/L, and on counting the ion or its nitrogen.
FACTOR_UNITS = {code: unit for unit, codes in _CODES.items() for code in codes.split()}
WORD = re.compile(r"(?:(?![;,=&#])[!-~]){1,32}")  # what a frame's heading can carry


class Factor(Struct, frozen=True, kw_only=True):
    code: str
    unit: str | None = None  # the platform's

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9]{1,12}", self.code):
            raise ValueError('write a factor\'s code like "w01001"')


class Site(Struct, frozen=True, kw_only=True):
    mn: str
    password_file: Path | None = None  # by default the feed's
    password_env: str | None = None
    factors: dict[str, Any]  # each channel's Factor

    def __post_init__(self) -> None:
        if not WORD.fullmatch(self.mn):
            raise ValueError("mn: write it as the platform issued it, in up to 32 letters and digits")
        if not self.factors:
            raise ValueError('factors: name one at least, like { ph = "w01001" }')


class Hj212(Struct, frozen=True, kw_only=True):
    url: str
    password_file: Path | None = None
    password_env: str | None = None
    st: Annotated[int, Meta(ge=10, le=99)] = 21
    variant: Literal["2017", "surface-water"] = "2017"
    uploads: tuple[Upload, ...] = ("hour", "day")
    live_every: Duration = Duration(60_000)
    minutes: Literal[1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30] = 10
    timezone: str = "+08:00"
    first_day: date | None = field(default=None, name="from")
    enough: Annotated[float, Meta(gt=0, le=1)] | None = None  # the share of a period's readings that must be usable
    resend_changes: bool = True
    acknowledged: bool = True
    timeout: Duration = Duration(10_000)
    resends: Annotated[int, Meta(ge=0, le=99)] = 3
    heartbeat: Duration | None = None
    stations: dict[str, Any] = {}  # each station's Site

    def __post_init__(self) -> None:
        parts = checked_url(self.url, ("tcp",), "tcp://host:port")
        if not (parts.hostname and parts.port):
            raise ValueError("write `url` like tcp://host:port")
        zone = parse_zone(self.timezone)
        if len({zone.utcoffset(datetime(date.today().year, month, 1)) for month in (1, 7)}) > 1:
            raise ValueError('timezone: the protocol cannot show summer time. Write an offset like "+08:00"')
        if not 30 <= self.live_every.seconds <= 3600:
            raise ValueError("`live_every` must lie between 30s and 1h")
        if not 0 < self.timeout.seconds < 100 or (self.heartbeat and not self.heartbeat.ms):
            raise ValueError("`timeout` must be under 100s, and it and `heartbeat` longer than 0s")
        check_first_day(self.first_day)

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or 0

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.timezone)

    @property
    def offset_ms(self) -> int:
        return (self.zone.utcoffset(datetime.now()) or timedelta()) // timedelta(milliseconds=1)


def read_hj212(table: dict[str, Any], folder: Path) -> Hj212:
    settings = convert(table | {"stations": {}}, Hj212, folder)
    sites: dict[str, Site] = {}
    for station, given in tables_in(table.get("stations"), "[feeds.NAME.stations.river-01]").items():
        with at(f"stations.{station}:"):
            site = convert(given, Site, folder)
            if not (site.password_file or site.password_env):
                site = structs.replace(site, password_file=settings.password_file, password_env=settings.password_env)
            if not (site.password_file or site.password_env):
                raise InputError("give `password_file` or `password_env`, here or for the whole feed")
            if any(other.mn == site.mn for other in sites.values()):
                raise InputError("another station has the same `mn`")
            factors = {channel: _factor(channel, each, folder) for channel, each in site.factors.items()}
            if len({factor.code for factor in factors.values()}) < len(factors):
                raise InputError("two channels have the same factor")
        sites[station] = structs.replace(site, factors=factors)
    return structs.replace(settings, stations=sites)


def _factor(channel: str, given: Any, folder: Path) -> Factor:
    with at(f"factors.{channel}:"):
        factor = convert(given if isinstance(given, dict) else {"code": given}, Factor, folder)
        standard = FACTOR_UNITS.get(factor.code.lower())
        if factor.unit is None and standard is None:
            raise InputError(
                f'ask the platform for the unit of {factor.code}, and write {{ code = "{factor.code}", unit = "..." }}'
            )
    # Where the standard's unit is only repeated, its basis such as "as N" is kept.
    keeps_standard = standard is not None and (factor.unit is None or same_unit(factor.unit, standard))
    return structs.replace(factor, unit=standard) if keeps_standard else factor
