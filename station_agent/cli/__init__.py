"""The station-agent command."""

from station_agent.cli.app import run_program

COMMANDS = {
    "demo": "station_agent.cli.demo:demo",
    "init": "station_agent.cli.setup:init",
    "check": "station_agent.cli.setup:check",
    "run": "station_agent.cli.run:run",
    "status": "station_agent.cli.status:status",
    "doctor": "station_agent.cli.doctor:doctor",
    "alerts": "station_agent.cli.alerts:alerts",
    "probe": "station_agent.cli.probe:probe",
    "maintenance": "station_agent.cli.field_work:maintenance",
    "dip": "station_agent.cli.field_work:dip",
    "correct": "station_agent.cli.field_work:correct",
    "preview": "station_agent.cli.preview:preview",
    "import": "station_agent.cli.import_files:import_files",
    "export": "station_agent.cli.export:export",
    "grade": "station_agent.cli.grade:grade",
    "wqi": "station_agent.cli.wqi:wqi",
    "forecast": "station_agent.cli.forecast:forecast",
    "models": "station_agent.cli.models:models",
    "backup": "station_agent.cli.backup:backup",
    "restore": "station_agent.cli.backup:restore",
}


def main() -> None:
    run_program("station-agent", "Log, grade, forecast and alert on a water station.", COMMANDS)
