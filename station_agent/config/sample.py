"""The commented configuration that `station-agent init` writes."""

import json
from textwrap import indent

from station_agent.sources import TYPES, source_module

_START = """\
# Check this file with `station-agent check`. Relative paths start at its folder.

[station]
id = "{station}"{padding}# ASCII, used in topics
# name = "Baotu Spring"        # any text
timezone = "{zone}"
# latitude = 36.661            # decimal degrees; south and west are negative
# longitude = 117.011
data_dir = {data_dir}{data_padding}# holds station.db and models/
# language = "zh"              # of alerts and the station page: en or zh

# Without [mqtt] the station logs and alerts locally.
[mqtt]
url = "{broker}"  # mqtts:// verifies the certificate
# username = "{station}"
# password_file = "mqtt.password"
# ca_file = "ca.pem"
# home_assistant = true

# [web]
# listen = "127.0.0.1:8080"

# [remote]                     # without a key, every remote command is refused
# trusted_keys = ["keys/deploy.pub"]
# read_keys = ["keys/office.pub"]   # these may pull, and nothing else

"""

_RULES = """
# [alerts.low_level]
# channel = "level"
# below = 27.6                 # or above; or rises or falls, with within = "1h"
# clear = 27.7                 # optional deadband
# for = "10m"                  # optional hold time
# severity = "warning"         # info, warning, critical

# [grading.quality]            # uses the channels named like the standard's keys: ph, do, codmn, nh3n, tp ...
# standard = "gb3838"          # gbt14848, gb3097, or the path of your own table
# water_body = "river"         # gb3838 only: river or lake
# every = "1h"

# [alerts.bad_water]
# grade = "quality"
# worse_than = "III"

# [events.water]
# model = "water"              # from `station-train events`, then `station-agent models install`
# alarms_per_month = 4         # more is more sensitive

# [alerts.strange_water]
# events = "water"

# [forecasts.level]
# model = "level"              # from `station-train forecast`, then `station-agent models install`
# at = "00:10"

# [alerts.level_falling]
# forecast = "level"
# below = 27.6
# within = "3d"
# probability = 0.3

# Other kinds of source:
"""


def sample_config(station: str, zone: str, broker: str, data_dir: str) -> str:
    folder = json.dumps(data_dir, ensure_ascii=False)  # a JSON string is a TOML string
    start = _START.format(
        station=station,
        padding=" " * max(2, 24 - len(station)),
        zone=zone,
        broker=json.dumps(broker)[1:-1],
        data_dir=folder,
        data_padding=" " * max(2, 20 - len(folder)),
    )
    others = [indent(source_module(kind).SAMPLE, "# ") for kind in TYPES if kind != "mqtt"]
    return start + str(source_module("mqtt").SAMPLE) + _RULES + "\n" + "\n".join(others)
