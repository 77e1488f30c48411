"""The one translation of a program into ONNX.

An ONNX file can loop, fill the memory or read other files. So a station translates the steps that it has checked, and
runs a bundle's ONNX only if it is these very bytes. The onnx package is too large for a station, which is why the few
protobuf messages are written here, with the field numbers of onnx.proto; the tests hold them to that package.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from station_agent.models.program import Program, Step

# Old on purpose: a station's runtime may be years behind.
OPSET = 13
IR_VERSION = 7

_INT64, _DOUBLE = 7, 11  # of a tensor
_ONE_INTEGER, _INTEGERS = 2, 7  # of an attribute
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

_Field = int | str | bytes


def to_onnx(program: Program) -> bytes:
    """The program as a float64 ONNX model from `inputs` to `outputs`, for any number of rows."""
    graph = _Graph()
    values = ["inputs"]
    for step in program.steps:
        values.append(_translate(graph, program, step, [values[number] for number in step.operands]))
    graph.node("Identity", values[-1], name="outputs")
    ends = {11: _rows_of("inputs", program.width), 12: _rows_of("outputs", program.output_width)}
    body = _message({1: graph.nodes, 2: "program", 5: graph.tensors, **ends})
    return _message({1: IR_VERSION, 7: body, 8: _message({1: "", 2: OPSET})})


class _Graph:
    """Each method adds a value and returns its name."""

    def __init__(self) -> None:
        self.nodes: list[bytes] = []
        self.tensors: list[bytes] = []

    def node(self, op: str, *inputs: str, name: str = "", **attributes: int | list[int]) -> str:
        name = name or f"v{len(self.nodes)}"
        outputs = [name, f"{name}_positions"] if op == "TopK" else [name]
        self.nodes.append(_message({1: inputs, 2: outputs, 4: op, 5: map(_attribute, attributes, attributes.values())}))
        return name

    def constant(self, value: ArrayLike, kind: int = _DOUBLE) -> str:
        name, array = f"c{len(self.tensors)}", np.asarray(value, "<f8" if kind == _DOUBLE else "<i8")
        self.tensors.append(_message({1: array.shape, 2: kind, 8: name, 9: array.tobytes()}))
        return name


def _translate(graph: _Graph, program: Program, step: Step, operands: list[str]) -> str:
    match step.op:
        case "constant":
            return graph.constant(program.constants[step.integers[0]])
        case "matmul":
            return graph.node("MatMul", *operands, graph.constant(program.constants[step.integers[0]]))
        case "columns":
            return graph.node("Gather", *operands, graph.constant(step.integers, _INT64), axis=1)
        case "largest":
            return graph.node("TopK", *operands, graph.constant(step.integers, _INT64), axis=1)
        case "concat":
            return graph.node("Concat", *operands, axis=1)
        case "sum":
            return graph.node("ReduceSum", *operands, graph.constant([1], _INT64))
        case "max" | "min":
            return graph.node(f"Reduce{step.op.title()}", *operands, axes=[1])
        case "greater":
            return graph.node("Cast", graph.node("Greater", *operands), to=_DOUBLE)
        case "asinh":
            return _asinh(graph, operands[0])
    return graph.node(_SAME_IN_ONNX[step.op], *operands)


def _asinh(graph: _Graph, x: str) -> str:
    """sign(x) log(|x| + sqrt(x² + 1)), because onnxruntime's Asinh is for float32 only."""
    root = graph.node("Sqrt", graph.node("Add", graph.node("Mul", x, x), graph.constant(1.0)))
    return graph.node("Mul", graph.node("Sign", x), graph.node("Log", graph.node("Add", graph.node("Abs", x), root)))


def _attribute(name: str, value: int | list[int]) -> bytes:
    if isinstance(value, int):
        return _message({1: name, 3: value, 20: _ONE_INTEGER})
    return _message({1: name, 8: value, 20: _INTEGERS})


def _rows_of(name: str, width: int) -> bytes:
    shape = _message({1: [_message({2: "rows"}), _message({1: width})]})
    return _message({1: name, 2: _message({1: _message({1: _DOUBLE, 2: shape})})})


def _message(fields: dict[int, _Field | Iterable[_Field]]) -> bytes:
    """A protobuf message from its fields by number. A repeated field is given as its values."""
    encoded = bytearray()
    for number, given in fields.items():
        for value in [given] if isinstance(given, _Field) else given:
            if isinstance(value, int):
                encoded += _varint(number << 3) + _varint(value)
            else:
                content = value.encode() if isinstance(value, str) else value
                encoded += _varint(number << 3 | 2) + _varint(len(content))
                encoded += content
    return bytes(encoded)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
