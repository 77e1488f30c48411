"""The script that a hydrologist would write: automatic acknowledgements and a commit for each message."""

import json
import sqlite3
import sys

import paho.mqtt.client as mqtt

port, uplink_port = map(int, sys.argv[1:3])
database, topic, alert_topic, limit = *sys.argv[3:6], float(sys.argv[6])
db = sqlite3.connect(database)
db.execute("CREATE TABLE IF NOT EXISTS readings (id INTEGER PRIMARY KEY, ts INTEGER, sensor TEXT, value REAL)")
db.execute("CREATE INDEX IF NOT EXISTS by_sensor ON readings (sensor, ts)")


def on_message(_, __, message):
    values = json.loads(message.payload)
    ts = values.pop("ts")
    with db:
        db.executemany("INSERT INTO readings (ts, sensor, value) VALUES (?, ?, ?)", [(ts, *v) for v in values.items()])
    if values["level"] < limit:
        uplink.publish(alert_topic, json.dumps({"state": "firing", "value": values["level"]}), qos=1)


client = uplink = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "script", clean_session=False)
if uplink_port != port:
    uplink = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "script", clean_session=False)
    uplink.connect_async("127.0.0.1", uplink_port)
    uplink.loop_start()
client.on_connect = lambda *_: client.subscribe(topic, 1)
client.on_message = on_message
client.connect("127.0.0.1", port)
client.loop_forever()
