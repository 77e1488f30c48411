"""Turning ordinary arithmetic into a program that a bundle can hold: each operation on a `Value` is recorded as a step.

    program = trace(2, lambda row: (row @ weights + bias).tanh())
    program.run(rows)  # what that expression gives for a matrix with two columns

Reductions such as `sum` and `max` work along each row.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from station_agent.models.program import Floats, Operation, Program, result_width


class _Tape:
    """The steps recorded so far by `trace`."""

    def __init__(self, width: int) -> None:
        self.widths = [width]
        self.steps: list[Operation] = []
        self.constants: list[Floats] = []

    def record(self, op: str, operands: Sequence["Value"], integers: Sequence[int] = ()) -> "Value":
        if any(operand.tape is not self for operand in operands):
            raise ValueError("a value belongs to another program")
        step = Operation(op, tuple(operand.number for operand in operands), tuple(map(int, integers)))
        self.widths.append(result_width(step, self.widths, self.constants))
        self.steps.append(step)
        return Value(self, len(self.steps))

    def keep(self, matrix: ArrayLike) -> int:
        """Store a constant and return its number."""
        self.constants.append(np.array(matrix, dtype=np.float64, ndmin=2, order="C"))
        return len(self.constants) - 1

    def value(self, operand: "Operand") -> "Value":
        return operand if isinstance(operand, Value) else self.record("constant", [], [self.keep(operand)])


class Value:
    """Stands for a matrix while a program is traced: arithmetic on it is recorded instead of done."""

    __array_ufunc__ = None  # makes NumPy hand `array * value` to __rmul__ instead of looping over the array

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
        """The squared distance from each row to each row of `points`, as |a|² - 2 a·b + |b|²."""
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
