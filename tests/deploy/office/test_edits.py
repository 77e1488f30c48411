"""The page's edits between the click and the station's answer. The test stands in for the service."""

import shutil
from pathlib import Path

import pytest

from station_agent.errors import InputError, StationError
from station_agent.remote.protocol import Outcome
from station_agent.store import edit_log
from station_agent.times import DAY_MS, now_ms
from station_deploy.command_client import Result
from station_deploy.edit_actions import Signed, correct
from station_deploy.keys import Signer, write_keys
from station_deploy.office import edits
from station_deploy.office.edits import Edits
from station_deploy.office.folder import Folder
from support.office_folder import network_of, write_copy, writing

WELL = "well-001"


class Bench:
    def __init__(self, path):
        self.copy = write_copy(path, WELL, days=1)
        self.folder, self.signer = Folder(path), Signer(write_keys(path / "keys")[0], DAY_MS)
        self.restart()

    def restart(self):
        self.network = network_of(self.folder, self.signer)
        self.edits = Edits(self.folder, self.network)

    def give(self, amount=1.0):
        return self.edits.give(WELL, correct(Signed("duty", "why"), "level", 0, None, amount, 0), "duty")

    def sent(self):
        """The commands that are put on the broker now, and that nobody answers."""
        self.edits.advance({WELL})
        messages = []
        while not self.network.errands.empty():
            _, errand, future = self.network.errands.get()
            messages += [order.signed.decode() for order in [next(errand, None)] if order]
            future.set_result(Result(WELL, "", "queued", ""))
        self.edits.advance(set())
        return messages

    def answer(self, request, state):
        self.network.hear_outcome(WELL, Outcome(id=request.id, state=state, message="So.", message_zh="是。", time=""))
        self.edits.advance(set())
        return self.edits.requests()[-1]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_the_same_command_is_sent_again_after_a_restart_and_to_a_silent_station(bench, monkeypatch):
    request = bench.give()
    assert bench.give() == request
    assert (bench.sent(), bench.sent()) == ([request.signed], [])
    bench.restart()
    assert bench.sent() == [request.signed]
    monkeypatch.setattr(edits, "SEND_AGAIN_S", 0)
    assert bench.sent() == [request.signed]
    assert bench.answer(request, "done").answer == ("So.", "是。") and bench.network.pulls_wanted.get_nowait() == WELL
    bench.restart()
    assert bench.sent() == []
    with pytest.raises(InputError, match="no longer waits"):
        bench.edits.withdraw(request.id)


def test_it_is_held_back_while_the_station_is_offline(bench):
    status = bench.network.station(WELL).status
    bench.network.hear(WELL, "status", b'{"online": false}')
    request = bench.give()
    assert bench.sent() == []
    bench.network.hear(WELL, "status", status)
    assert bench.sent() == [request.signed]


def test_one_that_is_withdrawn_is_never_sent_and_says_so_if_it_ran_anyway(bench):
    request = bench.give()
    bench.edits.advance(set())  # handed to a service that cannot reach the broker yet
    bench.edits.withdraw(request.id)
    assert bench.sent() == []
    bench.restart()
    assert bench.sent() == [] and bench.network.withdrawals.get_nowait() == (WELL, request.signed.encode())
    ended = bench.answer(request, "done")
    assert (ended.state, ended.too_late, ended.is_open) == ("done", True, True)


def test_a_refusal_or_an_expiry_stays_open_until_it_is_dismissed(bench, monkeypatch):
    refused = bench.give()
    assert bench.answer(refused, "refused").is_open
    bench.give(2)
    monkeypatch.setattr(edits, "now_ms", lambda: now_ms() + 2 * DAY_MS)
    bench.edits.dismiss(refused.id)
    assert bench.sent() == []
    assert [(each.state, each.is_open) for each in bench.edits.requests()] == [("refused", False), ("refused", True)]


def test_an_answer_that_was_missed_is_found_in_the_copy(bench):
    request = bench.give()
    with writing(bench.copy) as store:
        edit_log.add(
            store, edit_log.LogEntry("correction", 1, "level", 0, None, ""), edit_log.Origin("", request.action.key)
        )
    assert bench.sent() == [] and bench.edits.requests()[0].state == "done"


def test_nothing_is_sent_that_is_not_on_disk_and_a_damaged_file_is_left_alone(bench):
    (path := bench.folder.own / edits.FILE_NAME).mkdir(parents=True)
    with pytest.raises(StationError, match="cannot be written"):
        bench.give()
    assert bench.sent() == []
    path.rmdir()
    path.write_text('{"format": 1, "requests": [{')
    bench.restart()
    with pytest.raises(StationError, match="cannot be read"):
        bench.give()
    assert path.read_text().endswith("[{")


def test_a_file_of_format_1(bench):
    bench.folder.own.mkdir()
    shutil.copyfile(Path(__file__).parents[2] / "released" / "office-edits-1.json", bench.folder.own / edits.FILE_NAME)
    bench.restart()
    [request] = bench.edits.requests()
    assert (request.action.offset, request.by, bench.sent()) == (1.0, "duty", [request.signed])
