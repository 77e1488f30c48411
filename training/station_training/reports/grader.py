"""The report of `station-train grader`."""

from pathlib import Path

import numpy as np
from markupsafe import Markup

from station_agent.grading.model import Grader
from station_agent.grading.rule import class_spans
from station_training.grading import summary
from station_training.grading.sampling import by_the_rule, table_column
from station_training.grading.settings import HYPERSPHERE
from station_training.grading.train import MODEL, Check, TrainedGrader
from station_training.listing import Listing, percent
from station_training.reports.convergence import convergence_chart
from station_training.reports.page import PALETTE, chart, svg, write_report


def write_grader_report(path: Path, trained: TrainedGrader) -> None:
    grader = trained.grader
    write_report(
        path,
        "grader.html",
        title=f"Grader: {grader.bundle.manifest.name}",
        subtitle=summary.headline(trained),
        trained=trained,
        headline_facts=_facts(trained),
        warnings=summary.warnings(trained),
        checks=[(summary.scores(check), _confusion(grader, check)) for check in reversed(trained.checks)],
        one_bad_indicator=_one_bad_indicator(grader),
        intervals=summary.intervals(trained),
        weights=_weights(trained),
        convergence=_convergence(trained),
    )


def _facts(trained: TrainedGrader) -> list[tuple[str, object]]:
    facts: list[tuple[str, object]] = [("Method", trained.settings.method), ("Indicators", len(trained.grader.keys))]
    for check in trained.checks[-1:]:
        model = check.answers[MODEL]
        facts += [
            (f"Agreement with {check.truth}", percent(model.agreement)),
            ("Bad water called acceptable", percent(model.bad_called_acceptable)),
        ]
        if trained.grader.details.spheres:
            facts.append(("Unfamiliar", percent(check.unfamiliar)))
    return facts


def _confusion(grader: Grader, check: Check) -> Markup:
    standard, counts = grader.details.standard, np.array(check.answers[MODEL].confusion)
    shares, last = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), standard.worst_class - 0.5
    with chart(height_in=3.0) as figure:
        axes = figure.subplots()
        axes.pcolormesh(range(len(counts)), range(len(counts)), shares, cmap="Blues", vmin=0, vmax=1.25)
        for (row, column), count in np.ndenumerate(counts):
            if count:
                ink = "white" if shares[row, column] > 0.7 else "black"
                axes.text(column, row, str(count), ha="center", va="center", color=ink)
        edge = standard.acceptable - 0.5
        axes.fill(
            [-0.5, edge, edge, -0.5],
            [edge, edge, last, last],
            fill=False,
            color=PALETTE[1],
            lw=2,
            clip_on=False,
            zorder=3,
        )
        axes.set_xticks(range(len(counts)), standard.labels)
        axes.set_yticks(range(len(counts)), standard.labels)
        axes.set(xlabel="Class by the model", ylabel="True class", xlim=(-0.5, last), ylim=(last, -0.5))
        axes.grid(visible=False)
        return svg(figure)


def _one_bad_indicator(grader: Grader) -> Listing:
    """The case that the papers' samples never hold: clean water but for one indicator, past its last limit."""
    standard, indicators = grader.details.standard, grader.indicators
    values = np.tile((table_column(indicators, 0) + table_column(indicators, 1)) / 2, (len(indicators), 1))
    np.fill_diagonal(values, [class_spans(each, each.limit_count + 1)[0][1] for each in indicators])
    grades = grader.grade_rows(values)
    columns = zip(
        indicators, values.diagonal(), by_the_rule(indicators, values).classes, grades.model_class, strict=True
    )
    return Listing(
        "Class I water but for one indicator",
        ("Indicator", "Value", "Class by the rule", "Class by the model"),
        [
            (f"{each.key} {each.name_zh}", f"{value:g} {each.unit}", standard.label(rule), standard.label(model))
            for each, value, rule, model in columns
        ],
    )


def _weights(trained: TrainedGrader) -> tuple[Markup, str]:
    ranked = sorted(trained.grader.indicators, key=lambda each: trained.weights[each.key])
    shares = [trained.weights[each.key] for each in ranked]
    with chart(height_in=0.3 + 0.24 * len(ranked)) as figure:
        axes = figure.subplots()
        bars = axes.barh(range(len(ranked)), shares, color=PALETTE[0])
        axes.bar_label(bars, [percent(share) for share in shares], padding=3)
        axes.set_yticks(range(len(ranked)), [f"{each.key} {each.name_zh}" for each in ranked])
        axes.set(xticks=[], xlim=(0, 1.12 * max(shares)), ylim=(-0.6, len(ranked) - 0.4))
        axes.spines.bottom.set_visible(False)
        axes.grid(visible=False)
        return svg(figure), summary.weights(trained).caption


def training_curves(method: str, search: list[float], training: list[float]) -> dict[str, list[float]]:
    """The spheres' search has another measure of error than the networks', so it has another title."""
    chosen = "C and σ" if method == HYPERSPHERE else "starting weights"
    return {f"Swarm: {chosen}": search, "Gradient training": training}


def _convergence(trained: TrainedGrader) -> Markup | None:
    curves = training_curves(trained.settings.method, trained.search_history, trained.training_history)
    return convergence_chart({trained.settings.method: curves})
