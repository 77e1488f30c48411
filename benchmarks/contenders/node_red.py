"""Node-RED 4: mqtt in, a function node that inserts, a switch, mqtt out."""

import json
import os
import subprocess

from benchmarks.contenders.job import ALERT_TOPIC, LIMIT, TOPIC, Logger
from benchmarks.peers import PEERS

MODULES = PEERS / "node-red" / "node_modules"
PACKAGES = ("node-red@4", "better-sqlite3@12")
_OPEN = """
const db = new (global.get("sqlite"))(%s);
%s
db.exec("CREATE TABLE IF NOT EXISTS readings (id INTEGER PRIMARY KEY, ts INTEGER, sensor TEXT, value REAL)");
db.exec("CREATE INDEX IF NOT EXISTS by_sensor ON readings (sensor, ts)");
const insert = db.prepare("INSERT INTO readings (ts, sensor, value) VALUES (?, ?, ?)");
const save = db.transaction(all => {
    for (const {ts, ...values} of all) for (const name in values) insert.run(ts, name, values[name]);
});
const waiting = [];
const flush = () => waiting.length && save(waiting.splice(0));
context.set("take", payload => waiting.push(payload) >= %d && flush());
"""
_TUNING = 'db.pragma("journal_mode = WAL"); db.pragma("synchronous = FULL"); setInterval(() => flush(), 100);'


def node_red(folder, broker, uplink, *, tuned=False):
    """Tuned: WAL, and one transaction for 500 messages or 100 ms. It then acknowledges what it has not yet stored."""
    if not (MODULES / "better-sqlite3").exists():
        MODULES.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--prefix", MODULES.parent, *PACKAGES], check=True)
    database, settings = folder / "readings.db", folder / "settings.js"
    start = _OPEN % (json.dumps(str(database)), _TUNING * tuned, 500 if tuned else 1)
    (folder / "flows.json").write_text(json.dumps(_flows(start, broker, uplink)))
    settings.write_text(
        'module.exports = {uiHost: "127.0.0.1", uiPort: 0, flowFile: "flows.json", credentialSecret: false, '
        f"functionGlobalContext: {{sqlite: require({json.dumps(os.fspath(MODULES / 'better-sqlite3'))})}}}};"
    )
    command = ["node", MODULES / "node-red" / "red.js", "--no-telemetry", "--userDir", folder, "-s", settings]
    return Logger(command, database, backlog=100_000 if tuned else 3000, sheds_memory=True)


def _flows(start, broker, uplink):
    nodes = [
        {"id": "in", "type": "mqtt in", "broker": f"port{broker.port}", "topic": TOPIC, "wires": [["store"]]}
        | {"qos": "1", "datatype": "json"},
        {"id": "store", "type": "function", "initialize": start, "outputs": 1, "wires": [["check"]]}
        | {"func": 'context.get("take")(msg.payload); return msg;'},
        {"id": "check", "type": "switch", "property": "payload.level", "propertyType": "msg", "wires": [["out"]]}
        | {"rules": [{"t": "lt", "v": str(LIMIT), "vt": "num"}]},
        {"id": "out", "type": "mqtt out", "broker": f"port{uplink.port}", "topic": ALERT_TOPIC, "qos": "1"},
    ]
    session = {"type": "mqtt-broker", "broker": "127.0.0.1", "clientid": "node-red", "cleansession": False}
    brokers = [session | {"id": f"port{port}", "port": port} for port in {broker.port, uplink.port}]
    return [{"id": "tab", "type": "tab"}, *brokers, *(node | {"z": "tab"} for node in nodes)]
