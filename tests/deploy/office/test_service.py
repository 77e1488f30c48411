"""The service in this process, with a real broker and stations that the test plays."""

import json
import shutil
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import pytest

from station_agent.errors import InputError
from station_agent.grading.live import assess
from station_agent.languages import Text
from station_agent.mqtt.broker import Broker
from station_agent.records import Reading
from station_agent.remote.protocol import Ack, Blob, Outcome, Pull, command_id, read_command
from station_agent.times import Duration, iso, now_ms
from station_deploy.command_client import just
from station_deploy.keys import Signer, write_keys
from station_deploy.office import commanding, service, threads
from station_deploy.office.folder import Folder
from station_deploy.office.network import CopyState, Network
from station_deploy.office.service_journal import ServiceJournal
from support.office_folder import RIVER, _config, alert_message, write_copy
from support.station import query
from support.waiting import wait_until

RELEASED = Path(__file__).parents[2] / "released"
CONFIG = _config("spring-01", RIVER)
attempts = []


class Played:
    """A station of version 0.1.0. It answers each pull with the reply that such a station made of schema-1.db."""

    def __init__(self, broker):
        self.loses_replies, self.commands = False, {}
        self.client = broker.client("commands/spring-01/+")
        self.client.paho.on_message = lambda _, __, message: self._answer(message)
        self.say("status", {"online": True, "name": "黑虎泉", "version": "0.1.0", "time": iso(now_ms())})

    def say(self, topic, payload, retain=True):
        self.client.publish(f"stations/spring-01/{topic}", payload, retain=retain, wait=False)

    def done(self, key, action, **fields):
        outcome = Outcome(id=key, state="done", message="Done.", time="", action=action, **fields)
        self.say(f"outcomes/{key}", msgspec.json.encode(outcome), False)

    def _answer(self, message):
        key, reply = message.topic.rpartition("/")[2], (RELEASED / "pull-reply-1.msgpack").read_bytes()
        if not message.payload:
            self.commands.pop(key, None)
        elif isinstance(read_command(message.payload).action, Pull):
            if not self.loses_replies:
                self.say(f"replies/{key}/0", reply, False)
            self.done(key, "pull", reply=Blob.of(reply))
        else:
            self.commands[command_id(message.payload)] = message.payload


@pytest.fixture
def serving(broker, tmp_path, monkeypatch):
    signer, printed = Signer(write_keys(tmp_path / "keys")[0], 10**8), []

    @contextmanager
    def serve(duties=None):
        monkeypatch.setattr(service, "DUTIES", duties or {})
        options = service.Options(listen="", every=Duration(100), grace=Duration(100), as_json=True)
        running, stop = service.Service(tmp_path / "office", Broker(url=broker.url), signer, [], options), []
        running.notices = notices
        thread = threading.Thread(target=running.run, args=(lambda: bool(stop),))
        thread.start()
        try:
            yield running
        finally:
            stop.append(True)
            thread.join()

    def notices(rule):
        return [each["state"] for each in printed if each["rule"] == rule]

    monkeypatch.setattr(service._Companion, "show", lambda _, line: printed.append(json.loads(line)))
    return serve


def test_a_station_of_version_0_1_0_gets_its_history_from_what_is_heard(broker, serving):
    station = Played(broker)
    grade = assess(CONFIG.bindings["water"], {"nh3n": [Reading(now_ms(), 1.2, 1)]}, ["nh3n"], now_ms())
    station.say("grades/water", msgspec.json.encode(grade))
    station.say("alerts/ammonia", firing := alert_message(CONFIG, "ammonia", now_ms()))
    with serving() as running:
        path, network = running.folder.path / "spring-01.db", running.network
        wait_until(lambda: path.exists() and running.folder.copy("spring-01").config.station.name == "黑虎泉")
        station.say("alerts/ammonia", late := alert_message(CONFIG, "ammonia", now_ms(), "resolved", late=True), False)
        wait_until(lambda: query(path, "SELECT message FROM alert_log") == [(firing.decode(),), (late.decode(),)])
        view, copy = network.station("spring-01"), running.folder.copy("spring-01")
        assert view.reasons[0] == "critical ammonia" and view.grades()["water"].water_class == 4
        assert view.copy.may_write and view.copy.every_ms == 300
        assert "0.1.0 cannot" in copy.lacks[0] and not copy.described and copy.logs_from_ms <= now_ms()
        assert query(path, "SELECT class FROM grade_log") == [(4,)]
        sql = "SELECT * FROM raw_readings"
        assert query(path, sql) == query(shutil.copy(RELEASED / "schema-1.db", path.parents[1]), sql)

        station.loses_replies = True
        wait_until(lambda: running.notices("system.copy") == ["firing"])
        assert "replies do not arrive" in network.station("spring-01").copy.problem
        station.loses_replies = False
        wait_until(lambda: running.notices("system.copy") == ["firing", "resolved"])

        broker.stop(forget=True)
        wait_until(lambda: "broker" in network.problems())
        assert network.station("spring-01").reasons[-1].zh == "中心无法连接消息服务器"
    with serving() as running:  # the broker is still away
        wait_until(lambda: (view := running.network.station("spring-01")) and view.grades())
        assert running.network.station("spring-01").needs == "visit"


