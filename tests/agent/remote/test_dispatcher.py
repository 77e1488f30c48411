"""The station's side, in this process, against a real broker."""

import secrets
import select
import time

import msgspec
import pytest

from station_agent.child import Child
from station_agent.daemon.connections import Connections
from station_agent.files.table import ReadOptions
from station_agent.remote import dispatcher, ledger, reports, signature_queue, transfers
from station_agent.remote.protocol import Ack, Configure, Pull, Push, Rollback, Send, command_id, parts_of
from station_agent.remote.pull.messages import Holdings
from station_agent.store.state import INBOX
from station_agent.tasks import Tasks
from station_agent.times import DAY_MS, HOUR_MS, now_ms
from station_deploy.keys import Signer, write_keys
from station_deploy.rollout import read_parcel
from support.broker import Broker
from support.bundles import make_bundle
from support.office import trusted
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC, Writer, write_config

NO_SUCH_ALERT = Ack(rule="none", episode="e")


class Bench:
    """The daemon's turn, and a client that stands where the office does."""

    def __init__(self, folder, broker, *, trusts=True, clock="always", listed_in="trusted_keys"):
        self.id = f"s{secrets.token_hex(3)}"
        key, remote = trusted(folder / "keys")
        remote = remote.replace("trusted_keys", listed_in)
        self.signer = Signer(key, DAY_MS)
        self.office = broker.client(f"stations/{self.id}/#")
        tables = SONDE.replace(TOPIC, f"{TOPIC}/{self.id}"), LEVEL, LOW_LEVEL, remote * trusts
        self.writer = Writer(write_config(folder, *tables, broker=broker, station_id=self.id))
        self.ledger_file = folder / "data" / "remote" / "ledger.json"
        self.verified = clock == "always"
        self._assemble()

    def _assemble(self):
        self.station = self.writer.station
        self.station.clock.verified = self.verified
        self.tasks = Tasks(lambda: None)
        self.reloads = []
        self.connections = Connections(self.station, self.tasks, lambda: None, lambda: self.reloads.append(1))

    def close(self):
        self.tasks.abandon("closed")
        self.connections.close()

    def restart(self):
        self.close()
        self.writer.restart()
        self._assemble()

    def turn(self, *, run_tasks=True):
        select.select([link.socket for link in self.connections.links if link.socket], [], [], 0.005)
        self.connections.receive()
        self.station.take(self.connections.samples())
        if run_tasks:
            self.tasks.step()
        self.connections.save()
        self.station.commit()
        self.tasks.committed()
        self.connections.committed()

    def until(self, condition, **options):
        deadline = time.monotonic() + 40
        while not (result := condition()):
            assert time.monotonic() < deadline, [(m.topic, m.payload[:200]) for m in self.office.received[-5:]]
            self.turn(**options)
        return result

    def connect(self):
        self.until(lambda: self.connections.links[0].subscribed)
        return self

    def sign(self, action, payload=b"", **options):
        return self.signer.sign(self.id, action, payload, **options)

    def post(self, message, payload=b"", retain=True):
        topic = f"commands/{self.id}/{command_id(message)}"
        for number, part in enumerate(parts_of(payload)):
            self.office.publish(f"{topic}/{number}", bytes(part), retain=True)
        self.office.publish(topic, message, retain=retain)
        return message

    def outcome(self, message, **fields):
        return self.until(lambda: self.office.messages(f"/outcomes/{command_id(message)}", **fields))[-1]

    def refusal(self, message):
        return self.outcome(message, state="refused")["message"]

    def push(self, parcel, **options):
        return self.post(self.sign(parcel.push, parcel.content, **options), parcel.content)

    def active(self):
        return self.station.registry.history("level").active


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture(scope="module")
def parcels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    return [read_parcel(make_bundle(folder / "level.bundle", kind="soft_sensor", seed=seed)) for seed in range(2)]


@pytest.fixture
def make_bench(tmp_path, hub):
    made = []
    yield lambda **options: made.append(Bench(tmp_path, hub, **options)) or made[-1]
    for bench in made:
        bench.close()
        bench.station.store.close()


def test_what_the_office_did_not_sign_for_this_station_is_refused_and_no_payload_is_fetched(
    make_bench, parcels, tmp_path
):
    bench, (parcel, other) = make_bench(), parcels
    genuine = bench.sign(parcel.push, parcel.content)
    stranger = Signer(write_keys(tmp_path / "stranger")[0], DAY_MS)
    cases = {
        genuine.partition(b"\n")[0]: "not signed",
        b"\xff\x00" * 50: "not signed",
        genuine + b" " * 9000: "larger than any command",
        stranger.sign(bench.id, parcel.push, parcel.content): "not in [remote] trusted_keys",
        genuine.replace(parcel.push.version.encode(), other.push.version.encode()): "altered",
        bench.signer.sign("elsewhere", parcel.push, parcel.content): "addressed to station 'elsewhere'",
        bench.sign(parcel.push, parcel.content, issued_ms=now_ms() - 2 * DAY_MS): "expired",
        bench.sign(parcel.push, parcel.content, issued_ms=now_ms() + 2 * HOUR_MS): "office computer's clock",
    }
    for message in cases:
        bench.post(message, parcel.content)
    for message, reason in cases.items():
        assert reason in bench.refusal(message)
    assert bench.station.counters["commands_refused"] == len(cases)
    assert any("A command was refused" in problem for problem in bench.station.links.problems)
    assert not (tmp_path / "data" / "remote" / "payloads").exists() and not (tmp_path / "data" / "models").exists()


