"""ThingsBoard Gateway, with its MQTT connector and its SQLite queue. The broker stands in for the ThingsBoard server.

It only forwards. A reading counts as kept once it has reached the server, and one under the limit as its alert.
"""

import json
from pathlib import Path

from benchmarks.contenders.job import FIELDS, LIMIT, TOPIC
from benchmarks.peers import python_with

# Before changing the version, read what the new one connects to and runs: see thingsboard_launcher.py.
PACKAGE = "thingsboard-gateway==3.8.5"
_REQUESTS = "v1/devices/me/rpc/request/"


class Gateway:
    backlog = 3000
    sheds_memory = False
    alert_topic = "v1/gateway/telemetry"

    def __init__(self, folder, broker, uplink):
        assert uplink is broker, "the launcher allows one address"
        python = python_with("thingsboard", PACKAGE)
        (folder / "tb_gateway.json").write_text(json.dumps(_settings(folder, broker.port)))
        (folder / "mqtt.json").write_text(json.dumps(_connector(broker.port)))
        self.command = [python, "-I", Path(__file__).with_name("thingsboard_launcher.py"), folder, broker.port]
        self._times_ms = set()
        broker.client(self.alert_topic, f"{_REQUESTS}+").paho.on_message = self._serve

    def _serve(self, server, _, message):
        if message.topic.startswith(_REQUESTS):  # it sends nothing until it has been told its rate limits
            no_limits = {"rateLimits": {}, "gatewayRateLimits": {}, "maxInflightMessages": 100}
            server.publish(message.topic.replace("request", "response"), json.dumps(no_limits), qos=1)
        else:
            self._times_ms.update([row["ts"] for row in _rows(message.payload)])

    @staticmethod
    def is_alert(payload):
        return any(row["values"].get("level", LIMIT) < LIMIT for row in _rows(payload))

    def newest_ms(self):
        return max(self._times_ms, default=None)

    def messages_kept(self):
        return len(self._times_ms)

    def disk_bytes_a_reading(self):
        return None  # it deletes what it has sent


def _rows(payload):
    return json.loads(payload).get("sonde", [])


def _settings(folder, port):
    """Its shipped settings, but for the address, the kind of storage and remote configuration."""
    server = {
        "host": "127.0.0.1",
        "port": port,
        "security": {"type": "accessToken", "accessToken": "bench"},
        "remoteShell": False,
        "remoteConfiguration": False,
        "statistics": {"enable": True, "statsSendPeriodInSeconds": 60},
        "reportStrategy": {"type": "ON_RECEIVED"},
    }
    return {
        "thingsboard": server,
        "storage": {"type": "sqlite", "data_file_path": f"{folder}/data/"},
        "grpc": {"enabled": False},
        "connectors": [{"type": "mqtt", "name": "sensors", "configuration": "mqtt.json"}],
    }


def _connector(port):
    device = {
        "deviceNameExpressionSource": "constant",
        "deviceNameExpression": "sonde",
        "deviceProfileExpressionSource": "constant",
        "deviceProfileExpression": "default",
    }
    series = [{"type": "double", "key": name, "value": f"${{{name}}}"} for name in FIELDS]
    converter = {"type": "json", "deviceInfo": device, "attributes": [], "timeseries": series}
    session = {"clientId": "gateway", "version": 5, "cleanStart": False, "sessionExpiryInterval": 86400}
    return {
        "broker": {"host": "127.0.0.1", "port": port, "security": {"type": "anonymous"}} | session,
        "mapping": [{"topicFilter": TOPIC, "subscriptionQos": 1, "converter": converter}],
    }
