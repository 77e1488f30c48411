import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.models.bundle import Bundle, load
from station_agent.models.manifest import Input, Manifest
from station_agent.models.onnx_runtime import Session
from station_training import export
from station_training.export import to_onnx, write_bundle
from station_training.tracing import concat, trace
from support.bundles import make_bundle

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(50, 4)) * [1, 10, 0.01, 1000]
MATRIX, POINTS, VECTOR = RNG.normal(size=(4, 4)), RNG.normal(size=(6, 4)), RNG.normal(size=4)
MANIFEST = Manifest(kind="grader", name="m", method="test", inputs=(Input(name="a"),))

# Each operation as it is traced, and the same in plain NumPy.
OPERATIONS = {
    "nothing": (lambda v: v, lambda x: x),
    "arithmetic": (lambda v: (2 - v) * VECTOR / 3 + v, lambda x: (2 - x) * VECTOR / 3 + x),
    "array first": (lambda v: VECTOR - VECTOR / (abs(-v) + 1), lambda x: VECTOR - VECTOR / (abs(x) + 1)),
    "matmul": (lambda v: v @ MATRIX + v @ VECTOR, lambda x: x @ MATRIX + (x @ VECTOR)[:, None]),
    "relu": (lambda v: v.relu(), lambda x: np.maximum(x, 0)),
    "tanh": (lambda v: v.tanh(), np.tanh),
    "sigmoid": (lambda v: v.sigmoid(), lambda x: np.exp(-np.logaddexp(0, -x))),
    "asinh": (lambda v: v.asinh(), np.arcsinh),
    "exp": (lambda v: (-abs(v)).exp(), lambda x: np.exp(-abs(x))),
    "log": (lambda v: (abs(v) + 1).log().sqrt(), lambda x: np.sqrt(np.log(abs(x) + 1))),
    "clip": (lambda v: v.clip(-1, abs(VECTOR)), lambda x: np.clip(x, -1, abs(VECTOR))),
    "open clip": (lambda v: v.clip(0, np.inf), lambda x: np.clip(x, 0, None)),
    "greater": (lambda v: v.greater(VECTOR), lambda x: x > VECTOR),
    "sort": (lambda v: v.largest(), lambda x: -np.sort(-x)),
    "worst two": (
        lambda v: concat([v.largest(2), v.columns([-1, 0])]),
        lambda x: np.c_[-np.sort(-x)[:, :2], x[:, [3, 0]]],
    ),
    "slice": (lambda v: v.columns(slice(None, None, -1)), lambda x: x[:, ::-1]),
    "reductions": (
        lambda v: concat([v.sum(), v.mean(), v.max(), v.min()]),
        lambda x: np.c_[x.sum(1), x.mean(1), x.max(1), x.min(1)],
    ),
    "distances": (lambda v: v.squared_distances(POINTS[:4]), lambda x: ((x[:, None] - POINTS[:4]) ** 2).sum(2)),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_is_right_in_both_runtimes(name):
    traced, plain = OPERATIONS[name]
    program = trace(4, traced)
    model = to_onnx(program)
    onnx.checker.check_model(model, full_check=True)
    for engine in (None, Session(model)):
        np.testing.assert_allclose(program.run(ROWS, engine), plain(ROWS), rtol=1e-9, atol=1e-9)


@given(st.lists(st.sampled_from(sorted(set(OPERATIONS) - {"greater", "log"})), min_size=1, max_size=5))
def test_any_chain_gives_one_answer_whatever_the_runtime_or_batch(names):
    def chain(value):
        for name in names:
            value = OPERATIONS[name][0](value)
        return value

    program = trace(4, chain)
    session = Session(to_onnx(program))
    one_by_one = np.vstack([program.run(row[None], session) for row in ROWS[:8]])
    np.testing.assert_allclose(one_by_one, program.run(ROWS)[:8], rtol=1e-6, atol=1e-6)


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
    monkeypatch.setattr(export, "to_onnx", lambda program: to_onnx(trace(1, lambda x: x.tanh() + 2e-5)))
    with pytest.raises(InputError, match="self-test on onnxruntime"):
        write_bundle(path, Bundle(MANIFEST, {"main": trace(1, lambda x: x.tanh())}))
    assert path.read_bytes() == before


def test_an_unwritable_path_is_named_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match="folder: cannot write"):
        make_bundle(tmp_path / "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]
