"""station-agent doctor"""

import sys

from station_agent.cli.config_option import ConfigPath, load
from station_agent.terminal.json_output import AsJson, print_json
from station_agent.terminal.tables import printable

_MARKS = {"ok": "ok", "warning": "WARN", "failed": "FAIL"}


def doctor(config: ConfigPath = None, as_json: AsJson = False) -> None:
    """Check ports, permissions, broker, clock, disk, database and models, and say how to fix each.

    It disturbs neither a running agent nor its sensors. The exit status is 1 if a check failed.

    \b
    Example:
      station-agent doctor -c /etc/station-agent/station.toml
    """
    from station_agent.commands.doctor.examination import examine

    findings = []
    for finding in examine(load(config)):
        findings.append(finding)
        if not as_json:
            print(f"{_MARKS[finding.state]:<6}{finding.check:<13}{printable(finding.found)}", flush=True)
            if finding.fix:
                print(f"{'':<19}Fix: {printable(finding.fix)}")
    healthy = all(finding.state != "failed" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "checks": findings})
    if not healthy:
        sys.exit(1)
