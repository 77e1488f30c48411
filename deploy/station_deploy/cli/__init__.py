"""The station-deploy command."""

from station_agent.terminal.app import run_program

COMMANDS = {
    "keygen": "station_deploy.cli.keygen:keygen",
    "push": "station_deploy.cli.models:push",
    "rollback": "station_deploy.cli.models:rollback",
    "pull": "station_deploy.cli.pull:pull",
    "status": "station_deploy.cli.status:status",
    "watch": "station_deploy.cli.watch:watch",
    "report": "station_deploy.cli.report:report",
    "approve": "station_deploy.cli.report:approve",
    "serve": "station_deploy.cli.serve:serve",
    "ack": "station_deploy.cli.operate:ack",
    "maintenance": "station_deploy.cli.operate:maintenance",
    "correct": "station_deploy.cli.edits:correct",
    "dip": "station_deploy.cli.edits:dip",
    "reject": "station_deploy.cli.edits:reject",
    "send": "station_deploy.cli.operate:send",
    "weather": "station_deploy.cli.weather:weather",
    "config": "station_deploy.cli.operate:config",
    "queue": "station_deploy.cli.queue:queue",
}


def main() -> None:
    run_program("station-deploy", "Look after a fleet of stations through their broker.", COMMANDS, "deploy")
