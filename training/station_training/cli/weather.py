"""station-train weather"""

import csv
import io
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from station_agent.errors import InputError, StationError
from station_agent.forecasting.daily import parse_day_starts
from station_agent.forecasting.periods import parse_day
from station_agent.terminal.app import note
from station_agent.terminal.weather_options import Latitude, Longitude, WeatherKey, WeatherUrl
from station_agent.times import parse_zone
from station_agent.weather.bulletin import QUANTITIES
from station_agent.weather.open_meteo import CREDIT, TERMS, Service
from station_agent.weather.tables import Steps

_FIRST_DAY = date(1940, 1, 1)
_STRETCH_DAYS = 366  # asked for at a time
_ONE_DAY = timedelta(days=1)


def weather(
    latitude: Latitude,
    longitude: Longitude,
    since: Annotated[str, Option("--from", metavar="DATE", help="The first day.")],
    timezone: Annotated[str, Option(metavar="ZONE", help="The station's, such as Asia/Shanghai.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")],
    until: Annotated[str | None, Option(metavar="DATE", help="The day after the last. Default: today.")] = None,
    issued: Annotated[bool, Option("--issued", help="Past forecasts as they were issued, for --future.")] = False,
    period: Annotated[Literal["day", "hour"], Option(help="The step of the rows.")] = "day",
    day_starts: Annotated[str, Option(metavar="HH:MM", help="The station time at which a day begins.")] = "00:00",
    url: WeatherUrl = None,
    api_key_file: WeatherKey = None,
) -> None:
    """Fetch a place's past weather from Open-Meteo, to train on. Its free service forbids commercial use.

    \b
    Example:
      station-train weather --latitude 36.66 --longitude 117.01 --timezone Asia/Shanghai --from 2010 --out past.csv
    """
    from station_training.export import write_output

    if out.suffix.lower() != ".csv" or not out.parent.is_dir():
        raise InputError(f"--out {out}: give a name that ends in .csv, in a folder that exists.")
    parse_day_starts(day_starts)
    today = datetime.now(UTC).date()
    first, end = parse_day(since, "--from"), min(parse_day(until, "--until") if until else today, today)
    if not _FIRST_DAY <= first < end:
        raise InputError("--from must be in 1940 or later, and before --until and today.")
    service = Service(latitude=latitude, longitude=longitude, url=url, key_file=api_key_file)
    steps, names = Steps(period == "hour", parse_zone(timezone), day_starts), list(QUANTITIES)
    rows: list[list[object]] = []
    for start in (first + timedelta(days) for days in range(0, (end - first).days, _STRETCH_DAYS)):
        stop = min(start + timedelta(_STRETCH_DAYS), end)
        note(f"Fetching {start} to {stop - _ONE_DAY}")
        try:
            rows += _rows(service, steps, names, start, stop, issued=issued)
        except StationError as error:
            if not rows:
                raise
            write_output(out, _as_csv(steps, names, rows, issued=issued))
            raise StationError(f"{error} {out} has the days before {start}. Fetch the rest later.") from None
    if not rows:
        raise StationError("The service has no values for those days. Most of its past forecasts begin in 2024.")
    write_output(out, _as_csv(steps, names, rows, issued=issued))
    dates = [str(row[1 if issued else 0])[:10] for row in rows]
    print(f"Wrote {out}: {len(rows):,} rows, from {min(dates)} to {max(dates)}.")
    note(f"{CREDIT} {TERMS}")


def _rows(
    service: Service, steps: Steps, names: list[str], start: date, stop: date, *, issued: bool
) -> Iterator[list[object]]:
    # The service counts UTC days, so a day more is asked for at each end.
    asked = max(start - _ONE_DAY, _FIRST_DAY), min(stop + _ONE_DAY, datetime.now(UTC).date())
    if not issued:
        yield from (cells for day, cells in steps.rows(service.past(*asked), names) if start <= day < stop)
        return
    for lead, bulletin in service.past_forecasts(*asked, names).items():
        # Each hour was forecast `lead` days before it, so all of a day's had been by the end of that earlier day.
        yield from (
            [day - timedelta(lead), *cells] for day, cells in steps.rows(bulletin, names) if start <= day < stop
        )


def _as_csv(steps: Steps, names: list[str], rows: list[list[object]], *, issued: bool) -> bytes:
    text = io.StringIO()
    headings = [*(["issued"] if issued else []), *steps.headings(names)]
    csv.writer(text, lineterminator="\n").writerows(
        [headings, *(sorted(rows, key=lambda row: str(row[0])) if issued else rows)]
    )
    return text.getvalue().encode()
