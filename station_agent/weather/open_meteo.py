"""Requests to Open-Meteo, or to a server that speaks as it does.

All ask for hourly values in UTC. The service's own days use one offset for a whole reply and run from 23:00 to 23:00.
"""

from collections.abc import Iterable
from datetime import date
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import msgspec
from msgspec import Struct

from station_agent.errors import InputError, StationError
from station_agent.languages import Text, os_cause, untranslated, zh
from station_agent.times import HOUR_MS, SECOND_MS, now_ms
from station_agent.weather.bulletin import QUANTITIES, Bulletin
from station_agent.weather.settings import is_address

CREDIT = "Weather data by Open-Meteo.com (https://open-meteo.com/), CC BY 4.0."
TERMS = "Its free service is for non-commercial use only."
LEADS = range(1, 8)  # the days ahead for which past forecasts are kept

_TIMEOUT_S = 60
_LARGEST_REPLY_BYTES = 32 << 20


class _Reply(Struct):
    hourly: dict[str, list[float | None]]


class _Refusal(Struct):
    reason: str


class Service(Struct, frozen=True, kw_only=True):
    """A place, and where to ask about it. A request that the service refuses for good raises InputError."""

    latitude: float
    longitude: float
    url: str | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if not (-90 <= self.latitude <= 90 and -180 <= self.longitude <= 180):
            raise InputError("The latitude must be from -90 to 90, and the longitude from -180 to 180.")
        if self.url is not None and not is_address(self.url):
            raise InputError("--url: write an address like https://api.open-meteo.com/v1/forecast, without a login.")

    def forecast(self) -> Bulletin:
        """The coming 16 days, and yesterday, so that today is whole in any zone."""
        names = {name: each.variable for name, each in QUANTITIES.items()}
        bulletin = self._get("api.open-meteo.com/v1/forecast", names, past_days=1, forecast_days=16)
        coming = max(0, (bulletin.issued_ms - bulletin.start_ms) // HOUR_MS + 1)
        if all(value is None for values in bulletin.values.values() for value in values[coming:]):
            raise StationError(
                Text(
                    "The weather service sent no values for the coming hours. Is this machine's clock right?",
                    "天气服务没有给出未来几小时的数值，请检查本机时钟。",
                )
            )
        return bulletin

    def past(self, first: date, last: date) -> Bulletin:
        """The weather of these UTC days, from a reanalysis."""
        names = {name: each.variable for name, each in QUANTITIES.items()}
        return self._get("archive-api.open-meteo.com/v1/archive", names, start_date=first, end_date=last, models="era5")

    def past_forecasts(self, first: date, last: date, names: Iterable[str]) -> dict[int, Bulletin]:
        """By lead: what had been forecast for each hour of these UTC days, that many days before it."""
        asked = {
            f"{name} {lead}": f"{QUANTITIES[name].variable}_previous_day{lead}" for name in names for lead in LEADS
        }
        whole = self._get("previous-runs-api.open-meteo.com/v1/forecast", asked, start_date=first, end_date=last)
        return {
            lead: Bulletin(whole.issued_ms, whole.start_ms, {name: whole.values[f"{name} {lead}"] for name in names})
            for lead in LEADS
        }

    def _get(self, usual_address: str, variables: dict[str, str], **parameters: object) -> Bulletin:
        url = self.url or f"https://{'customer-' if self.key_file else ''}{usual_address}"
        place = {"latitude": round(self.latitude, 4), "longitude": round(self.longitude, 4)}
        query = urlencode(place | {"hourly": ",".join(variables.values()), "timeformat": "unixtime"} | parameters)
        host = urlsplit(url).netloc
        content = self._fetch(f"{url}{'&' if '?' in url else '?'}{query}", host)
        try:
            hourly = msgspec.json.decode(content, type=_Reply).hourly
            times_ms = [round((seconds or 0) * SECOND_MS) for seconds in hourly["time"]]
            values = {name: hourly[variable] for name, variable in variables.items()}
            if any(later - earlier != HOUR_MS for earlier, later in pairwise(times_ms)):
                raise ValueError("its times are not an hour apart")
            if not times_ms or any(len(each) != len(times_ms) for each in values.values()):
                raise ValueError("its values do not match its times")
            return msgspec.convert({"issued_ms": now_ms(), "start_ms": times_ms[0], "values": values}, Bulletin)
        except (KeyError, ValueError, OverflowError, msgspec.DecodeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise StationError(
                Text(
                    f"The reply from {host} is not Open-Meteo's ({cause}). Check the address.",
                    f"{host} 的应答不是 Open-Meteo 的格式，请检查地址。{untranslated(cause)}",
                )
            ) from None

    def _fetch(self, url: str, host: str) -> bytes:
        # Imported here, because the resident process only hands this work to a child.
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        request = Request(url, headers={"User-Agent": "station-agent"})
        if self.key_file:  # a header stays out of logs, and this kind is not passed on in a redirect
            request.add_unredirected_header("X-Api-Key", _key(self.key_file))
        try:
            with urlopen(request, timeout=_TIMEOUT_S) as reply:
                content: bytes = reply.read(_LARGEST_REPLY_BYTES + 1)
        except HTTPError as error:
            with error:
                reason = _reason(error.read(10_000)) or error.reason
            kind = InputError if error.code in (400, 401, 403, 404) else StationError
            raise kind(
                Text(
                    f"{host} answered {error.code}: {reason.rstrip('.')}.",
                    f"{host} 返回 {error.code}。{untranslated(reason)}",
                )
            ) from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise StationError(Text(f"{host} gave no answer: {cause}.", f"{host} 没有应答：{zh(cause)}。")) from None
        if len(content) > _LARGEST_REPLY_BYTES:
            raise StationError(
                Text(
                    f"The reply from {host} is larger than {_LARGEST_REPLY_BYTES >> 20} MiB.",
                    f"{host} 的应答超过了 {_LARGEST_REPLY_BYTES >> 20} MiB。",
                )
            )
        return content


def _key(path: Path) -> str:
    try:
        key = path.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise InputError(
            Text(
                f"{path}: {error.strerror}. It should hold the weather service's key.",
                f"{path}：{os_cause(error).zh}。该文件应存放天气服务的密钥。",
            )
        ) from None
    if not (key and key.isascii() and key.isprintable()):
        raise InputError(
            Text(
                f"{path} should hold the weather service's key, on one line, and nothing else.",
                f"{path} 应只有一行，即天气服务的密钥。",
            )
        )
    return key


def _reason(body: bytes) -> str:
    try:
        return "".join(filter(str.isprintable, msgspec.json.decode(body, type=_Refusal).reason[:300]))
    except msgspec.DecodeError:
        return ""
