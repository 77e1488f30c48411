"""The page of `station-train compare grader`, and its summary as a table."""

from pathlib import Path

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from station_agent.grading.samples import Samples
from station_training.grading.comparison import COMPARED, RULE, Comparison, Method
from station_training.grading.comparison_measures import RESAMPLE_SHARE, RESAMPLES
from station_training.listing import MISSING, Listing, percent
from station_training.reports.convergence import convergence_chart
from station_training.reports.grader import training_curves
from station_training.reports.page import PALETTE, chart, svg, write_report
from station_training.reports.survey import class_styles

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
_LISTED_OPENLY = 40
_MOST_CURVE_POINTS = 400


def summary(comparison: Comparison) -> Listing:
    rows = []
    for method in comparison.methods:
        found = method.agreement
        measures = (method.discrimination, method.stability, method.mean_resampled_stability)
        rows.append(
            (
                method.name,
                percent(found.agreement if found else None),
                percent(found.bad_called_acceptable if found else None),
                *(MISSING if np.isnan(measure) else f"{measure:.4f}" for measure in measures),
                method.resamples_led,
            )
        )
    return Listing("How the methods compare", _HEADINGS, rows)


def write_comparison(path: Path, comparison: Comparison, samples: Samples, notes: list[str]) -> None:
    standard, methods = samples.standard, comparison.methods
    rule_classes = methods[0].classes or []
    worst_first = np.argsort(-np.array(comparison.consensus_ranks), kind="stable").tolist()
    curves = {each.name: training_curves(each.name, each.search_history, each.training_history) for each in methods}
    write_report(
        path,
        "grader_comparison.html",
        title="Grading methods compared",
        subtitle=f"{Path(samples.table.path).name} · {standard.full_title} · {', '.join(comparison.indicators)}",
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
        listed_openly=len(worst_first) <= _LISTED_OPENLY,
        notes=notes,
    )


def _score_chart(methods: list[Method]) -> Markup:
    """A panel for each method: the line whose length is its discrimination."""
    columns = min(len(methods), 5)
    rows = -(-len(methods) // columns)
    with chart(height_in=0.45 + 1.55 * rows) as figure:
        panels = figure.subplots(rows, columns, squeeze=False).ravel()
        for panel, method in zip(panels, methods, strict=False):
            scores = np.sort(method.scores)
            shown = np.unique(np.linspace(0, len(scores) - 1, _MOST_CURVE_POINTS).round().astype(int))
            panel.plot([1, len(scores)], scores[[0, -1]], color="#b8c2cc", linestyle=":", linewidth=1)
            panel.plot(shown + 1, scores[shown], ".-" if len(scores) <= 30 else "-", color=_COLOURS[method.name])
            panel.set_title(method.name)
            panel.xaxis.set_major_locator(MaxNLocator(3, integer=True))
            panel.yaxis.set_major_locator(MaxNLocator(4))
        for panel in panels[len(methods) :]:
            panel.remove()
        figure.supxlabel("Samples, best first", fontsize="medium")
        figure.supylabel("Score", fontsize="medium")
        return svg(figure)


def _stability_chart(methods: list[Method]) -> Markup:
    with chart(height_in=0.8 + 0.3 * len(methods)) as figure:
        axes = figure.subplots()
        for at, method in enumerate(methods):
            offsets = np.linspace(-0.22, 0.22, RESAMPLES)
            axes.plot(
                method.resampled_stability, at + offsets, "o", color=_COLOURS[method.name], markersize=3.5, alpha=0.6
            )
            axes.plot(method.stability, at, "|", color="#1d2933", markersize=16, markeredgewidth=1.6)
        axes.set_yticks(range(len(methods)), [method.name for method in methods])
        axes.set_ylim(len(methods) - 0.5, -0.5)
        axes.set_xlabel("Spearman correlation with the consensus ranking")
        return svg(figure)
