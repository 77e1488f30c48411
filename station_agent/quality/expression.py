"""Arithmetic on channels, as users write it. The text is parsed into plain functions and never executed."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Sequence

from station_agent.errors import suggestion

LONGEST_TEXT = 2000
DEEPEST_NESTING = 100

_Node = Callable[[Sequence[float]], float]

_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
_OF_ONE: dict[str, Callable[[float], float]] = {
    "abs": abs,
    "exp": math.exp,
    "ln": math.log,
    "log10": math.log10,
    "sqrt": math.sqrt,
}
_OF_SEVERAL: dict[str, Callable[[list[float]], float]] = {"min": min, "max": max}
_TOO_DEEP = f"the formula is more than {DEEPEST_NESTING} operations deep; split it over two channels"


class Expression:
    """Raises ValueError for anything but numbers, channels, + - * / **, brackets and a few functions."""

    def __init__(self, text: str) -> None:
        self._places: dict[str, int] = {}
        self._root = self._compile(_parse(text), depth=0)

    @property
    def names(self) -> tuple[str, ...]:
        """The channels, in the order written."""
        return tuple(self._places)

    def __call__(self, *values: float) -> float | None:
        """The result for the values of `names`; None after division by zero, overflow, or a root of a negative."""
        try:
            return self._root(values)
        except (ArithmeticError, ValueError):
            return None

    def _compile(self, node: ast.expr, depth: int) -> _Node:
        if depth > DEEPEST_NESTING:
            raise ValueError(_TOO_DEEP)
        match node:
            # Quotes allow names that Python's grammar does not, such as 'as' (arsenic) or 'no3-n'.
            case ast.Name(id=name) | ast.Constant(value=str(name)):
                return operator.itemgetter(self._places.setdefault(name, len(self._places)))
            case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
                if not number < 1e308:
                    raise ValueError("the formula holds a number that is too large")
                constant = float(number)
                return lambda _: constant
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign):
                inner = self._compile(node.operand, depth + 1)
                return (lambda values: -inner(values)) if isinstance(sign, ast.USub) else inner
            case ast.BinOp() if type(node.op) in _OPERATORS:
                apply = _OPERATORS[type(node.op)]
                left, right = self._compile(node.left, depth + 1), self._compile(node.right, depth + 1)
                return lambda values: _finite(apply(left(values), right(values)))
            case ast.BinOp(op=ast.BitXor()):
                raise ValueError("write a power as ** in the formula, not ^")
            case ast.Call(func=ast.Name(id=function), keywords=[]):
                return _call(function, [self._compile(argument, depth + 1) for argument in node.args])
            case ast.Tuple():
                raise ValueError("the formula holds a comma outside min() or max(); write decimals with a point")
        raise ValueError("a formula may hold only channels, numbers, + - * / **, brackets and functions such as sqrt()")


def _parse(text: str) -> ast.expr:
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"the formula is longer than {LONGEST_TEXT} characters; split it over two channels")
    if "#" in text:
        raise ValueError("a comment inside the formula would hide the rest of it; put it outside the quotes")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip().replace("\n", " "), mode="eval").body
    except (RecursionError, MemoryError):
        raise ValueError(_TOO_DEEP) from None
    except SyntaxError as error:
        if "nested" in error.msg:
            raise ValueError("the formula's brackets are nested too deeply; split it over two channels") from None
        raise ValueError(
            f"the formula cannot be read near character {error.offset or len(text)}. "
            "Write it like (a - b) * 0.5, with a name such as 'as' or 'no3-n' in quotes"
        ) from None


def _call(name: str, arguments: list[_Node]) -> _Node:
    if name in _OF_ONE:
        if len(arguments) != 1:
            raise ValueError(f"{name}() takes one value")
        return lambda values: _OF_ONE[name](arguments[0](values))
    if name in _OF_SEVERAL:
        if len(arguments) < 2:
            raise ValueError(f"{name}() takes two values or more")
        return lambda values: _OF_SEVERAL[name]([argument(values) for argument in arguments])
    cure = "Write ln or log10." if name == "log" else suggestion(name, [*_OF_ONE, *_OF_SEVERAL])
    raise ValueError(f"the formula has no function '{name}'. {cure}")


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise OverflowError
    return value