def test_a_read_key_puts_nothing_on_the_card_and_an_old_pull_is_not_answered(make_bench, tmp_path):
    bench, pull = make_bench(listed_in="read_keys"), Pull(holdings=Holdings())
    assert "may only pull" in bench.refusal(bench.post(bench.sign(pull, b"filler"), b"filler"))
    assert not (tmp_path / "data" / "remote").exists()
    for_a_month = Signer(tmp_path / "keys" / "deploy.key", 30 * DAY_MS)
    old = for_a_month.sign(bench.id, pull, issued_ms=now_ms() - 25 * HOUR_MS)
    assert "lasts only a day" in bench.refusal(bench.post(old))
    assert bench.outcome(bench.post(bench.sign(pull, issued_ms=now_ms() - 23 * HOUR_MS)))["state"] == "done"


def test_without_a_trusted_key_every_command_is_refused(make_bench):
    bench = make_bench(trusts=False)
    assert "trusts no key" in bench.refusal(bench.post(bench.sign(NO_SUCH_ALERT)))


def test_a_payload_is_opened_only_if_it_is_the_signed_one(make_bench, parcels, tmp_path):
    bench, (parcel, other) = make_bench(), parcels
    swapped = bench.post(bench.sign(parcel.push, parcel.content), other.content)
    mislabelled = bench.post(bench.sign(other.push, parcel.content), parcel.content)
    escaping = bench.post(bench.sign(Send(file_name="../../x", options=ReadOptions()), b"x"), b"x")
    assert "altered" in bench.refusal(swapped)
    assert "not the one that the command names" in bench.refusal(mislabelled)
    assert "not a plain file name" in bench.refusal(escaping)
    assert not (tmp_path / "data" / "models").exists()
    assert not list((tmp_path / "data" / "remote" / "payloads").iterdir())


def test_a_replay_changes_nothing_after_a_restart_with_a_wrong_clock_or_without_the_ledger(make_bench, parcels):
    bench, (old, new) = make_bench(clock="wrong"), parcels
    # Both wait on the broker, which hands them over in any order.
    issued_ms = now_ms() - 1000
    withheld = bench.sign(new.push, new.content, issued_ms=issued_ms)
    second = bench.push(new, issued_ms=issued_ms + 2)
    bench.push(old, issued_ms=issued_ms + 1)
    bench.outcome(second, state="done")
    assert bench.station.registry.history("level").earlier == (old.push.version,)
    bench.outcome(bench.post(bench.sign(Rollback(name="level", version=old.push.version))), state="done")
    assert "A later command" in bench.refusal(bench.post(withheld, new.content))

    for lose_ledger in (False, True):
        if lose_ledger:
            bench.ledger_file.unlink()
        bench.restart()
        bench.office.received.clear()
        bench.connect().post(second, new.content)
        assert bench.outcome(second, repeated=True)["state"] == "done"
        assert bench.active() == old.push.version


def test_an_unverified_clock_takes_the_time_from_signed_commands_and_forgotten_ones_stay_refused(
    make_bench, monkeypatch
):
    monkeypatch.setattr(ledger, "OUTCOMES_KEPT", 2)
    monkeypatch.setattr(ledger, "now_ms", lambda: 0)  # it has booted in 1970
    bench, then = make_bench(clock="wrong"), now_ms() - 100 * DAY_MS
    first = bench.post(bench.sign(NO_SUCH_ALERT, issued_ms=then))
    assert "No alert 'none'" in bench.refusal(first)  # it ran: nothing yet shows that it has expired
    later = [bench.post(bench.sign(NO_SUCH_ALERT, issued_ms=then + days * DAY_MS)) for days in (5, 10)]
    assert "No alert" in bench.refusal(later[1])
    assert "expired" in bench.refusal(bench.post(bench.sign(NO_SUCH_ALERT, issued_ms=then + 7 * DAY_MS)))
    bench.office.received.clear()
    assert "may be a replay" in bench.refusal(bench.post(first))


def test_an_unverified_clock_refuses_what_has_expired_and_a_longer_validity_gets_past_one_that_is_ahead(
    make_bench, monkeypatch, tmp_path
):
    bench = make_bench(clock="wrong")
    withheld = [bench.post(bench.sign(NO_SUCH_ALERT, issued_ms=now_ms() - days * DAY_MS)) for days in (400, 8, 2)]
    assert all("expired" in bench.refusal(each) for each in withheld)
    monkeypatch.setattr(ledger, "now_ms", lambda: now_ms() + 3000 * DAY_MS)
    lasting = Signer(tmp_path / "keys" / "deploy.key", 3001 * DAY_MS).sign(bench.id, NO_SUCH_ALERT)
    assert "longer --expires" in bench.refusal(bench.post(bench.sign(NO_SUCH_ALERT)))
    assert "No alert" in bench.refusal(bench.post(lasting))


