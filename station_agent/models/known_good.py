"""A tiny computation with a known answer, which shows whether the libraries that run models work on this machine."""

import numpy as np

from station_agent.models.bundle import installed_runtimes

# An ONNX model, in protobuf's encoding, that negates a table of float64 named "inputs" into "outputs".
_NEGATION = b"".join(
    [
        b"\x08\x08",  # IR version 8
        b"\x3a\x3e",  # the graph:
        b"\x0a\x16\x0a\x06inputs\x12\x07outputs\x22\x03Neg",  # its one node,
        b"\x12\x03neg",  # its name,
        b"\x5a\x0e\x0a\x06inputs\x12\x04\x0a\x02\x08\x0b",  # its input
        b"\x62\x0f\x0a\x07outputs\x12\x04\x0a\x02\x08\x0b",  # and its output
        b"\x42\x02\x10\x0d",  # operator set 13
    ]
)


def check() -> None:
    """Raises whatever a broken library raises, or ArithmeticError for a wrong answer."""
    rows = np.array([[1.0, 2.0], [3.0, 4.0]])
    if not np.allclose(np.linalg.solve(rows, rows @ rows), rows):
        raise ArithmeticError("NumPy gives wrong answers")
    if "onnxruntime" in installed_runtimes():
        from station_agent.models.onnx_runtime import Session

        if not np.array_equal(Session(_NEGATION)(rows), -rows):
            raise ArithmeticError("onnxruntime gives wrong answers")
