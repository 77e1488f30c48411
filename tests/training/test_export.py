import numpy as np
import pytest

from station_agent.errors import InputError
from station_agent.models.bundle import Bundle, load
from station_agent.models.manifest import Input, Manifest
from station_agent.models.onnx_runtime import Session
from station_training.export import write_bundle
from station_training.tracing import trace
from support.bundles import make_bundle

MATRIX = np.arange(6.0).reshape(2, 3)
MANIFEST = Manifest(kind="grader", name="m", method="test", inputs=(Input(name="a"),))


def test_the_same_model_gives_the_same_bytes(tmp_path):
    first, again, other = (make_bundle(tmp_path / f"{n}", name="m", seed=seed) for n, seed in enumerate([1, 1, 2]))
    assert first.read_bytes() == again.read_bytes()
    assert load(first).manifest.version == load(again).manifest.version != load(other).manifest.version


def test_arrays_and_numpy_values_in_the_manifest_survive(tmp_path):
    arrays = {"gaps": np.array([1.5, np.nan]), "turned": MATRIX.T, "count": np.array(3), "none": np.zeros((0, 2), bool)}
    manifest = Manifest(
        kind="grader", name="泉", method="m", inputs=(), details={"r": np.float32(0.5), "v": np.ones(2)}
    )
    written = write_bundle(tmp_path / "new" / "m.bundle", Bundle(manifest, {}, arrays))
    loaded = load(tmp_path / "new" / "m.bundle")
    assert loaded.manifest == written
    assert written.details == {"r": 0.5, "v": [1, 1]}
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded.arrays[name], array, strict=True)


def test_runtimes_that_disagree_leave_the_old_file(tmp_path, monkeypatch):
    path = make_bundle(tmp_path / "m.bundle")
    before = path.read_bytes()
    monkeypatch.setattr(Session, "__call__", lambda _, rows: np.tanh(rows) + 2e-5)
    with pytest.raises(InputError, match="self-test on onnxruntime"):
        write_bundle(path, Bundle(MANIFEST, {"main": trace(1, lambda x: x.tanh())}))
    assert path.read_bytes() == before


def test_an_unwritable_path_is_named_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match="folder: cannot write"):
        make_bundle(tmp_path / "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]