def test_an_outcome_stays_retained_until_the_office_has_cleared_its_command(make_bench):
    bench = make_bench()
    queued = [bench.post(bench.sign(NO_SUCH_ALERT)) for _ in range(reports.OUTCOMES_RETAINED + 3)]
    queued.append(bench.post(b"junk"))
    expected = set(map(command_id, queued))

    def retained_ids():
        return [{each["id"] for each in state["outcomes"]} for state in bench.office.messages("/remote")]

    for _ in range(2):
        bench.until(lambda: expected in retained_ids())
        bench.restart()
        bench.office.received.clear()


def test_a_command_survives_a_crash_between_its_acknowledgement_and_its_run(make_bench):
    bench = make_bench().connect()
    bench.writer.take(now_ms(), level=27.0)
    message = bench.sign(Ack(rule="low_level", episode=bench.station.alerts.current["low_level"].episode))
    bench.post(message, retain=False)
    bench.until(lambda: INBOX.read(bench.station.store.db), run_tasks=False)
    bench.turn(run_tasks=False)
    bench.restart()
    bench.outcome(message, state="done")
    assert bench.station.alerts.current["low_level"].acknowledged
    assert INBOX.find(bench.station.store.db) == []


def test_a_flood_costs_few_processes_and_little_disk_and_starves_nothing(make_bench, monkeypatch):
    children, run = [], Child.run
    monkeypatch.setattr(Child, "run", lambda *a: children.append(1) or run(*a))
    bench = make_bench().connect()
    for number in range(1500):
        junk = b'{"n": %d}\n' % number + secrets.token_hex(64).encode()
        bench.office.publish(f"commands/{bench.id}/{number}", junk, wait=False)
        if number % 100 == 0:
            bench.turn(run_tasks=False)  # or the number of checks would depend on how fast this loop runs
            assert len(INBOX.read(bench.station.store.db)) <= 32
    bench.office.publish(f"{TOPIC}/{bench.id}", {"level": 27.0})
    genuine = bench.post(bench.sign(NO_SUCH_ALERT))
    bench.until(lambda: bench.office.messages("alerts/low_level"))
    assert "No alert" in bench.refusal(genuine)
    assert len(children) <= 4
    assert bench.station.counters["commands_refused"] == 1501
    assert sum("/outcomes/" in message.topic for message in bench.office.received) <= reports.BURST + 1


def test_a_command_dropped_by_a_full_gate_is_fetched_again(make_bench, monkeypatch):
    monkeypatch.setattr(signature_queue, "MOST_WAITING_BYTES", 1000)
    bench = make_bench().connect()
    bench.office.publish(f"commands/{bench.id}/junk", b"x" * 850 + b"\n" + b"0" * 128)
    assert "No alert" in bench.refusal(bench.post(bench.sign(NO_SUCH_ALERT)))


def test_more_signed_commands_than_the_station_holds_all_run_in_the_end(make_bench, monkeypatch):
    monkeypatch.setattr(signature_queue, "MOST_WAITING_BYTES", 1000)
    monkeypatch.setattr(dispatcher, "ASK_AGAIN_S", 0.1)
    bench = make_bench().connect()
    for message in [bench.post(bench.sign(NO_SUCH_ALERT)) for _ in range(5)]:
        assert "No alert" in bench.refusal(message)


def test_a_missing_payload_holds_up_only_its_own_lane_and_can_be_withdrawn(make_bench, monkeypatch):
    bench = make_bench()
    stuck = bench.post(bench.sign(Push(name="level", version="0" * 12), b"never published"))
    assert "No alert" in bench.refusal(bench.post(bench.sign(NO_SUCH_ALERT)))
    bench.office.publish(f"commands/{bench.id}/{command_id(stuck)}", b"", retain=True)
    assert "withdrew" in bench.refusal(stuck)
    monkeypatch.setattr(transfers, "PART_WAIT_S", 0.02)
    assert "does not deliver" in bench.refusal(bench.post(bench.sign(Configure(change="apply"), b"nor this")))


def test_the_station_itself_keeps_the_office_to_alerts_grades_and_forecasts(make_bench):
    bench = make_bench()
    cases = {
        b'[sources.x]\ntype = "command"\nrun = ["true"]': "cannot be changed from the office",
        b'[grading.g]\nstandard = "../station.toml"': "never a file on the station",
        b'[alerts.a]\nchannel = "levl"\nbelow = 1': "Did you mean 'level'?",
    }
    posted = {bench.post(bench.sign(Configure(change="apply"), text), text): why for text, why in cases.items()}
    for message, why in posted.items():
        assert why in bench.refusal(message)
    assert not bench.reloads and not bench.ledger_file.with_name("overlay.json").exists()
    state = msgspec.json.decode(bench.until(lambda: bench.writer.query("SELECT payload FROM retained"))[0][0])
    assert [outcome["action"] for outcome in state["outcomes"]] == ["config"] * 3
