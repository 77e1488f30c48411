"""station-agent weather"""

import csv
import sys
from typing import Annotated, Literal

from typer import Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.errors import StationError
from station_agent.terminal.app import note
from station_agent.times import from_ms, iso


def weather(
    config: ConfigPath = None,
    period: Annotated[Literal["day", "hour"], Option(help="The step of the rows.")] = "day",
    day_starts: Annotated[str, Option(metavar="HH:MM", help="The station time at which a day begins.")] = "00:00",
) -> None:
    """Print the weather forecasts that the station has kept, as an archive for --future.

    \b
    Example:
      station-agent weather > issued.csv
    """
    from station_agent.forecasting.daily import parse_day_starts
    from station_agent.weather import bulletin
    from station_agent.weather.open_meteo import CREDIT
    from station_agent.weather.tables import Steps

    parse_day_starts(day_starts)
    loaded = load(config)
    if not (times_ms := bulletin.issue_times_ms(loaded.weather_folder)):
        raise StationError("The station has no weather forecast. Add [weather], or use `station-deploy weather`.")
    steps, names = Steps(period == "hour", loaded.zone, day_starts), list(bulletin.QUANTITIES)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["issued", *steps.headings(names)])
    for each in bulletin.read(loaded.weather_folder, times_ms):
        issued, today = iso(each.issued_ms // 1000 * 1000, loaded.zone), from_ms(each.issued_ms, loaded.zone).date()
        reach_days = 5 if steps.hourly else 16  # as far as a model can use
        writer.writerows(
            [issued, *cells] for day, cells in steps.rows(each, names) if 0 <= (day - today).days <= reach_days
        )
    note(CREDIT)
