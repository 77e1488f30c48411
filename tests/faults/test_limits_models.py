"""The limits of a model bundle and of a user's limit table, with no more memory than a small station has to spare."""

import io
import json
import resource
import shutil
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from station_agent.errors import InputError
from station_agent.grading.limit_tables import load_standard
from station_agent.models import archive, bundle, members, program
from station_agent.models.archive import read_manifest
from station_agent.models.bundle import self_test
from station_agent.models.registry import Registry
from station_training.export import to_onnx
from station_training.grading.settings import GraderSettings
from station_training.grading.train import train_grader
from station_training.tracing import concat, trace
from support.bundles import edited, members_of, npy, rebuilt, sealed
from support.faults import SOAK, well
from support.memory_cap import run_capped

CAP_MB = 256
RELEASED = Path(__file__).parents[1] / "released"
RIVER = ("--standard", "gb3838", "--water-body", "river")
GRADING = """
[channels.codmn]
unit = "mg/L"
[channels.nh3n]
unit = "mg/L"
[grading.quality]
standard = "gb3838"
water_body = "river"
model = "quality"
"""


@pytest.fixture
def grader(tmp_path):
    released = Path(shutil.copy(RELEASED / "grader-1.bundle", tmp_path))
    return edited(released, "manifest.json", name="quality").rename(tmp_path / "quality.bundle")


@pytest.fixture
def forecaster(tmp_path):
    return Path(shutil.copy(RELEASED / "forecaster-1.bundle", tmp_path))


def in_program(path, file):
    return next(name for name in members_of(path) if name.startswith("programs/") and name.endswith(file))


def with_steps(path, steps, width=1, constant=None):
    changes = {in_program(path, "steps.json"): json.dumps({"width": width, "constants": 1, "steps": steps})}
    return rebuilt(
        path, changes | {in_program(path, "constant-0.npy"): npy(np.ones((1, 1)) if constant is None else constant)}
    )


def with_programs(path, programs, changes=None):
    """Further programs beside its own."""
    added = {}
    for number, each in enumerate(programs):
        added |= members.program_members(
            f"p{number}", each, to_onnx(each), np.ones((members.MAX_TEST_ROWS, each.width))
        )
    return rebuilt(path, added | (changes or {}))


def with_graph(path, nodes, **constants):
    ends = [[helper.make_tensor_value_info(name, TensorProto.DOUBLE, None)] for name in ("inputs", "outputs")]
    tensors = [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "g", *ends, tensors), ir_version=7, opset_imports=[helper.make_opsetid("", 13)]
    )
    return rebuilt(path, {in_program(path, "model.onnx"): model.SerializeToString()})


def endless_loop(path):
    turn, go, x, still_go, same_x = map(
        helper.make_tensor_value_info,
        ("turn", "go", "x", "still_go", "same_x"),
        (TensorProto.INT64, *(TensorProto.BOOL, TensorProto.DOUBLE) * 2),
        [[], [], None, [], None],
    )
    nodes = [helper.make_node("Identity", ["go"], ["still_go"]), helper.make_node("Identity", ["x"], ["same_x"])]
    body = helper.make_graph(nodes, "body", [turn, go, x], [still_go, same_x])
    return with_graph(path, [helper.make_node("Loop", ["", "yes", "inputs"], ["outputs"], body=body)], yes=True)


def two_gigabytes(path):
    return with_graph(path, [helper.make_node("Tile", ["inputs", "times"], ["outputs"])], times=[2000, 2000])


def huge_graph(path):
    names = ["inputs", *map(str, range(400_000 if SOAK else 30_000)), "outputs"]
    return with_graph(path, [helper.make_node("Neg", [given], [made]) for given, made in pairwise(names)])


def declared(shape, content):
    return npy(content).replace(repr(content.shape).encode(), shape)


def nested(levels):
    return {"deep": json.loads("[" * levels + "]" * levels)}


def chain(length):
    def function(x):
        for _ in range(length):
            x = x.asinh()  # the operation with the most ONNX nodes
        return x

    return trace(1, function)


def many_test_rows(path):
    names = [in_program(path, f"test-{side}.npy") for side in ("inputs", "outputs")]
    first_rows = {name: np.load(io.BytesIO(members_of(path)[name]))[0] for name in names}
    return rebuilt(path, {name: npy(np.tile(row, (17, 1))) for name, row in first_rows.items()})


