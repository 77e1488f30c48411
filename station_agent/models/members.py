"""What a bundle holds beside its manifest, and under which names. Writing and reading stand side by side."""

import io
import math
import re
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from station_agent.models.archive import MAX_BYTES
from station_agent.models.program import MAX_STEPS, Floats, Operation, Program

MAX_PROGRAMS = 8
MAX_TEST_ROWS = 16
MAX_GRAPH_BYTES = 2**19  # of an ONNX model without its weights; onnxruntime needs hundreds of times as much to load it

_ARRAY = re.compile(r"arrays/([^/]+)\.npy")
_PROGRAM = re.compile(r"programs/([^/]+)/steps\.json")
# Only the header that NumPy writes for plain little-endian numbers. NumPy's own reader evaluates the header as
# Python, and allocates whatever shape it claims.
_NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(<f[248]|<[iu][248]|\|[biu]1)', 'fortran_order': False, "
    rb"'shape': \(((?:\d{1,9},? ?){0,8}+)\), \} *\n",
    re.DOTALL,
)


class _Listing(msgspec.Struct, forbid_unknown_fields=True):
    width: int
    constants: int
    steps: list[Operation]


def array_members(arrays: Mapping[str, NDArray[Any]]) -> dict[str, bytes]:
    return {f"arrays/{name}.npy": _encode(array) for name, array in arrays.items()}


def read_arrays(members: Mapping[str, bytes]) -> dict[str, NDArray[Any]]:
    return {found[1]: _decode(members, found[0]) for found in map(_ARRAY.fullmatch, members) if found}


def program_members(name: str, program: Program, onnx: bytes, test_inputs: Floats) -> dict[str, bytes]:
    files = {
        "steps.json": msgspec.json.encode(_Listing(program.width, len(program.constants), list(program.steps))),
        "model.onnx": onnx,
        "test-inputs.npy": _encode(test_inputs),
        "test-outputs.npy": _encode(program.run(test_inputs)),
        **{f"constant-{number}.npy": _encode(constant) for number, constant in enumerate(program.constants)},
    }
    return {f"programs/{name}/{file}": content for file, content in files.items()}


def read_programs(members: Mapping[str, bytes]) -> dict[str, Program]:
    programs: dict[str, Program] = {}
    for found in filter(None, map(_PROGRAM.fullmatch, members)):
        listing = msgspec.json.decode(members[found[0]], type=_Listing)
        constants = [_decode(members, f"programs/{found[1]}/constant-{n}.npy") for n in range(listing.constants)]
        programs[found[1]] = Program(listing.width, listing.steps, constants)
        if len(programs) > MAX_PROGRAMS or sum(len(program.steps) for program in programs.values()) > MAX_STEPS:
            raise ValueError(f"it has more than {MAX_PROGRAMS} programs, or more than {MAX_STEPS:,} steps in all")
    return programs


def read_onnx(members: Mapping[str, bytes], name: str, program: Program) -> bytes:
    model = _member(members, f"programs/{name}/model.onnx")
    if len(model) > 8 * program.weight_count + MAX_GRAPH_BYTES:
        raise ValueError(f"the ONNX model of its program '{name}' is larger than its steps can explain")
    return model


def read_test_vectors(members: Mapping[str, bytes], name: str, program: Program) -> tuple[Floats, Floats]:
    inputs, outputs = (_decode(members, f"programs/{name}/test-{side}.npy") for side in ("inputs", "outputs"))
    fitting = inputs.dtype == np.float64 and inputs.shape[1:] == (program.width,)
    if not fitting or outputs.shape != (len(inputs), program.output_width):
        raise ValueError(f"the self-test vectors of its program '{name}' do not fit it")
    if not 0 < len(inputs) <= MAX_TEST_ROWS:
        raise ValueError(f"its program '{name}' needs 1 to {MAX_TEST_ROWS} rows of self-test vectors")
    return inputs, outputs


def _member(members: Mapping[str, bytes], name: str) -> bytes:
    if name not in members:
        raise ValueError(f"{name} is missing")
    return members[name]


def _encode(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
    return buffer.getvalue()


def _decode(members: Mapping[str, bytes], name: str) -> NDArray[Any]:
    content = _member(members, name)
    if not (header := _NPY_HEADER.match(content)):
        raise ValueError(f"{name} is not a plain array of numbers")
    dtype = np.dtype(header[1].decode())
    shape = [int(length) for length in re.findall(rb"\d+", header[2])]
    # An array with one side of 0 takes no bytes, whatever its other sides claim.
    if math.prod(shape) * dtype.itemsize != len(content) - header.end() or math.prod(filter(None, shape)) > MAX_BYTES:
        raise ValueError(f"{name} is not the size that its header states")
    return np.frombuffer(content, dtype, offset=header.end()).reshape(shape).copy()
