"""A real broker on a free loopback port, and a client that plays the sensors and the office."""

import getpass
import json
import shutil
import socket
import subprocess
import sys
import threading

import paho.mqtt.client as paho
import pytest

from support.waiting import free_port, is_listening, wait_until

MOSQUITTO = shutil.which("mosquitto")
needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="needs Mosquitto on PATH")


def password_file(folder, **passwords):
    path = folder / "passwords"
    path.write_text("".join(f"{user}:{password}\n" for user, password in passwords.items()))
    path.chmod(0o600)
    subprocess.run(["mosquitto_passwd", "-U", path], check=True)
    return path


class Broker:
    """Mosquitto if it is on PATH, else the embedded broker. `settings` are lines of mosquitto.conf."""

    def __init__(self, folder, *settings, embedded=not MOSQUITTO, anonymous=True):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.folder = folder / f"broker-{self.port}"
        self.folder.mkdir()
        self.clients = []
        self._process = None
        self._command = [sys.executable, "-m", "station_agent.demo.broker", str(self.port)]
        if not embedded:
            lines = [
                f"user {getpass.getuser()}",
                f"listener {self.port} 127.0.0.1",
                f"allow_anonymous {str(anonymous).lower()}",
                "max_queued_messages 0",
                "persistence true",
                f"persistence_location {self.folder}/",
                *settings,
            ]
            (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
            self._command = [MOSQUITTO, "-c", str(self.folder / "mosquitto.conf")]

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))
        return self

    def stop(self, *, forget=False):
        """`forget`: the broker loses its sessions and retained messages."""
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._process = None
        if forget:
            (self.folder / "mosquitto.db").unlink(missing_ok=True)

    def client(self, *topics, **options):
        self.clients.append(Client(self.port, *topics, **options))
        return self.clients[-1]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        for client in self.clients:
            client.close()
        self.stop()


class Client:
    """With a `name` its session is persistent, so it misses nothing while the broker restarts."""

    def __init__(self, port, *topics, name="", login=None, ca_file=None):
        self.received = []
        self._ready = threading.Event()
        self.paho = paho.Client(paho.CallbackAPIVersion.VERSION2, name, clean_session=not name)
        self.paho.reconnect_delay_set(0.1, 0.3)
        self.paho.max_inflight_messages = 0
        if login:
            self.paho.username_pw_set(*login)
        if ca_file:
            self.paho.tls_set(ca_certs=str(ca_file))
        self.paho.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.paho.on_connect = lambda *_: self.paho.subscribe([(t, 1) for t in topics]) if topics else self._ready.set()
        self.paho.on_subscribe = lambda *_: self._ready.set()
        self.paho.on_message = lambda _, __, message: self.received.append(message)
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        assert self._ready.wait(20)

    def publish(self, topic, payload, *, retain=False, qos=1, wait=True):
        sent = self.paho.publish(topic, payload if isinstance(payload, bytes) else json.dumps(payload), qos, retain)
        if wait:
            sent.wait_for_publish(20)
        return sent

    def messages(self, ending, **fields):
        """The JSON of each message whose topic ends so and which has these fields, repeats of an id left out."""
        found = {}
        for number, message in enumerate(list(self.received)):
            if message.topic.endswith(ending) and message.payload:
                content = json.loads(message.payload)
                if all(content.get(key) == value for key, value in fields.items()):
                    found.setdefault(content.get("id", number), content)
        return list(found.values())

    def expect(self, ending, timeout_s=30, **fields):
        def seen():
            return f"{ending} {fields} in {[(each.topic, each.payload[:300]) for each in self.received[-10:]]}"

        return wait_until(lambda: self.messages(ending, **fields), timeout_s, seen)[-1]

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
