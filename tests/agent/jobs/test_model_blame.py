"""A model is blamed only when it is the model that fails."""

import importlib.util
from pathlib import Path

import msgspec
import pytest

from station_agent.commands.models import Activate, RollBack
from station_agent.errors import InputError, StationError
from station_agent.jobs.model_job import ModelJob
from station_agent.models import known_good
from station_agent.models.registry import History
from station_agent.tasks import Tasks
from support import child_work as work
from support.bundles import install, make_bundle
from support.station import LEVEL, SONDE

BROKEN_ONNXRUNTIME = """
import types
SessionOptions = lambda: types.SimpleNamespace(add_session_config_entry=lambda *_: None)
GraphOptimizationLevel = types.SimpleNamespace(ORT_DISABLE_ALL=0)
def InferenceSession(*_, **__):
    raise RuntimeError("no kernel for this processor")
"""


@pytest.fixture
def libraries(tmp_path, monkeypatch):
    """A folder whose modules take the place of the installed ones, in child processes."""
    (tmp_path / "site").mkdir()
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}:{Path(work.__file__).parents[1]}")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return tmp_path / "site"


@pytest.fixture
def writer(make_writer, libraries):
    return make_writer(SONDE, LEVEL)


@pytest.fixture
def versions(writer, tmp_path):
    made = (make_bundle(tmp_path / "m.bundle", kind="soft_sensor", seed=seed) for seed in range(3))
    return [install(writer.station.registry, path).version for path in made]


def run(writer, *bad_versions):
    job = ModelJob("job", writer.station, Tasks(lambda: None), lambda: None)
    return writer.run(job.run_model("m", work.use_model, bad_versions))


@pytest.mark.parametrize(
    "fault",
    ["ImportError('libopenblas')", "MemoryError()", "OSError(28, 'No space')", "AttributeError('half an upgrade')"],
)
def test_a_broken_library_marks_no_version_and_the_repair_is_enough(writer, versions, libraries, fault):
    before = writer.station.registry.history("m")
    (libraries / "numpy.py").write_text(f"raise {fault}")
    assert run(writer) is None and writer.station.registry.history("m") == before
    assert writer.station.alerts.firing == {"job.job"} and fault.split("(")[0] in writer.alerts()[-1]["message"]
    (libraries / "numpy.py").unlink()
    assert run(writer) == versions[2] and not writer.station.alerts.firing


def test_a_file_that_cannot_be_read_is_not_a_failed_model(writer, versions):
    path = writer.station.registry.path("m", versions[2])
    path.unlink()
    path.mkdir()  # no one can read it, not even root
    assert run(writer) is None and writer.station.registry.history("m").active == versions[2]


def test_a_model_that_fails_gives_way_to_the_newest_that_works(writer, versions):
    assert run(writer, versions[2], versions[1]) is None
    assert writer.station.registry.history("m") == History(versions[0], (), (versions[2],))
    assert writer.station.alerts.firing == {"rolled_back.m"}


def test_versions_that_the_first_release_marked_can_be_brought_back(writer, versions):
    registry = writer.station.registry
    (registry.folder / "m" / "history.json").write_bytes(msgspec.json.encode(History(versions[0], (), (*versions,))))
    assert run(writer) == versions[0] and registry.history("m").failed == (*versions[1:],)
    with pytest.raises(InputError, match=f"--to: .*{versions[2]}"):
        writer.run(RollBack(name="m"))
    writer.run(RollBack(name="m", version=versions[2]))
    assert registry.history("m") == History(versions[2], (versions[0],), (versions[1],))


@pytest.mark.parametrize(("library", "code"), [("numpy", "raise ImportError"), ("onnxruntime", BROKEN_ONNXRUNTIME)])
def test_a_bundle_that_the_station_cannot_test_is_kept_and_not_called_bad(writer, libraries, tmp_path, library, code):
    version = writer.station.registry.add(make_bundle(tmp_path / "m.bundle", kind="soft_sensor")).version
    (libraries / f"{library}.py").write_text(code)
    with pytest.raises(StationError, match="could not be tested on this station") as raised:
        writer.run(Activate(name="m", version=version))
    assert not isinstance(raised.value, InputError) and writer.station.registry.history("m").active is None
    (libraries / f"{library}.py").unlink()
    assert writer.run(RollBack(name="m", version=version)).version == version


def test_the_known_good_model_runs_on_onnxruntime():
    assert importlib.util.find_spec("onnxruntime")
    known_good.check()
