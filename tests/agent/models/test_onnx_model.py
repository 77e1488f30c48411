import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.models.onnx_model import to_onnx
from station_agent.models.onnx_runtime import Session
from station_training.tracing import concat, trace

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(50, 4)) * [1, 10, 0.01, 1000]
MATRIX, POINTS, VECTOR = RNG.normal(size=(4, 4)), RNG.normal(size=(6, 4)), RNG.normal(size=4)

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
    assert onnx.load_from_string(model).SerializeToString() == model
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
