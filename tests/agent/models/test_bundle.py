import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import suppress

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.models import archive
from station_agent.models.archive import read_manifest
from station_agent.models.bundle import load, self_test
from support.bundles import edited, make_bundle, members_of, npy, rebuilt, sealed

STEPS, ONNX, WEIGHTS = (f"programs/main/{name}" for name in ("steps.json", "model.onnx", "constant-0.npy"))


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return make_bundle(tmp_path_factory.mktemp("bundles") / "level.bundle", inputs=("level", "rain"))


def test_both_runtimes_give_the_trained_answer_and_nan_for_gaps(good):
    rows = np.array([[0.5, -2], [np.nan, 1], [1, np.inf]])
    expected = [[np.tanh(rows[0] @ np.random.default_rng(0).normal(size=2))], [np.nan], [np.nan]]
    assert load(good).sessions and not load(good, "numpy").sessions
    for runtime in ("numpy", "onnxruntime"):
        np.testing.assert_allclose(load(good, runtime).run("main", rows), expected)
        assert load(good, runtime).run("main", rows[:0]).shape == (0, 1)
    assert self_test(good) == read_manifest(good)


def test_the_manifest_needs_no_numpy_and_running_needs_no_onnxruntime(good):
    script = """
import pathlib, sys
sys.modules["onnxruntime"] = None
from station_agent.models import archive, bundle, registry
path = pathlib.Path(sys.argv[1])
registry.Registry(path.parent / "models").add(path)
print(archive.read_manifest(path).name, "numpy" in sys.modules, bundle.self_test(path).name, bundle.load(path).sessions)
"""
    output = subprocess.run([sys.executable, "-c", script, good], capture_output=True, text=True, check=True).stdout
    assert output.split() == ["level", "False", "level", "{}"]


def test_every_changed_byte_and_every_cut_is_refused(good):
    content = good.read_bytes()
    for place in range(len(content)):
        flipped = content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :]
        for damaged in (flipped, content[:place]):
            with pytest.raises(InputError, match=r"level\.bundle"):
                archive.unpack(damaged, good)


def test_a_newer_format_says_to_upgrade_whatever_else_changed(good):
    with pytest.raises(InputError, match=r"format 2.*Upgrade station-agent"):
        read_manifest(edited(good, "manifest.json", format=2, kind="novel"))


@pytest.mark.parametrize("name", ["absent.bundle", "."])
def test_an_unreadable_path_is_named(tmp_path, name):
    with pytest.raises(InputError, match="cannot read the model bundle"):
        read_manifest(tmp_path / name)


REFUSALS = {
    "unsafe name '../": lambda path: rebuilt(path, {"../outside": b""}),
    "unsafe name '/": lambda path: rebuilt(path, {"/outside": b""}),
    "same name": lambda path: rebuilt(path, {}, extra=[(STEPS, b"{}")]),
    "no manifest.json": lambda path: rebuilt(path, {"manifest.json": None}),
    "unsupported method": lambda path: rebuilt(path, {}, compression=zipfile.ZIP_BZIP2),
    "cannot be a model's name": lambda path: edited(path, "manifest.json", name="../up"),
    "there is no format 0": lambda path: edited(path, "manifest.json", format=0),
    "not a plain array": lambda path: rebuilt(path, {"arrays/a.npy": npy(np.array([{}], dtype=object))}),
    "constant-0.npy is missing": lambda path: rebuilt(path, {WEIGHTS: None}),
    "'eval' is unknown": lambda path: edited(path, STEPS, steps=[{"op": "eval", "operands": [0]}]),
    "does not fit": lambda path: rebuilt(path, {WEIGHTS: npy(np.ones((3, 1)))}),
    "vectors of its program": lambda path: rebuilt(path, {"programs/main/test-inputs.npy": npy(np.ones((3, 2)))}),
    "model.onnx is missing": lambda path: rebuilt(path, {ONNX: None}),
    "onnxruntime cannot load it": lambda path: rebuilt(path, {ONNX: b"not a model"}),
    "self-test on numpy": lambda path: rebuilt(path, {WEIGHTS: npy(np.ones((2, 1)))}),
    "self-test on onnxruntime": lambda path: rebuilt(path, {ONNX: members_of(path)[ONNX].replace(b"Tanh", b"Sign")}),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_a_bad_bundle_is_refused_with_the_reason(good, reason):
    with pytest.raises(InputError, match=r"changed\.bundle") as refusal:
        self_test(REFUSALS[reason](good))
    assert reason in str(refusal.value)


def test_onnx_may_not_read_another_file(good):
    model = onnx.load_from_string(members_of(good)[ONNX])
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")
    with pytest.raises(InputError, match="outside the bundle"):
        load(rebuilt(good, {ONNX: model.SerializeToString()}))


def test_a_member_that_understates_its_size_is_not_inflated(good):
    size = 40 * 2**20
    body = rebuilt(good, {"bomb": bytes(size)}).read_bytes()[:-64]
    path = sealed(good, body.replace(size.to_bytes(4, "little"), (100).to_bytes(4, "little")))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="damaged"):
            load(path, "numpy")
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()


def spliced(data, content):
    place = data.draw(st.integers(0, len(content)))
    return content[:place] + data.draw(st.binary(max_size=4)) + content[place + data.draw(st.integers(0, 4)) :]


def assert_refused_or_right(path, good):
    with suppress(InputError):
        self_test(path)
        if programs := load(path).programs:
            np.testing.assert_allclose(programs["main"].run([[1, 2]]), load(good).run("main", [[1, 2]]), atol=1e-4)


@settings(max_examples=250)
@given(st.data())
def test_any_damage_to_a_member_is_refused_or_harmless(good, data):
    name, content = data.draw(st.sampled_from(sorted(members_of(good).items())))
    assert_refused_or_right(rebuilt(good, {name: spliced(data, content)}), good)


@settings(max_examples=250)
@given(st.data())
def test_any_damage_to_the_container_is_refused_or_harmless(good, data):
    assert_refused_or_right(sealed(good, spliced(data, good.read_bytes()[:-64])), good)


def test_reading_a_manifest_does_not_hold_the_bundle(good):
    large = rebuilt(good, {"arrays/big.npy": bytes(8 << 20)})
    tracemalloc.start()
    try:
        assert read_manifest(large).name == read_manifest(good).name
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
