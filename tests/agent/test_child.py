import pytest

from station_agent.child import ChildFailed, ChildStopped, run_child
from station_agent.errors import InputError

WORK = """
import time
from pathlib import Path
from station_agent.errors import InputError
def allocate(megabytes: int): return len(bytearray(megabytes << 20))
def wait(): time.sleep(60)
def refuse(file: Path): raise InputError(f"{file.name}:\\nno")
def expendable(): return int(Path("/proc/self/oom_score_adj").read_text())
"""


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    (tmp_path / "work.py").write_text(WORK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_a_child_works_within_its_memory_and_fails_past_it():
    assert run_child("work:allocate", int, limit_s=60, memory_mb=100, megabytes=20) == 20 << 20
    with pytest.raises(ChildFailed, match="MemoryError"):
        run_child("work:allocate", int, limit_s=60, memory_mb=100, megabytes=200)


def test_the_kernel_would_end_a_child_before_the_daemon():
    assert run_child("work:expendable", int, limit_s=60) == 1000


def test_a_child_is_stopped_at_its_time():
    with pytest.raises(ChildStopped, match="did not finish"):
        run_child("work:wait", type(None), limit_s=0.3)


def test_a_refusal_arrives_as_one(tmp_path):
    with pytest.raises(InputError, match=r"^a\.csv: no$"):
        run_child("work:refuse", type(None), limit_s=60, file=tmp_path / "a.csv")
