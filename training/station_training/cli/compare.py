"""The `station-train compare` group."""

from station_agent.terminal.app import new_app
from station_training.cli.compare_forecast import forecast
from station_training.cli.compare_grader import grader

compare = new_app(
    """Run the papers' comparisons of methods on your own data.

    \b
    Example:
      station-train compare forecast well.csv --target level --report methods.html
    """
)
compare.command()(forecast)
compare.command()(grader)
