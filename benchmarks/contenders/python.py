"""station-agent, and two scripts that mark how little Python can do the job with."""

import sys
from pathlib import Path

from benchmarks.contenders.job import ALERT_TOPIC, FIELDS, LIMIT, TOPIC, Logger


def station_agent(folder, broker, uplink):
    """With its default settings, so with the quality checks on."""
    channels = "".join(
        f'[channels.{name}]\nsource = "sonde"\nfield = "{name}"\nvalid = [0, 5000]\n'
        + 'unit = "mg/L"\n' * (name != "ph")
        for name in FIELDS
    )
    own_url = "" if uplink is broker else f'url = "{broker.url}"\n'
    (folder / "station.toml").write_text(
        f'[station]\nid = "bench"\n[mqtt]\nurl = "{uplink.url}"\n'
        f'[sources.sonde]\ntype = "mqtt"\ntopic = "{TOPIC}"\ntime = "ts"\n{own_url}{channels}'
        f'[alerts.low_level]\nchannel = "level"\nbelow = {LIMIT}\n'
    )
    command = [Path(sys.executable).with_name("station-agent"), "run", "-c", folder / "station.toml"]
    return Logger(command, folder / "data" / "station.db", "raw_readings", "time", ordered_by="time")


def paho_script(folder, broker, uplink):
    return _script("paho_script.py", folder, broker, uplink, backlog=3000)


def floor_script(folder, broker, uplink):
    return _script("floor_script.py", folder, broker, uplink, ordered_by="ts")


def _script(name, folder, broker, uplink, **options):
    script, database = Path(__file__).with_name(name), folder / "readings.db"
    command = [sys.executable, script, broker.port, uplink.port, database, TOPIC, ALERT_TOPIC, LIMIT]
    return Logger(command, database, **options)
