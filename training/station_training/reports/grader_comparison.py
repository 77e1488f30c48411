"""The page of `station-train compare grader`, and its summary as a table."""

from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator

from station_agent.grading.standards import Standard
from station_training.grading.comparison import COMPARED, RULE, Comparison, Method
from station_training.grading.comparison_measures import RESAMPLE_SHARE, RESAMPLES
from station_training.listing import MISSING, Listing, percent
from station_training.reports.charts import PALETTE, Canvas, chart
from station_training.reports.convergence import convergence_chart
from station_training.reports.grader import training_curves
from station_training.reports.page import write_report
from station_training.reports.survey import class_styles
from station_training.run_record import RunRecord

_HEADINGS = (
    "Method",
    "Same class as the rule",
    "Bad water passed",
    "Discrimination",
    "Stability",
    f"Mean of {RESAMPLES} resamples",
    "Resamples led",
)
_COLOURS = dict(zip((*COMPARED, RULE), (*PALETTE[:7], "#8c6d31", "#8795a1"), strict=True))
_MOST_LISTED = 2000
_MOST_CURVE_POINTS = 400


def summary(comparison: Comparison) -> Listing:
    rows = []
    for method in comparison.methods:
        measures = (method.discrimination, method.stability, method.mean_resampled_stability)
        rows.append(
            (
                method.name,
                *_against_the_rule(method),
                *(MISSING if np.isnan(measure) else f"{measure:.4f}" for measure in measures),
                method.resamples_led,
            )
        )
    return Listing("How the methods compare", _HEADINGS, rows)


def _against_the_rule(method: Method) -> tuple[str, str]:
    found = method.agreement
    if found is None:
        return MISSING, MISSING
    if _exact_copy(method):
        return "by design", "by design"
    return percent(found.agreement), percent(found.bad_called_acceptable)


def _exact_copy(method: Method) -> bool:
    return method.copies_the_rule and method.agreement is not None and method.agreement.agreement == 1


def fit_check(comparison: Comparison) -> str | None:
    """Why the models' agreement with the rule is no result. None if no model is given the rule's answer."""
    names = [method.name for method in comparison.methods if method.copies_the_rule]
    if not names:
        return None
    return (
        f"The rule's own answer is an input of {', '.join(names)}, so agreeing with it is only a check of the fit, and "
        "no accuracy. “By design” means that every class came out as the rule's. Compare these by their scores."
    )


def warnings(comparison: Comparison, standard: Standard) -> list[str]:
    unsafe = [
        (each.name, each.agreement) for each in comparison.methods if each.agreement and each.agreement.bad_passed
    ]
    if not unsafe:
        return []
    why = (
        " The papers train on samples whose indicators all share one class. Real water seldom does, and a model "
        "trained so lets its good indicators outweigh one bad one."
    )
    passed = ", ".join(f"{found.bad_passed} by {name}" for name, found in unsafe)
    return [
        f"Bad water called acceptable, of the {unsafe[0][1].bad_samples} samples that the standard puts worse than "
        f"class {standard.label(standard.acceptable)}: {passed}.{why if comparison.recipe == 'paper' else ''}"
    ]


def write_comparison(path: Path, comparison: Comparison, standard: Standard, record: RunRecord) -> None:
    methods = comparison.methods
    rule_classes = methods[0].classes or []
    worst_first = np.argsort(-np.array(comparison.consensus_ranks), kind="stable").tolist()
    curves = {each.name: training_curves(each.name, each.search_history, each.training_history) for each in methods}
    write_report(
        path,
        "grader_comparison.html",
        record,
        title="Grading methods compared",
        subtitle=f"{standard.full_title} · {', '.join(comparison.indicators)}",
        comparison=comparison,
        standard=standard,
        classes=class_styles(standard),
        summary=summary(comparison),
        bad=sum(water_class > standard.acceptable for water_class in rule_classes),
        resamples=RESAMPLES,
        resample_share=RESAMPLE_SHARE,
        score_chart=_score_chart(methods),
        stability_chart=_stability_chart(methods),
        convergence_chart=convergence_chart(curves, _COLOURS),
        listed=worst_first[:_MOST_LISTED],
        fit_check=fit_check(comparison),
        tested=[method for method in methods if method.agreement and not _exact_copy(method)],
    )


@chart
def _score_chart(canvas: Canvas, methods: list[Method]) -> None:
    """A panel for each method: the line whose length is its discrimination."""
    panels = canvas.panels(len(methods), row_in=1.55, columns=5, phone_columns=2)
    for panel, method in zip(panels, methods, strict=False):
        scores = np.sort(method.scores)
        shown = np.unique(np.linspace(0, len(scores) - 1, _MOST_CURVE_POINTS).round().astype(int))
        panel.plot([1, len(scores)], scores[[0, -1]], color="#b8c2cc", linestyle=":", linewidth=1)
        panel.plot(shown + 1, scores[shown], ".-" if len(scores) <= 30 else "-", color=_COLOURS[method.name])
        panel.set_title(method.name)
        panel.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        panel.yaxis.set_major_locator(MaxNLocator(4))
    canvas.figure.supxlabel("Samples, best first", fontsize="medium")
    canvas.figure.supylabel("Score", fontsize="medium")


@chart
def _stability_chart(canvas: Canvas, methods: list[Method]) -> None:
    axes = canvas.axes(0.8 + 0.3 * len(methods))
    for at, method in enumerate(methods):
        offsets = np.linspace(-0.22, 0.22, RESAMPLES)
        axes.plot(method.resampled_stability, at + offsets, "o", color=_COLOURS[method.name], markersize=3.5, alpha=0.6)
        axes.plot(method.stability, at, "|", color="#1d2933", markersize=16, markeredgewidth=1.6)
    axes.set_yticks(range(len(methods)), [method.name for method in methods])
    axes.set_ylim(len(methods) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel("Rank correlation with the consensus")
