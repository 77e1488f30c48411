"""A model as data: a short list of array operations, and the NumPy interpreter that runs it.

Every value is a float64 matrix with one row per sample, and no operation mixes rows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

MAX_STEPS = 5_000
MAX_CELLS_A_ROW = 2_000_000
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


class Step(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One operation. Value 0 is the program's input and value n is the result of step n."""

    op: str
    operands: tuple[int, ...] = ()
    integers: tuple[int, ...] = ()  # a constant's number, column numbers or a count, by operation


class Program:
    """Steps whose shapes are known to fit together. Building one that does not raises ValueError."""

    def __init__(self, width: int, steps: Sequence[Step], constants: Sequence[Floats]) -> None:
        if width < 1 or len(steps) > MAX_STEPS:
            raise ValueError(f"a program needs an input and at most {MAX_STEPS} steps")
        if any(c.ndim != 2 or c.dtype != np.float64 or not c.size or np.isnan(c).any() for c in constants):
            raise ValueError("a constant is not a matrix of numbers")
        self.width, self.steps, self.constants = width, tuple(steps), tuple(constants)
        widths = [width]
        for step in steps:
            widths.append(_result_width(step, widths, constants))
            self._check_has_rows(step)
        if steps and steps[-1].op == "constant":
            raise ValueError("the result does not depend on the input")
        if sum(widths) > MAX_CELLS_A_ROW:
            raise ValueError(f"a program may compute at most {MAX_CELLS_A_ROW:,} numbers a row")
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

    def _check_has_rows(self, step: Step) -> None:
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

    def _apply(self, step: Step, operands: list[Floats]) -> Any:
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


def _result_width(step: Step, widths: Sequence[int], constants: Sequence[Floats]) -> int:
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


class _Tape:
    """The steps recorded so far by `trace`."""

    def __init__(self, width: int) -> None:
        self.widths = [width]
        self.steps: list[Step] = []
        self.constants: list[Floats] = []

    def record(self, op: str, operands: Sequence["Value"], integers: Sequence[int] = ()) -> "Value":
        if any(operand.tape is not self for operand in operands):
            raise ValueError("a value belongs to another program")
        step = Step(op, tuple(operand.number for operand in operands), tuple(map(int, integers)))
        self.widths.append(_result_width(step, self.widths, self.constants))
        self.steps.append(step)
        return Value(self, len(self.steps))

    def keep(self, matrix: ArrayLike) -> int:
        self.constants.append(np.array(matrix, dtype=np.float64, ndmin=2, order="C"))
        return len(self.constants) - 1

    def value(self, operand: "Operand") -> "Value":
        return operand if isinstance(operand, Value) else self.record("constant", [], [self.keep(operand)])


class Value:
    """Stands for a matrix while a program is traced: arithmetic on it is recorded instead of done."""

    __array_ufunc__ = None  # makes `array * value` come here

    def __init__(self, tape: _Tape, number: int) -> None:
        self.tape, self.number = tape, number
        self.width = tape.widths[number]

    def _unary(self, op: str) -> "Value":
        return self.tape.record(op, [self])

    def _binary(self, op: str, other: "Operand") -> "Value":
        return self.tape.record(op, [self, self.tape.value(other)])

    def __add__(self, other: "Operand") -> "Value":
        return self._binary("add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self._binary("subtract", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self._binary("multiply", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self._binary("divide", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: "Operand") -> "Value":
        return self.tape.value(other) - self

    def __rtruediv__(self, other: "Operand") -> "Value":
        return self.tape.value(other) / self

    def __neg__(self) -> "Value":
        return self * -1.0

    def __abs__(self) -> "Value":
        return self._unary("abs")

    def __matmul__(self, matrix: ArrayLike) -> "Value":
        weights = np.asarray(matrix)
        return self.tape.record("matmul", [self], [self.tape.keep(weights.reshape(len(weights), -1))])

    def relu(self) -> "Value":
        return self.maximum(0.0)

    def tanh(self) -> "Value":
        return self._unary("tanh")

    def sigmoid(self) -> "Value":
        return self._unary("sigmoid")

    def asinh(self) -> "Value":
        return self._unary("asinh")

    def exp(self) -> "Value":
        return self._unary("exp")

    def log(self) -> "Value":
        return self._unary("log")

    def sqrt(self) -> "Value":
        return self._unary("sqrt")

    def maximum(self, other: "Operand") -> "Value":
        return self._binary("maximum", other)

    def minimum(self, other: "Operand") -> "Value":
        return self._binary("minimum", other)

    def clip(self, lowest: "Operand", highest: "Operand") -> "Value":
        return self.maximum(lowest).minimum(highest)

    def greater(self, other: "Operand") -> "Value":
        """1 where this is above `other`, else 0."""
        return self._binary("greater", other)

    def sum(self) -> "Value":
        return self._unary("sum")

    def mean(self) -> "Value":
        return self.sum() / self.width

    def max(self) -> "Value":
        return self._unary("max")

    def min(self) -> "Value":
        return self._unary("min")

    def largest(self, count: int | None = None) -> "Value":
        """Each row's `count` largest numbers, or all of them, in descending order."""
        return self.tape.record("largest", [self], [self.width if count is None else count])

    def columns(self, chosen: slice | Sequence[int]) -> "Value":
        return self.tape.record(
            "columns", [self], np.arange(self.width)[chosen if isinstance(chosen, slice) else list(chosen)].tolist()
        )

    def squared_distances(self, points: ArrayLike) -> "Value":
        """From each row to each row of `points`."""
        matrix = np.array(points, dtype=np.float64, ndmin=2)
        # Far from the origin, the expanded square would lose its digits to cancellation.
        centre = matrix.mean(axis=0)
        rows, matrix = self - centre, matrix - centre
        expanded: Value = rows @ (-2 * matrix.T) + (matrix**2).sum(axis=1) + (rows * rows).sum()
        return expanded.relu()


Operand = Value | ArrayLike


def concat(values: Sequence[Value]) -> Value:
    return values[0].tape.record("concat", values)


def trace(width: int, function: Callable[[Value], Value]) -> Program:
    """Record what `function` does to rows of `width` numbers."""
    tape = _Tape(width)
    result = function(Value(tape, 0))
    return Program(width, tape.steps[: result.number], tape.constants)
