"""Multiple linear regression with its R², F and t tests, and backward selection of the inputs.

For n rows and k inputs, y = b0 + b1 x1 + ... + bk xk is fitted by ordinary least squares, through a QR factorisation.

    R² = 1 - (squared residuals) / (squared deviations of y from its mean)
    F  = (R² / k) / ((1 - R²) / (n - k - 1))
    t  = a coefficient / its standard error, with n - k - 1 degrees of freedom
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from scipy.special import fdtrc, stdtr

from station_agent.models.program import Floats

SIGNIFICANCE = 0.05  # an input whose p is above this is dropped, as in the depth paper

# An input is redundant when the inputs before it leave less than this share of its spread unexplained.
_REDUNDANT = 1e-6
_TINY = float(np.finfo(np.float64).tiny) ** 0.5  # prevents division by zero in a perfect fit


class Term(Struct, frozen=True):
    name: str
    coefficient: float
    standard_error: float
    t: float
    p: float  # the probability of so large a t if the term did not matter


class Regression(Struct, frozen=True, kw_only=True):
    intercept: Term
    terms: tuple[Term, ...]
    rows: int
    r2: float
    adjusted_r2: float
    f: float
    f_p: float

    def coefficients(self, names: Sequence[str]) -> Floats:
        """One for each of `names`; zero for an input that is not in the equation."""
        kept = {term.name: term.coefficient for term in self.terms}
        return np.array([kept.get(name, 0.0) for name in names])


class Selection(Struct, frozen=True, kw_only=True):
    full: Regression  # on every input that adds information
    chosen: Regression
    dropped: tuple[Term, ...]  # in order, each as it stood when it was dropped
    redundant: tuple[str, ...]  # constant, a combination of earlier inputs, or more than the rows can support


def overall_test(r2: float, rows: int, inputs: int) -> tuple[float, float, float]:
    """Adjusted R², F, and the probability of so large an F if no input mattered."""
    if inputs == 0:
        return 0.0, 0.0, 1.0
    freedom = rows - inputs - 1
    f = r2 / inputs / (max(1 - r2, _TINY) / freedom)
    return 1 - (1 - r2) * (rows - 1) / freedom, f, float(fdtrc(inputs, freedom, f))


def select_inputs(inputs: Floats, target: Floats, names: Sequence[str]) -> Selection:
    """Fit on everything, then drop the least significant input and refit until every p is at most 0.05.

    Dropping one at a time matters: two related inputs can both look useless while either alone is not.
    """
    problem = _Problem(inputs, target, names)
    kept = problem.independent_columns()
    redundant = tuple(name for column, name in enumerate(names) if column not in kept)
    full = chosen = problem.solve(kept)
    dropped = []
    while kept:
        weakest = min(range(len(kept)), key=lambda place: abs(chosen.terms[place].t))
        if chosen.terms[weakest].p <= SIGNIFICANCE:
            break
        dropped.append(chosen.terms[weakest])
        del kept[weakest]
        chosen = problem.solve(kept)
    return Selection(full=full, chosen=chosen, dropped=tuple(dropped), redundant=redundant)


def _triangle(matrix: Floats) -> Floats:
    """R of the QR factorisation: a small matrix that gives the same least-squares fits as all the rows."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


class _Problem:
    """Centred, scaled data reduced once to a triangle, so that each refit costs nothing per row."""

    def __init__(self, inputs: Floats, target: Floats, names: Sequence[str]) -> None:
        data = np.column_stack([inputs, target])
        self.names = names
        self.rows = len(data)
        self.mean = data.mean(axis=0)
        varies = np.ptp(data, axis=0) > 0
        centred = (data - self.mean) * varies
        self.norm = np.where(varies, np.linalg.norm(centred, axis=0), 1.0)
        self.triangle = _triangle(centred / self.norm)

    def independent_columns(self) -> list[int]:
        kept: list[int] = []
        for column in range(len(self.names)):
            if len(kept) + 2 >= self.rows:  # the tests need a degree of freedom
                break
            if abs(_triangle(self.triangle[:, [*kept, column]])[-1, -1]) > _REDUNDANT:
                kept.append(column)
        return kept

    def solve(self, columns: Sequence[int]) -> Regression:
        columns = list(columns)
        reduced = _triangle(self.triangle[:, [*columns, -1]])
        inverse = np.linalg.inv(reduced[:-1, :-1]) / self.norm[columns, None]
        slopes = inverse @ reduced[:-1, -1] * self.norm[-1]
        explained, unexplained = float(np.sum(reduced[:-1, -1] ** 2)), float(reduced[-1, -1] ** 2)
        freedom = self.rows - len(columns) - 1
        sigma = self.norm[-1] * np.sqrt(unexplained / freedom)

        def term(name: str, coefficient: float, leverage: float) -> Term:
            error = float(sigma * np.sqrt(leverage))
            t = float(coefficient) / max(error, _TINY)
            return Term(name, float(coefficient), error, t, float(2 * stdtr(freedom, -abs(t))))

        centre = self.mean[columns]
        adjusted_r2, f, f_p = overall_test(explained, self.rows, len(columns))
        return Regression(
            intercept=term(
                "intercept", self.mean[-1] - centre @ slopes, 1 / self.rows + np.sum((centre @ inverse) ** 2)
            ),
            terms=tuple(map(term, [self.names[column] for column in columns], slopes, np.sum(inverse**2, axis=1))),
            rows=self.rows,
            r2=explained,
            adjusted_r2=adjusted_r2,
            f=f,
            f_p=f_p,
        )
