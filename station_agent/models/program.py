"""A model as data: a short list of array operations, and the NumPy interpreter that runs it.

Every value is a float64 matrix with one row per sample, and no operation mixes rows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

MAX_STEPS = 1_000
MAX_REFERENCES = 20_000
MAX_WEIGHTS = 1_000_000  # counted each time they are used, so this bounds the multiplications too
MAX_CELLS_A_ROW = 500_000
MAX_RESULTS_A_ROW = 1_000
# Rows are run in slices of about this many intermediate numbers, so memory does not grow with the table.
CELLS_A_SLICE = 1_000_000

UNARY: dict[str, Callable[[Floats], Any]] = {
    "abs": np.abs,
    "asinh": np.arcsinh,
    "exp": np.exp,
    "log": np.log,
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),  # cannot overflow, unlike 1 / (1 + exp(-x))
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}
BINARY: dict[str, Callable[[Floats, Floats], Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "greater": lambda a, b: (a > b).astype(np.float64),
}
REDUCTIONS: dict[str, Callable[..., Any]] = {"sum": np.sum, "max": np.max, "min": np.min}


class Operation(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One operation. Value 0 is the program's input and value n is the result of step n."""

    op: str
    operands: tuple[int, ...] = ()
    integers: tuple[int, ...] = ()  # a constant's number, column numbers or a count, by operation


class Program:
    """Steps whose shapes are known to fit together. Building one that does not raises ValueError."""

    def __init__(self, width: int, steps: Sequence[Operation], constants: Sequence[Floats]) -> None:
        if width < 1 or len(steps) > MAX_STEPS:
            raise ValueError(f"a program needs an input and at most {MAX_STEPS:,} steps")
        if any(c.ndim != 2 or c.dtype != np.float64 or not c.size or np.isnan(c).any() for c in constants):
            raise ValueError("a constant is not a matrix of numbers")
        self.width, self.steps, self.constants = width, tuple(steps), tuple(constants)
        widths = [width]
        for step in steps:
            widths.append(result_width(step, widths, constants))
            self._check_has_rows(step)
        if steps and steps[-1].op == "constant":
            raise ValueError("the result does not depend on the input")
        self.weight_count = sum(constants[step.integers[0]].size for step in steps if step.op in ("constant", "matmul"))
        self._check_size(widths)
        self.output_width = widths[-1]
        self._last_use = {number: place for place, step in enumerate(steps, 1) for number in step.operands}
        self._rows_a_slice = max(1, CELLS_A_SLICE // sum(widths))

    def run(self, inputs: ArrayLike, engine: Callable[[Floats], Floats] | None = None) -> Floats:
        """A row of results for each row of `inputs`. A row that holds NaN or infinity gives NaN.

        `engine` is another runtime's version of these steps.
        """
        rows = np.asarray(inputs, dtype=np.float64)
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise ValueError(f"expected rows of {self.width} numbers, got shape {rows.shape}")
        results = np.full((len(rows), self.output_width), np.nan)
        # Runtimes disagree on what the largest of NaN and a number is, so neither is asked.
        complete = np.flatnonzero(np.isfinite(rows).all(axis=1))
        for start in range(0, len(complete), self._rows_a_slice):
            chosen = complete[start : start + self._rows_a_slice]
            results[chosen] = (engine or self._interpret)(rows[chosen])
        return results

    def _check_size(self, widths: Sequence[int]) -> None:
        references = sum(len(step.operands) + len(step.integers) for step in self.steps)
        for count, most, what in (
            (references, MAX_REFERENCES, "operands and columns"),
            (self.weight_count, MAX_WEIGHTS, "weights"),
            (sum(widths), MAX_CELLS_A_ROW, "intermediate numbers a row"),
            (widths[-1], MAX_RESULTS_A_ROW, "results a row"),
        ):
            if count > most:
                raise ValueError(f"a program may have at most {most:,} {what}")

    def _check_has_rows(self, step: Operation) -> None:
        fixed = sum(number > 0 and self.steps[number - 1].op == "constant" for number in step.operands)
        if fixed > (step.op in BINARY):
            raise ValueError(f"'{step.op}' is applied to a constant")

    def _interpret(self, rows: Floats) -> Floats:
        values = {0: rows}
        with np.errstate(all="ignore"):
            for place, step in enumerate(self.steps, 1):
                values[place] = self._apply(step, [values[number] for number in step.operands])
                for number in step.operands:
                    if self._last_use[number] == place:  # reusing its memory is much faster than taking more
                        values.pop(number, None)
        return values[len(self.steps)]

    def _apply(self, step: Operation, operands: list[Floats]) -> Any:
        if step.op in BINARY:
            return BINARY[step.op](*operands)
        if step.op in UNARY:
            return UNARY[step.op](*operands)
        if step.op in REDUCTIONS:
            return REDUCTIONS[step.op](operands[0], axis=1, keepdims=True)
        match step.op:
            case "constant":
                return self.constants[step.integers[0]]
            case "matmul":
                return operands[0] @ self.constants[step.integers[0]]
            case "columns":
                return operands[0].take(step.integers, axis=1)
            case "largest":
                return np.sort(operands[0], axis=1)[:, ::-1][:, : step.integers[0]]
        return np.concatenate(operands, axis=1)


def result_width(step: Operation, widths: Sequence[int], constants: Sequence[Floats]) -> int:
    """`widths` are those of the values before this step. Raises ValueError for a step that does not fit them."""
    if not all(0 <= number < len(widths) for number in step.operands) or any(n < 0 for n in step.integers):
        raise ValueError(f"step {len(widths)} refers to a value that does not exist")
    given = [widths[number] for number in step.operands]
    match step.op, given, step.integers:
        case op, [a], [] if op in UNARY:
            return a
        case op, [a, b], [] if op in BINARY and (a == b or 1 in given):
            return max(a, b)
        case op, [_], [] if op in REDUCTIONS:
            return 1
        case "constant", [], [n] if n < len(constants) and len(constants[n]) == 1:
            return int(constants[n].shape[1])
        case "matmul", [a], [n] if n < len(constants) and len(constants[n]) == a:
            return int(constants[n].shape[1])
        case "columns", [a], [_, *_] if max(step.integers) < a:
            return len(step.integers)
        case "largest", [a], [count] if 0 < count <= a:
            return count
        case "concat", [_, *_], []:
            return sum(given)
    raise ValueError(f"step {len(widths)}: {step.op[:40]!r} is unknown or does not fit values of width {given[:8]}")
