"""The script that a hydrologist would write: automatic acknowledgements and a commit for each message."""

import json
import sqlite3
import sys

import paho.mqtt.client as mqtt

port, database, topic, alert_topic, limit = int(sys.argv[1]), *sys.argv[2:5], float(sys.argv[5])
db = sqlite3.connect(database)
db.execute("CREATE TABLE IF NOT EXISTS readings (id INTEGER PRIMARY KEY, ts INTEGER, sensor TEXT, value REAL)")
db.execute("CREATE INDEX IF NOT EXISTS by_sensor ON readings (sensor, ts)")


def on_message(client, _, message):
    values = json.loads(message.payload)
    ts = values.pop("ts")
    with db:
        db.executemany("INSERT INTO readings (ts, sensor, value) VALUES (?, ?, ?)", [(ts, *v) for v in values.items()])
    if values["level"] < limit:
        client.publish(alert_topic, json.dumps({"state": "firing", "value": values["level"]}), qos=1)


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "script", clean_session=False)
client.on_connect = lambda *_: client.subscribe(topic, 1)
client.on_message = on_message
client.connect("127.0.0.1", port)
client.loop_forever()
