import time

import psutil
import pytest

from station_agent.sources.command import Point, Settings, open_poller
from station_agent.sources.interface import SourceError
from station_agent.times import Duration


def poller(*run, fields=(None,), **keys):
    return open_poller(Settings(run=run, **keys), {field or "value": Point(field=field) for field in fields})


def has_ended(pid_file):
    for _ in range(500):
        try:
            if psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


def test_a_bare_number():
    trace = []
    assert poller("echo", "12.6").poll(trace) == {"value": 12.6}
    assert trace == ["ran      ['echo', '12.6']: exit status 0", "printed  '12.6'"]


def test_fields_of_json_and_one_that_is_absent():
    source = poller("echo", '{"a": {"b": [1.5, null]}}', fields=["a.b.0", "a.b.1", "c"])
    assert source.poll() == {"a.b.0": 1.5, "a.b.1": None}
    assert "no field 'c'" in source.problems["c"]


def test_arguments_are_not_read_by_a_shell():
    assert poller("echo", '{"s": "$HOME; *"}', fields=["s"]).poll() == {"s": "$HOME; *"}


def test_a_program_is_found_from_its_folder(tmp_path):
    (tmp_path / "read").write_text("#!/bin/sh\necho 3\n")
    (tmp_path / "read").chmod(0o755)
    assert poller("./read", folder=str(tmp_path)).poll() == {"value": 3}


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (["sh", "-c", "echo 1; echo 'no probe' >&2; exit 3"], "status 3: 'no probe'"),
        (["echo", "{broken"], "must print a number or JSON"),
        (["echo 1"], "Cannot run echo 1"),
        (["yes"], "printed over 256 KiB"),
    ],
)
def test_failures_say_why(run, message):
    with pytest.raises(SourceError, match=message):
        poller(*run).poll()


def test_much_on_stderr_does_no_harm():
    assert poller("sh", "-c", "head -c 1000000 /dev/zero >&2; echo 4").poll() == {"value": 4}


@pytest.mark.parametrize("prelude", ["", "exec >&- 2>&-;"], ids=["pipes open", "pipes closed"])
def test_the_time_limit_ends_the_children_too(tmp_path, prelude):
    source = poller("sh", "-c", prelude + "sleep 60 & echo $! > pid; wait", folder=str(tmp_path), timeout=Duration(400))
    with pytest.raises(SourceError, match="within 400ms"):
        source.poll()
    assert has_ended(tmp_path / "pid")


def test_a_child_left_behind_does_not_hold_up_the_reading(tmp_path):
    assert poller("sh", "-c", "sleep 600 & echo $! > pid; echo 5", folder=str(tmp_path)).poll() == {"value": 5}
    assert has_ended(tmp_path / "pid")


def test_an_empty_command_is_refused():
    with pytest.raises(ValueError, match="run must list"):
        Settings(run=())
