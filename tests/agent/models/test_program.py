import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.models.program import BINARY, REDUCTIONS, UNARY, Operation, Program
from station_training.tracing import trace

OPS = [*UNARY, *BINARY, *REDUCTIONS, "constant", "matmul", "columns", "largest", "concat"]
numbers = st.lists(st.integers(-1, 3), max_size=2).map(tuple)


@settings(max_examples=100)
@given(st.lists(st.builds(Operation, st.sampled_from(OPS), numbers, numbers), min_size=15, max_size=15))
def test_whatever_is_accepted_runs_and_has_the_stated_width(candidates):
    constants, steps = [np.ones((1, 2)), np.ones((2, 3))], [Operation("constant", (), (0,)), Operation("add", (0, 1))]
    for step in candidates:
        try:
            program = Program(2, [*steps, step], constants)
        except ValueError:
            continue
        steps.append(step)
        assert program.run(np.ones((5, 2))).shape == (5, program.output_width)


def test_a_long_table_is_run_in_slices_without_changing_the_answer():
    rows = np.random.default_rng(0).normal(size=(2500, 1))
    rows[1234] = np.nan
    program = trace(1, lambda x: (x @ np.ones((1, 2000))).mean())
    np.testing.assert_allclose(program.run(rows), rows)


def test_rows_of_the_wrong_width_are_refused():
    with pytest.raises(ValueError, match="rows of 2 numbers"):
        trace(2, abs).run([1, 2])