def test_a_command_waits_for_its_station_and_is_cleared_once_it_has_run(broker, serving, monkeypatch):
    monkeypatch.setattr(commanding, "ANSWER_WITHIN_S", 1)
    station = Played(broker)
    with serving() as running:
        result = running.network.submit("spring-01", just(Ack(rule="r", episode="e"))).result(60)
        [key] = wait_until(lambda: list(station.commands))
        assert result.state == "queued"
        station.done(key, "ack")
        wait_until(lambda: running.network.outcome("spring-01", key) and not station.commands)

        def faulty():
            yield 1 / 0

        assert running.network.submit("spring-01", faulty()).result(60).state == "failed"
        assert "commands" not in running.network.problems()


def fails_once(duty):
    def work():
        attempts.append(duty.wait_for_change(0))
        if len(attempts) == 1:
            raise KeyError("oh")
        duty.problem("far", Text("It is far.", "很远。"))
        duty.stop.wait()

    return work


def test_a_duty_that_dies_is_shown_notified_and_started_again(serving, tmp_path, monkeypatch):
    write_copy(tmp_path / "office", "w1", days=1)
    monkeypatch.setattr(threads, "STEADY_S", 0.1)
    monkeypatch.setattr(threads, "FIRST_WAIT_S", 2)
    monkeypatch.setitem(sys.modules, "played_duties", type("Module", (), {"fails_once": fails_once}))
    with serving({"export": "played_duties:fails_once"}) as running:
        wait_until(lambda: "KeyError('oh')" in running.network.problems().get("export", ""))
        wait_until(lambda: running.notices("export") == ["firing", "resolved"] and running.notices("export.far"))
        assert attempts == [{"w1"}, set()]


def test_a_copy_that_falls_behind_without_a_failure_is_not_shown_as_fine():
    network = Network()
    network.set_connected(True)
    network.hear("s", "status", json.dumps({"online": True}).encode())
    assert network.station("s").reasons == ["its first pull has not ended yet"]
    network.set_copy("s", current_to_ms=now_ms())
    assert network.station("s").needs == "ok"
    network.set_copy("s", current_to_ms=now_ms() - 20 * 60_000)
    assert (network.station("s").needs, network.station("s").reasons) == ("look", ["its copy is 20m behind"])
    assert network.lag(CopyState(current_to_ms=now_ms() - 20 * 60_000, every_ms=900_000)) is None


def test_the_journal_goes_on_in_memory_while_its_file_cannot_grow(tmp_path):
    program = f"""
import resource, signal
from pathlib import Path
from station_deploy.office import service_journal as module
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
journal = module.ServiceJournal(path := Path({str(tmp_path / "watch.db")!r}), return_every_s=0)
journal.commit()
resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, -1))
for number in range(20):
    journal.add_heard("s", module.Heard("alerts/r", bytes(5000) + bytes([number]), True))
    journal.commit()
assert journal.trouble
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
journal.commit()
assert not journal.trouble
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    with closing(ServiceJournal(tmp_path / "watch.db")) as journal:
        assert [each.payload[-1] for each in journal.heard("s")[1]] == list(range(20))


def test_office_toml_fills_in_what_a_station_cannot_send_and_names_its_mistakes(tmp_path):
    write_copy(tmp_path, "old", RIVER, days=0, described=False)
    settings = '[stations.old]\nlatitude = 36\nlongitude = 117\nstandard = "gb3838"\nwater_body = "lake"\n'
    (tmp_path / "office.toml").write_text(settings + 'measures = {level = "depth", levl = "depth"}')
    copy = Folder(tmp_path).copy("old")
    assert copy.config.channels["level"].is_depth and copy.config.station.latitude == 36
    assert copy.config.bindings["water"].standard.water_body == "lake" and "Did you mean 'level'?" in copy.lacks[-1]
    (tmp_path / "office.toml").write_text(settings.replace("latitude", "lattitude"))
    with pytest.raises(InputError, match=r"office.toml: \[stations.old\] unknown key 'lattitude'. Did you mean"):
        Folder(tmp_path).copy("old")
