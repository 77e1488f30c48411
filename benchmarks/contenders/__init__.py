"""The programs that do the ingest job: QoS 1 JSON in, rows into SQLite, a threshold checked, an alert out."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).resolve().parents[1] / ".peers"
TOPIC = "sensors/sonde"
ALERT_TOPIC = "stations/bench/alerts/low_level"
FIELDS = ("level", "temp", "ph", "do", "ec", "turbidity", "nh3n", "tp")
LIMIT = 27.0


@dataclass
class Contender:
    command: list
    database: Path
    newest_sql: str = "SELECT ts FROM readings ORDER BY id DESC LIMIT 1"
    backlog: int = 100_000  # messages: enough for a few seconds' work


def station_config(port, fields=FIELDS, *, device_time=True, mqtt="", more=""):
    channels = "".join(
        f'[channels.{name}]\nsource = "sonde"\nfield = "{name}"\nvalid = [0, 5000]\n'
        + 'unit = "mg/L"\n' * (name != "ph")
        for name in fields
    )
    return (
        f'[station]\nid = "bench"\n[mqtt]\nurl = "mqtt://127.0.0.1:{port}"\n{mqtt}\n'
        f'[sources.sonde]\ntype = "mqtt"\ntopic = "{TOPIC}"\n' + 'time = "ts"\n' * device_time + channels
        + f'[alerts.low_level]\nchannel = "level"\nbelow = {LIMIT}\n{more}'
    )  # fmt: skip


def station_agent(folder, port, **options):
    """With its default settings, so with the quality checks on."""
    (folder / "station.toml").write_text(station_config(port, **options))
    command = [Path(sys.executable).with_name("station-agent"), "run", "-c", folder / "station.toml"]
    return Contender(command, folder / "data" / "station.db", "SELECT max(time) FROM raw_readings")


def paho_script(folder, port):
    script, database = Path(__file__).with_name("paho_script.py"), folder / "readings.db"
    return Contender([sys.executable, script, port, database, TOPIC, ALERT_TOPIC, LIMIT], database, backlog=3000)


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


def node_red(folder, port, *, tuned=False):
    """Tuned: WAL, and one transaction for 500 messages or 100 ms. It then acknowledges what it has not yet stored."""
    modules = PEERS / "node-red" / "node_modules"
    if not (modules / "better-sqlite3").exists():
        modules.parent.mkdir(parents=True, exist_ok=True)
        packages = ["node-red@4", "better-sqlite3@12"]
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--prefix", modules.parent, *packages], check=True)
    database = folder / "readings.db"
    start = _OPEN % (json.dumps(str(database)), _TUNING * tuned, 500 if tuned else 1)
    nodes = [
        {"id": "in", "type": "mqtt in", "topic": TOPIC, "qos": "1", "datatype": "json", "wires": [["store"]]},
        {"id": "store", "type": "function", "initialize": start, "outputs": 1, "wires": [["check"]]}
        | {"func": 'context.get("take")(msg.payload); return msg;'},
        {"id": "check", "type": "switch", "property": "payload.level", "propertyType": "msg", "wires": [["out"]]}
        | {"rules": [{"t": "lt", "v": str(LIMIT), "vt": "num"}]},
        {"id": "out", "type": "mqtt out", "topic": ALERT_TOPIC, "qos": "1"},
    ]
    broker = {"id": "broker", "type": "mqtt-broker", "broker": "127.0.0.1", "port": port, "clientid": "node-red"}
    flows = [{"id": "tab", "type": "tab"}, broker | {"cleansession": False}]
    (folder / "flows.json").write_text(json.dumps(flows + [node | {"z": "tab", "broker": "broker"} for node in nodes]))
    (folder / "settings.js").write_text(
        'module.exports = {uiHost: "127.0.0.1", uiPort: 0, flowFile: "flows.json", credentialSecret: false, '
        f"functionGlobalContext: {{sqlite: require({json.dumps(os.fspath(modules / 'better-sqlite3'))})}}}};"
    )
    command = [
        "node",
        modules / "node-red" / "red.js",
        "--no-telemetry",
        "--userDir",
        folder,
        "-s",
        folder / "settings.js",
    ]
    return Contender(command, database, backlog=100_000 if tuned else 3000)
