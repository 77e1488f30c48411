"""The station-train command."""

from station_agent.cli.app import run_program

COMMANDS = {
    "forecast": "station_training.cli.forecast:forecast",
    "grader": "station_training.cli.grader:grader",
    "regress": "station_training.cli.regress:regress",
    "compare": "station_training.cli.compare:compare",
    "survey": "station_training.cli.survey:survey",
    "fleet": "station_training.cli.fleet:fleet",
}


def main() -> None:
    run_program("station-train", "Fit forecasters and graders, and write them as bundles.", COMMANDS, extra="train")
