"""Commands at and past each limit of docs/limits.md, sent to a daemon that has little memory."""

import random
import secrets
import zlib

import msgspec
import pytest

from station_agent.files.table import ReadOptions
from station_agent.models import archive
from station_agent.remote import protocol, signature_queue
from station_agent.remote.protocol import Ack, Blob, Command, Configure, Push, Send, command_id, parts_of
from station_agent.remote.reports import BURST
from station_agent.times import DAY_MS, iso, now_ms
from station_deploy.keys import Signer
from station_deploy.rollout import read_parcel
from support.bundles import make_bundle
from support.faults import SOAK, T0, online
from support.office import capped_daemon, trusted
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC
from support.waiting import wait_until

NO_SUCH_ALERT = Ack(rule="none", episode="e")
TABLE = Send(file_name="t.csv", options=ReadOptions())


class Sender:
    def __init__(self, office, key):
        self.office, self.signer = office, Signer(key, DAY_MS)

    def post(self, message, parts=(), **options):
        topic = f"commands/s1/{command_id(message)}"
        for number, part in enumerate(parts):
            self.office.publish(f"{topic}/{number}", bytes(part), retain=True, wait=False)
        self.office.publish(topic, message, **options)
        return message

    def order(self, action, payload=b""):
        return self.post(self.signer.sign("s1", action, payload), parts_of(payload))

    def order_edited(self, old, new, **fields):
        """Signed, though station-deploy would never write it."""
        times = {"issued_ms": now_ms(), "expires_ms": now_ms() + DAY_MS}
        body = msgspec.json.encode(Command(station="s1", nonce="", **times, **fields)).replace(old, new)
        return self.post(protocol.join(body, self.signer._key.sign(protocol.signed_bytes(body))))

    def answer(self, message):
        return self.office.expect(f"/outcomes/{command_id(message)}", timeout_s=500 if SOAK else 40)["message"]


@pytest.fixture
def station(make_agent, broker, office, tmp_path):
    """Afterwards it must still log and alert."""
    key, remote = trusted(tmp_path / "keys")
    agent = online(make_agent(SONDE, LEVEL, LOW_LEVEL, remote, broker=broker), office)
    with capped_daemon(agent, grows_mb=20):
        yield agent, Sender(office, key)
        office.publish(TOPIC, {"ts": now_ms(), "level": 27.0})
        office.expect("alerts/low_level", state="firing")
    agent.stop()


def badly_signed(size):
    return secrets.token_hex(8).encode().ljust(size - 129, b"[") + b"\n" + secrets.token_hex(64).encode()


def test_commands_at_and_past_their_limits_and_a_flood_of_forgeries(station):
    agent, sender = station
    room = protocol.LARGEST_COMMAND_BYTES - len(sender.signer.sign("s1", NO_SUCH_ALERT))
    nested = b'"holdings":{"x":' + b"[" * 3900 + b"]" * 3900 + b"}"
    too_large = Blob(protocol.LARGEST_PAYLOAD_BYTES + 1, "")
    cases = {
        sender.order(Ack(rule="none", episode="e" * (1 + room))): "No alert 'none'",
        sender.post(badly_signed(protocol.LARGEST_COMMAND_BYTES + 1)): "larger than any command",
        sender.order_edited(b'"ack","rule":"none","episode":"e"', b'"pull",' + nested, action=NO_SUCH_ALERT): "nested",
        sender.order_edited(b"", b"", action=TABLE, payload=too_large): "payload.size",
        sender.order(TABLE, zlib.compress(bytes(protocol.LARGEST_TABLE_BYTES + 1), 1)): "larger than 64 MiB",
        sender.order(TABLE, b"not compressed"): "not compressed with zlib",
        sender.order(Configure(change="apply"), b"a = " + b"[" * 500_000): "nested too deeply",
    }
    for message, reason in cases.items():
        assert reason in sender.answer(message)

    sender.post(b"x" * (60_000_000 if SOAK else 30_000_000))
    for _ in range((100 if SOAK else 3) * signature_queue.MOST_WAITING_BYTES // protocol.LARGEST_COMMAND_BYTES):
        sender.post(badly_signed(protocol.LARGEST_COMMAND_BYTES), wait=False)
    sender.office.publish(TOPIC, {"ts": T0, "level": 28.0})
    agent.wait_for_rows(1)
    wait_until(lambda: "signed with a key that is not" in agent.log)
    assert agent.log.count("was refused") <= BURST + 1


def test_of_many_signed_transfers_one_runs_in_each_lane_and_few_are_stored(station):
    agent, sender = station
    largest = {"payload": Blob(protocol.LARGEST_PAYLOAD_BYTES, "")}  # whose parts never come
    for number in range(20_000 if SOAK else 200):
        action = (Push(name="m", version=str(number)), Send(file_name=f"{number}.csv", options=ReadOptions()))
        sender.order_edited(b"", b"", action=action[number % 2], **largest)
    if not SOAK:  # there the station is full, and drops this one too
        assert "No alert" in sender.answer(sender.order(NO_SUCH_ALERT))
    payloads = agent.database.parent / "remote" / "payloads"
    wait_until(lambda: len(list(payloads.glob("*"))) == 2)
    assert agent.query("SELECT json_array_length(value) FROM state WHERE key = 'remote_inbox'")[0][0] <= 64


@pytest.mark.timeout(900)
def test_the_largest_bundle_and_table_arrive(station, tmp_path):
    agent, sender = station
    noise = random.Random(0).randbytes(protocol.LARGEST_PAYLOAD_BYTES - 2**16 if SOAK else 2**19)
    parcel = read_parcel(make_bundle(tmp_path / "m.bundle", kind="soft_sensor"))
    manifest, members = archive.unpack(parcel.content, tmp_path)
    (tmp_path / "m.bundle").write_bytes(archive.pack(manifest, members | {"noise.bin": noise}))
    parcel = read_parcel(tmp_path / "m.bundle")
    parts = [bytes(part) for part in parts_of(parcel.content)]
    parts[0] += bytes(2_000_000)  # only a part's own 32 KiB count
    push = sender.post(sender.signer.sign("s1", parcel.push, parcel.content), parts)

    line = "{},28.0000000000000000000000\n"
    rows = (protocol.LARGEST_TABLE_BYTES - 20) // len(line.format(iso(T0 * 1000))) if SOAK else 1000
    table = "time,level (m)\n" + "".join(line.format(iso((T0 - 60 * row) * 1000)) for row in range(rows, 0, -1))
    send = sender.order(TABLE, zlib.compress(table.encode(), 1))
    assert "is at version" in sender.answer(push)
    assert f"{rows:,} added" in sender.answer(send), agent.log
