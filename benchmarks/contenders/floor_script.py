"""The least that loses nothing: one commit for all that has come, acknowledgements after it, and an outbox.

It validates nothing, checks no quality, and does not connect a second time.
"""

import select
import socket
import sqlite3
import sys

import msgspec
import paho.mqtt.client as mqtt

BATCH = 1000

port, uplink_port = map(int, sys.argv[1:3])
database, topic, alert_topic, limit = *sys.argv[3:6], float(sys.argv[6])
db = sqlite3.connect(database)
db.executescript("""
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS readings (ts INTEGER, sensor INTEGER, value REAL, PRIMARY KEY (ts, sensor))
        WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, payload BLOB)""")
arrived, unconfirmed, last_sent = [], {}, 0


def connect(port):
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "floor", protocol=mqtt.MQTTv5, manual_ack=True)
    client.on_message = store
    client.on_publish = lambda _, __, mid, *___: db.execute("DELETE FROM outbox WHERE id = ?", [unconfirmed.pop(mid)])
    session = mqtt.Properties(mqtt.PacketTypes.CONNECT)
    session.SessionExpiryInterval, session.ReceiveMaximum = 86400, BATCH
    client.connect("127.0.0.1", port, clean_start=False, properties=session)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def store(_, __, message):
    arrived.append(message.mid)
    values = msgspec.json.decode(message.payload)
    ts = values.pop("ts")
    db.executemany("INSERT OR IGNORE INTO readings VALUES (?, ?, ?)", [(ts, *v) for v in enumerate(values.values())])
    if values["level"] < limit:
        alert = msgspec.json.encode({"state": "firing", "value": values["level"]})
        db.execute("INSERT INTO outbox (payload) VALUES (?)", [alert])


def read_what_has_come(client):
    count = -1
    while count < len(arrived) < BATCH:
        count = len(arrived)
        client.loop_read()


def acknowledge():
    sensors.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)  # one packet for them all
    for mid in arrived:
        sensors.ack(mid, qos=1)
    sensors.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
    arrived.clear()


sensors = connect(port)
sensors.subscribe(topic, 1)
uplink = sensors if uplink_port == port else connect(uplink_port)
while True:
    clients = {client.socket(): client for client in (sensors, uplink) if client.socket()}
    for readable in select.select(clients, [], [], 10)[0]:
        read_what_has_come(clients[readable])
    db.commit()
    if uplink.is_connected():
        for number, alert in db.execute("SELECT * FROM outbox WHERE id > ?", [last_sent]).fetchall():
            unconfirmed[uplink.publish(alert_topic, alert, qos=1).mid] = last_sent = number
    acknowledge()
    for client in clients.values():
        client.loop_misc()
