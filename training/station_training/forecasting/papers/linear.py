"""The `mlr` method: multiple linear regression, as in the depth paper.

    y = b0 + b1 * x1 + ... + bn * xn

The recipe decides the inputs x, and whether y is the next level or the change at each horizon, which then has an
equation of its own. The input with the largest p value is dropped until all pass their t test.
"""

import numpy as np

from station_agent.forecasting.known import Known
from station_agent.forecasting.periods import counted
from station_training.forecasting.methods import Fit, Trainer
from station_training.forecasting.papers.recipes import Examples, examples_for, packaged, same_period_drivers
from station_training.forecasting.settings import Settings
from station_training.least_squares import SIGNIFICANCE, Regression, Selection, select_inputs
from station_training.listing import Listing


def select_for(examples: Examples, output: int) -> Selection:
    """Chooses the inputs for one column of the targets."""
    rows = ~np.isnan(examples.targets[:, output])
    return select_inputs(examples.inputs[rows], examples.targets[rows, output], examples.names)


def fit_mlr(known: Known, settings: Settings) -> Fit:
    examples = examples_for(known, settings)
    selections = [select_for(examples, output) for output in range(examples.targets.shape[1])]
    slopes = np.column_stack([selection.chosen.coefficients(examples.names) for selection in selections])
    intercepts = np.array([selection.chosen.intercept.coefficient for selection in selections])
    first = selections[0]
    subject = f"{settings.target}[t+1]" if examples.wiring.stepwise else f"change in {settings.target}[t+1]"
    tests = [_test_row(f"{counted(1, known.period)}, all inputs", first.full)]
    tests += [_test_row(counted(step, known.period), each.chosen) for step, each in enumerate(selections, 1)]
    return packaged(
        examples.wiring,
        lambda inputs: inputs @ slopes + intercepts,
        examples.inputs,
        examples.trust,
        notes=_notes(first),
        tables=[
            Listing(
                f"Equation for {subject}, with t tests",
                ("Input", "Coefficient", "Standard error", "t", "p"),
                [
                    (term.name, term.coefficient, term.standard_error, term.t, term.p)
                    for term in (first.chosen.intercept, *first.chosen.terms)
                ],
            ),
            Listing("Fit and F test", ("Horizon", "Rows", "Inputs", "R²", "Adjusted R²", "F", "p"), tests),
        ],
    )


def _test_row(label: str, regression: Regression) -> tuple[object, ...]:
    r = regression
    return label, r.rows, len(r.terms), r.r2, r.adjusted_r2, r.f, r.f_p


def _notes(selection: Selection) -> list[str]:
    notes = []
    if selection.dropped:
        dropped = ", ".join(f"{term.name} (p = {term.p:.2f})" for term in selection.dropped)
        notes.append(f"Dropped in turn for p > {SIGNIFICANCE}: {dropped}.")
    if selection.redundant:
        notes.append(f"Left out as adding nothing to the other inputs: {', '.join(selection.redundant)}.")
    if not selection.chosen.terms:
        notes.append("No input passed its t test, so the equation is a constant.")
    return notes


MLR = Trainer(fit_mlr, foresees=same_period_drivers)
