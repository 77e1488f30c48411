"""The station-train command."""

import gc

from station_agent.terminal.app import run_program

COMMANDS = {
    "forecast": "station_training.cli.forecast:forecast",
    "weather": "station_training.cli.weather:weather",
    "grader": "station_training.cli.grader:grader",
    "events": "station_training.cli.events:events",
    "regress": "station_training.cli.regress:regress",
    "compare": "station_training.cli.compare:compare",
    "survey": "station_training.cli.survey:survey",
    "fleet": "station_training.cli.fleet:fleet",
}


def main() -> None:
    gc.set_threshold(200_000)  # at the usual 700, it walks all of SciPy and Matplotlib again and again
    run_program(
        "station-train",
        "Fit forecasters, graders and event detectors, and write them as bundles.",
        COMMANDS,
        extra="train",
    )
