"""Writing a bundle: the one translation of programs into ONNX, and the check that both runtimes agree."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from station_agent.durable import write_durably
from station_agent.errors import InputError
from station_agent.models import archive
from station_agent.models.bundle import Bundle, check_answers
from station_agent.models.manifest import Manifest, check_name
from station_agent.models.members import MAX_TEST_ROWS, array_members, program_members
from station_agent.models.program import Floats, Operation, Program

# Old on purpose: a station's runtime may be years behind the office's onnx package.
OPSET = 13
IR_VERSION = 7

_SAME_IN_ONNX = {
    "abs": "Abs",
    "add": "Add",
    "divide": "Div",
    "exp": "Exp",
    "log": "Log",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "sigmoid": "Sigmoid",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tanh": "Tanh",
}


def write_bundle(path: Path, bundle: Bundle, samples: Mapping[str, ArrayLike] | None = None) -> Manifest:
    """Write `bundle` if it passes the station's own self-test, and return its manifest with the version.

    `samples` are realistic inputs for each program, from which its self-test vectors are taken.
    """
    check_name(bundle.manifest.name)
    members = array_members(bundle.arrays)
    for name, program in bundle.programs.items():
        members |= program_members(name, program, to_onnx(program), _test_inputs(program, (samples or {}).get(name)))
    content = archive.pack(bundle.manifest, members)
    manifest = check_answers(content, path)
    write_output(path, content)
    return manifest


def write_output(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, content)
    except OSError as error:
        raise InputError(f"{path}: cannot write the file: {error.strerror}. Choose another path.") from error


def to_onnx(program: Program) -> bytes:
    """The program as a float64 ONNX model from `inputs` to `outputs`, for any number of rows."""
    graph = _Graph()
    values = ["inputs"]
    for step in program.steps:
        values.append(_translate(graph, program, step, [values[number] for number in step.operands]))
    body = helper.make_graph(
        [*graph.nodes, helper.make_node("Identity", [values[-1]], ["outputs"])],
        "program",
        [helper.make_tensor_value_info("inputs", TensorProto.DOUBLE, ["rows", program.width])],
        [helper.make_tensor_value_info("outputs", TensorProto.DOUBLE, ["rows", program.output_width])],
        graph.tensors,
    )
    model = helper.make_model(body, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])
    return bytes(model.SerializeToString())


def _test_inputs(program: Program, samples: ArrayLike | None) -> Floats:
    if samples is None:
        samples = np.random.default_rng(0).normal(size=(8 * MAX_TEST_ROWS, program.width))
    rows = np.asarray(samples, dtype=np.float64)
    rows = rows[np.isfinite(program.run(rows)).all(axis=1)]
    if not len(rows):
        raise ValueError("the program gives a finite result for none of its samples")
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_TEST_ROWS), dtype=int)]


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.tensors: list[TensorProto] = []

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        outputs = [name, f"{name}_positions"] if op == "TopK" else [name]
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return name

    def constant(self, value: ArrayLike, dtype: type = np.float64) -> str:
        self.tensors.append(numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.tensors)}"))
        return self.tensors[-1].name


def _translate(graph: _Graph, program: Program, step: Operation, operands: list[str]) -> str:
    match step.op:
        case "constant":
            return graph.constant(program.constants[step.integers[0]])
        case "matmul":
            return graph.node("MatMul", *operands, graph.constant(program.constants[step.integers[0]]))
        case "columns":
            return graph.node("Gather", *operands, graph.constant(step.integers, np.int64), axis=1)
        case "largest":
            return graph.node("TopK", *operands, graph.constant(step.integers, np.int64), axis=1)
        case "concat":
            return graph.node("Concat", *operands, axis=1)
        case "sum":
            return graph.node("ReduceSum", *operands, graph.constant([1], np.int64))
        case "max" | "min":
            return graph.node(f"Reduce{step.op.title()}", *operands, axes=[1])
        case "greater":
            return graph.node("Cast", graph.node("Greater", *operands), to=TensorProto.DOUBLE)
        case "asinh":
            return _asinh(graph, operands[0])
    return graph.node(_SAME_IN_ONNX[step.op], *operands)


def _asinh(graph: _Graph, x: str) -> str:
    """sign(x) log(|x| + sqrt(x² + 1)), because onnxruntime's Asinh is for float32 only."""
    root = graph.node("Sqrt", graph.node("Add", graph.node("Mul", x, x), graph.constant(1.0)))
    return graph.node("Mul", graph.node("Sign", x), graph.node("Log", graph.node("Add", graph.node("Abs", x), root)))
