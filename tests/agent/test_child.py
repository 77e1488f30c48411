from pathlib import Path

import pytest

from station_agent.child import Child, ChildFailed, ChildStopped
from station_agent.errors import InputError
from support import child_work as work


@pytest.fixture(autouse=True)
def find_the_work(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(work.__file__).parents[1]))


def test_a_child_works_within_its_memory_and_fails_past_it():
    assert Child(60, memory_mb=100).run(work.allocate, megabytes=20) == 20 << 20
    with pytest.raises(ChildFailed, match="MemoryError"):
        Child(60, memory_mb=100).run(work.allocate, megabytes=200)


def test_the_kernel_would_end_a_child_before_the_daemon():
    assert Child(60).run(work.expendable) == 1000


def test_a_child_is_stopped_at_its_time():
    with pytest.raises(ChildStopped, match="did not finish"):
        Child(0.3).run(work.wait)


def test_a_refusal_arrives_as_one(tmp_path):
    with pytest.raises(InputError, match=r"^a\.csv: no$"):
        Child(60).run(work.refuse, file=tmp_path / "a.csv")
