"""station-agent, and two scripts that mark how little Python can do the job with."""

import subprocess
import sys
from pathlib import Path

from benchmarks.contenders.job import ALERT_TOPIC, FIELDS, LIMIT, TOPIC, Logger

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
from support import sondes
from support.office import trusted
from support.programs import command_line
from support.waiting import free_port

_EVERYTHING = """
[grading.quality]
standard = "gb3838"
water_body = "river"
[events.water]
model = "water"
[alerts]
bad_water = { grade = "quality", worse_than = "III" }
strange_water = { events = "water" }
flood_wave = { channel = "level", rises = 5, within = "1h" }
"""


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


def station_agent_with_everything(folder, broker, uplink):
    """Also with a grade, an event detector, three more rules, the page and remote commands. No peer does that work."""
    agent, config = station_agent(folder, broker, uplink), folder / "station.toml"
    text = config.read_text().replace("[alerts.low_level]", f"{_EVERYTHING}[alerts.low_level]")
    config.write_text(f'{text}[web]\nlisten = "127.0.0.1:{free_port()}"\n{trusted(folder)[1]}')
    sondes.write(folder / "sonde.csv", sondes.rows(21), ("ec", "ph", "do"))
    for line in ("station-train events sonde.csv --out water.bundle", "station-agent models install water.bundle"):
        subprocess.run(command_line(*line.split()), cwd=folder, check=True, capture_output=True)
    return agent


def paho_script(folder, broker, uplink):
    return _script("paho_script.py", folder, broker, uplink, backlog=3000)


def floor_script(folder, broker, uplink):
    return _script("floor_script.py", folder, broker, uplink, ordered_by="ts")


def _script(name, folder, broker, uplink, **options):
    script, database = Path(__file__).with_name(name), folder / "readings.db"
    command = [sys.executable, script, broker.port, uplink.port, database, TOPIC, ALERT_TOPIC, LIMIT]
    return Logger(command, database, **options)
