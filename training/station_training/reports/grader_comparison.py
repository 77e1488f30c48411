"""The page of `station-train compare grader`, and its summary as a table."""

from pathlib import Path

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from station_agent.grading.samples import Samples
from station_training.grading.comparison import COMPARED, RULE, Comparison, Method
from station_training.grading.comparison_measures import RESAMPLE_SHARE, RESAMPLES
from station_training.grading.settings import HYPERSPHERE
from station_training.reports.page import PALETTE, chart, svg, write_report
from station_training.reports.survey import class_styles, describe

SUMMARY_HEADINGS = (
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
_NONE = "–"


def summary_rows(comparison: Comparison) -> list[list[str]]:
    def decimals(value: float) -> str:
        return f"{value:.4f}" if value == value else _NONE

    rows = []
    for method in comparison.methods:
        found, spread = method.agreement, method.stability_range
        rows.append(
            [
                method.name,
                f"{found.share:.1%}" if found else _NONE,
                f"{found.bad_passed_share:.1%}" if found and found.bad_passed_share is not None else _NONE,
                decimals(method.discrimination),
                decimals(method.stability),
                decimals(spread[1]) if spread else _NONE,
                _NONE if method.resamples_led is None else str(method.resamples_led),
            ]
        )
    return rows


def write_comparison(path: Path, comparison: Comparison, samples: Samples, notes: list[str]) -> None:
    standard, methods = samples.standard, comparison.methods
    rule_classes = methods[0].classes or []
    worst_first = np.argsort(-np.array(comparison.consensus_ranks), kind="stable").tolist()
    write_report(
        path,
        "grader_comparison.html",
        title="Grading methods compared",
        subtitle=f"{Path(samples.table.path).name} · {describe(standard)} · {', '.join(comparison.indicators)}",
        comparison=comparison,
        standard=standard,
        classes=class_styles(standard),
        summary=(SUMMARY_HEADINGS, summary_rows(comparison)),
        bad=sum(water_class > standard.acceptable for water_class in rule_classes),
        resamples=RESAMPLES,
        resample_share=RESAMPLE_SHARE,
        score_chart=_score_chart(methods),
        stability_chart=_stability_chart(methods),
        convergence_chart=_convergence_chart(methods),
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


def _convergence_chart(methods: list[Method]) -> Markup | None:
    """The spheres' search has another measure of error than the networks', so it gets a panel of its own."""
    stages = {
        "Swarm: starting weights": {m.name: m.search_history for m in methods if m.name != HYPERSPHERE},
        "Gradient training": {m.name: m.training_history for m in methods},
        "Swarm: C and σ": {m.name: m.search_history for m in methods if m.name == HYPERSPHERE},
    }
    stages = {title: curves for title, curves in stages.items() if any(curves.values())}
    if not stages:
        return None
    with chart(height_in=3.1) as figure:
        lines = {}
        for axes, (title, curves) in zip(
            figure.subplots(1, len(stages), squeeze=False)[0], stages.items(), strict=True
        ):
            for name, history in curves.items():
                if history:
                    (lines[name],) = axes.plot(np.arange(1, len(history) + 1), history, color=_COLOURS[name])
            errors = np.concatenate([history for history in curves.values() if history])
            if 0 < 10 * errors.min() < errors.max():
                axes.set_yscale("log")
            else:
                axes.set_ylim(-0.03 * (errors.max() or 1), 1.1 * (errors.max() or 1))
            axes.set(title=title, xlabel="Iteration")
            lengths = [len(history) for history in curves.values() if history]
            if max(lengths) > 10 * min(lengths):
                axes.set_xscale("log")
            else:
                axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        figure.supylabel("Error", fontsize="medium")
        names = [name for name in COMPARED if name in lines]
        figure.legend([lines[name] for name in names], names, loc="outside lower center", ncols=len(names))
        return svg(figure)