DOUBLING = [{"op": "concat", "operands": [n, n]} for n in range(40)]
PAST_A_LIMIT = {
    "file": ("it is larger than 16 MiB", lambda path: sealed(path, bytes(archive.MAX_BYTES))),
    "expansion": ("unpacks to more than 16 MiB", lambda path: rebuilt(path, {"big": bytes(archive.MAX_BYTES)})),
    "json": ("json is larger than 1 MiB", lambda path: edited(path, "manifest.json", method="x" * 2**20)),
    "members": ("more than 4,096 members", lambda path: rebuilt(path, {f"m{n}": b"" for n in range(4096)})),
    "nesting": ("nested more than 32", lambda path: edited(path, "manifest.json", backtest=nested(31))),
    "recursion": ("nested more than 32", lambda path: rebuilt(path, {"manifest.json": b"[" * 200_000})),
    "inputs": ("length <= 200", lambda path: edited(path, "manifest.json", inputs=[{"name": "x"}] * 201)),
    "shape": (
        "not the size",
        lambda path: rebuilt(path, {"arrays/a.npy": declared(b"(999999999, 9)", np.ones((2, 1)))}),
    ),
    "empty shape": ("not the size", lambda path: rebuilt(path, {"arrays/a.npy": npy(np.ones((999_999_999, 0)))})),
    "steps": ("at most 1,000 steps", lambda path: with_steps(path, [{"op": "abs", "operands": [0]}] * 1001)),
    "steps in all": ("1,000 steps in all", lambda path: with_programs(path, [chain(1000)])),
    "references": ("20,000 operands", lambda path: with_steps(path, [{"op": "concat", "operands": [0] * 20_001}])),
    "programs": ("more than 8 programs", lambda path: with_programs(path, [chain(1)] * 8)),
    "doubling": ("500,000 intermediate numbers a row", lambda path: with_steps(path, DOUBLING)),
    "results": ("1,000 results a row", lambda path: with_steps(path, [], width=1001)),
    "weights": (
        "1,000,000 weights",
        lambda path: with_steps(path, [{"op": "matmul", "operands": [0], "integers": [0]}] * 101, 100, np.eye(100)),
    ),
    "test rows": ("1 to 16 rows", many_test_rows),
}
# Only onnxruntime can tell what these would do.
BAD_GRAPHS = {
    "endless": ("did not finish in 5 s", endless_loop),
    "greedy": ("onnxruntime cannot run it", two_gigabytes),
    "huge": ("larger than its steps", huge_graph),
}
# Each command opens a bundle in the same way, so the short form takes only some of these through them.
THROUGH_COMMANDS = list(PAST_A_LIMIT) if SOAK else ["doubling"]


def at_every_limit(path):
    """As many bytes, members, programs, steps, weights, numbers a row and results as a bundle may have, all at once."""
    heavy = trace(1, lambda x: (x @ np.ones((1, 900))) @ np.ones((900, 900)))  # weights are stored twice
    wide = trace(1, lambda x: concat([concat([x] * 14)] * 17_000).asinh().largest(program.MAX_RESULTS_A_ROW))
    own_steps = len(json.loads(members_of(path)[in_program(path, "steps.json")])["steps"])
    long = chain(program.MAX_STEPS - own_steps - len(heavy.steps) - len(wide.steps) - 4)
    held = members_of(with_programs(path, [heavy, wide, long, *[chain(1)] * 4]))
    manifest = json.loads(held["manifest.json"]) | {"backtest": nested(30) | {"many": [{}] * 330_000}}
    held["manifest.json"] = json.dumps(manifest, separators=(",", ":")).encode()
    held |= {f"m{n}": b"" for n in range(archive.MAX_MEMBERS - len(held) - 1)}
    return rebuilt(path, held | {"filling": bytes(archive.MAX_BYTES - sum(map(len, held.values())))})


def capped(*arguments, **options):
    return run_capped(CAP_MB, "station-agent", *arguments, timeout=60, **options)


def grade(model, **options):
    return capped("grade", RELEASED / "lab.csv", *RIVER, "--model", model, **options)


def forecast(model, **options):
    return capped("forecast", RELEASED / "days.csv", "--model", model, **options)


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_bundle_past_a_limit_is_refused(grader, limit):
    reason, build = PAST_A_LIMIT[limit]
    with pytest.raises(InputError, match=rf"changed\.bundle: .*{reason}"):
        self_test(build(grader))


@pytest.mark.parametrize("limit", THROUGH_COMMANDS)
def test_each_command_refuses_it_within_the_cap(grader, forecaster, make_agent, limit):
    reason, build = PAST_A_LIMIT[limit]
    agent = make_agent(GRADING)
    assert reason in capped("models", "install", build(grader), "-c", agent.config, expect=2).stderr
    assert not list(agent.database.parent.glob("models/*/*"))
    if limit != "test rows":  # only the self-test reads them
        assert reason in grade(build(grader), expect=2).stderr
        assert reason in forecast(build(forecaster), expect=2).stderr


def test_the_self_test_stops_a_graph_that_loops(grader, monkeypatch):
    monkeypatch.setattr(bundle, "ONNX_LIMIT_S", 0.2)
    with pytest.raises(InputError, match=r"did not finish in 0\.2 s"):
        self_test(endless_loop(grader))


