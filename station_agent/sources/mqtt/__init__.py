"""Sensors that publish to an MQTT topic."""

from station_agent.sources.mqtt.feed import Feed as Feed
from station_agent.sources.mqtt.settings import Point as Point
from station_agent.sources.mqtt.settings import Settings as Settings

SAMPLE = """\
[sources.sonde]
type = "mqtt"                  # on the [mqtt] broker, unless it has a url of its own
topic = "sensors/sonde"
time = "ts"                    # optional path to an ISO time or Unix seconds or ms; else the arrival time

[channels.level]
source = "sonde"
field = "level"                # dotted path in the JSON payload; leave out for a bare number
unit = "m"
valid = [0, 500]               # the sensor's span: outside it a reading is flagged as failed
"""
