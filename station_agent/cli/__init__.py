"""The station-agent command."""

import sys
from pathlib import Path

COMMANDS = {
    "demo": "station_agent.cli.demo:demo",
    "init": "station_agent.cli.setup:init",
    "check": "station_agent.cli.setup:check",
    "run": "station_agent.cli.run:run",
    "status": "station_agent.cli.status:status",
    "doctor": "station_agent.cli.doctor:doctor",
    "alerts": "station_agent.cli.alerts:alerts",
    "probe": "station_agent.cli.probe:probe",
    "maintenance": "station_agent.cli.maintenance:maintenance",
    "dip": "station_agent.cli.dip:dip",
    "correct": "station_agent.cli.correct:correct",
    "reject": "station_agent.cli.reject:reject",
    "preview": "station_agent.cli.preview:preview",
    "import": "station_agent.cli.import_files:import_files",
    "export": "station_agent.cli.export:export",
    "grade": "station_agent.cli.grade:grade",
    "wqi": "station_agent.cli.wqi:wqi",
    "forecast": "station_agent.cli.forecast:forecast",
    "weather": "station_agent.cli.weather:weather",
    "events": "station_agent.cli.events:events",
    "outlook": "station_agent.cli.outlook:outlook",
    "models": "station_agent.cli.models:models",
    "backup": "station_agent.cli.backup:backup",
    "restore": "station_agent.cli.backup:restore",
}


def main() -> None:
    match sys.argv[1:]:
        # typer would stay in the daemon's memory for a year, and be a quarter of it.
        case ["run"]:
            _be_the_daemon(None)
        case ["run", "-c" | "--config", path]:
            _be_the_daemon(Path(path))
        case _:
            from station_agent.terminal.app import run_program

            run_program("station-agent", "Log, grade, forecast and alert on a water station.", COMMANDS, extra="demo")


def _be_the_daemon(config: Path | None) -> None:
    from station_agent.daemon.start import start
    from station_agent.terminal.reporting import reporting

    with reporting("station-agent", extra="demo"):
        start(config)