@pytest.mark.parametrize("graph", BAD_GRAPHS if SOAK else ["endless"])
def test_commands_that_read_files_do_not_run_the_graph(grader, forecaster, graph):
    build = BAD_GRAPHS[graph][1]
    assert grade(build(grader)).stdout == grade(grader).stdout
    assert forecast(build(forecaster)).stdout == forecast(forecaster).stdout


@pytest.mark.parametrize("graph", BAD_GRAPHS if SOAK else ["huge"])
def test_a_stopped_station_refuses_a_bad_graph(grader, make_agent, graph):
    reason, build = BAD_GRAPHS[graph]
    assert reason in capped("models", "install", build(grader), "-c", make_agent(GRADING).config, expect=2).stderr


def test_the_largest_bundle_runs_within_the_cap(grader, forecaster):
    assert grade(at_every_limit(grader)).stdout == grade(grader).stdout
    if SOAK:
        assert forecast(at_every_limit(forecaster)).stdout == forecast(forecaster).stdout


def test_a_running_station_logs_on_and_keeps_its_model(grader, make_agent, sensor):
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (CAP_MB << 20,) * 2)
    agent = make_agent(well(sensor), GRADING).start(preexec_fn=cap)
    largest = at_every_limit(grader)
    agent.command("models", "install", largest)
    version, registry = read_manifest(largest).version, Registry(agent.database.with_name("models"))
    for reason, build in (PAST_A_LIMIT | BAD_GRAPHS).values() if SOAK else [BAD_GRAPHS["greedy"]]:
        assert reason in agent.command("models", "install", build(grader), expect=2).stderr
    no_program = rebuilt(grader, {in_program(grader, "steps.json"): None})
    assert "does not match its manifest" in agent.command("models", "install", no_program, expect=2).stderr
    assert (
        [path.stem for path in registry.folder.glob("*/*.bundle")] == [registry.history("quality").active] == [version]
    )
    agent.wait_for_rows(len(agent.values("temp")) + 3)
    agent.stop()


def limit_table(path, rows, note="", name="a substance"):
    """With nine classes and a range for each, which is the most that a row can hold."""
    ranges = ",".join(f"{10 - k}..{11 + k}" for k in range(9))
    lines = (f"x{n},{name},mg/L,range,{ranges},{note}\n" for n in range(rows))
    path.write_text("key,name_en,unit,direction,I,II,III,IV,V,VI,VII,VIII,IX,note\n" + "".join(lines))
    return path


def samples(path, indicators):
    path.write_text(f"site,{','.join(f'x{n}' for n in range(indicators))}\nA,{'10.5,' * (indicators - 1)}13\n")
    return path


def test_the_largest_limit_table_grades_within_the_cap(tmp_path):
    table = limit_table(tmp_path / "own.csv", 1000, note="n" * 870, name="x" * 100)
    assert 2**20 - table.stat().st_size < 20_000
    assert "A,3,III,3,x999," in capped("grade", samples(tmp_path / "s.csv", 1000), "--standard", table).stdout


@pytest.mark.parametrize(
    ("size", "reason"),
    [
        ({"rows": 1001}, "1 to 1,000 rows"),
        ({"rows": 1000, "note": "n" * 1000}, "up to 1 MiB"),
        ({"rows": 1, "name": "x" * 101}, "line 2: the cell under 'name_en' is longer than 100"),
    ],
)
def test_a_limit_table_past_a_limit_is_refused(tmp_path, make_agent, size, reason):
    table = limit_table(tmp_path / "own.csv", **size)
    with pytest.raises(InputError, match=reason):
        load_standard(str(table))
    if SOAK:
        assert reason in capped("grade", samples(tmp_path / "s.csv", 1), "--standard", table, expect=2).stderr
        agent = make_agent(f'[channels.x0]\nunit = "mg/L"\n[grading.own]\nstandard = "{table}"')
        assert reason in capped("run", "-c", agent.config, expect=2).stderr


def test_a_grader_reads_up_to_a_hundred_indicators(tmp_path):
    with pytest.raises(InputError, match="at most 100 indicators"):
        train_grader(GraderSettings(str(limit_table(tmp_path / "own.csv", 101)), (), "bp"), "own")
    if SOAK:
        table, model = limit_table(tmp_path / "own.csv", 100, name="x" * 100), tmp_path / "own.bundle"
        run_capped(512, "station-train", "grader", "--standard", table, "--method", "hypersphere", "--out", model)
        graded = capped("grade", samples(tmp_path / "s.csv", 100), "--standard", table, "--model", model).stdout
        assert graded.splitlines()[1].split(",")[7] == "3"
