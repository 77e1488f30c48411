"""The report of `station-train grader`."""

from pathlib import Path

import numpy as np
from markupsafe import Markup

from station_agent.grading.model import Grader
from station_agent.grading.model_features import positions
from station_agent.grading.rule import class_spans
from station_training.grading import summary
from station_training.grading.sampling import by_the_rule, table_column
from station_training.grading.settings import HYPERSPHERE
from station_training.grading.train import MODEL, Check, TrainedGrader
from station_training.listing import Listing, percent
from station_training.reports.charts import PALETTE, Canvas, chart
from station_training.reports.convergence import convergence_chart
from station_training.reports.page import write_report
from station_training.reports.survey import class_styles
from station_training.run_record import RunRecord

_MOST_NAMED = 6  # indicators in one cell


def write_grader_report(path: Path, trained: TrainedGrader, record: RunRecord) -> None:
    grader = trained.grader
    tests = [] if trained.copies_the_rule else trained.checks
    write_report(
        path,
        "grader.html",
        record,
        title=f"Grader: {grader.bundle.manifest.name}",
        subtitle=summary.headline(trained),
        trained=trained,
        headline_facts=_facts(trained, tests),
        purpose=summary.purpose(trained),
        checks=[(summary.scores(check), _confusion(grader, check)) for check in reversed(tests)],
        fit_checks=[summary.fit_check(check) for check in trained.checks if trained.copies_the_rule],
        within_a_class=_within_a_class(grader) if trained.copies_the_rule else None,
        one_bad_indicator=None if trained.copies_the_rule else _one_bad_indicator(grader),
        familiar=summary.familiar(trained),
        intervals=summary.intervals(trained),
        weights=(_weights(trained), summary.weights(trained).caption),
        convergence=_convergence(trained),
    )


def _facts(trained: TrainedGrader, tests: list[Check]) -> list[tuple[str, object]]:
    facts: list[tuple[str, object]] = [("Method", trained.settings.method), ("Indicators", len(trained.grader.keys))]
    for check in tests[-1:]:
        model = check.answers[MODEL]
        facts += [
            (f"Agreement with {check.truth}", percent(model.agreement)),
            ("Bad water called acceptable", percent(model.bad_called_acceptable)),
        ]
        if trained.grader.details.spheres:
            facts.append(("Unfamiliar", percent(check.unfamiliar)))
    return facts


@chart
def _confusion(canvas: Canvas, grader: Grader, check: Check) -> None:
    standard, counts = grader.details.standard, np.array(check.answers[MODEL].confusion)
    shares, last = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), standard.worst_class - 0.5
    axes = canvas.axes(3.0)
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
    labels = [style.short for style in class_styles(standard)]
    axes.set_xticks(range(len(counts)), labels)
    axes.set_yticks(range(len(counts)), labels)
    axes.set(xlabel="Class by the model", ylabel="True class", xlim=(-0.5, last), ylim=(last, -0.5))
    axes.grid(visible=False)


def _within_a_class(grader: Grader) -> Listing | None:
    """Score waters that the rule cannot tell apart: one, two or all indicators in the middle of one class.

    None if fewer than two indicators can be in the last acceptable class.
    """
    standard, indicators = grader.details.standard, grader.indicators
    spans = {at: span[0] for at, each in enumerate(indicators) if (span := class_spans(each, standard.acceptable))}
    if len(spans) < 2:
        return None
    rows = []
    for count in sorted({1, 2, len(spans)}):
        values, raised = table_column(indicators, 0).astype(float), list(spans)[:count]
        values[raised] = [sum(spans[at]) / 2 for at in raised]
        names = ", ".join(grader.keys[at] for at in raised) if count <= _MOST_NAMED else f"{count} indicators"
        by_rule, by_model = positions(indicators, values[None]).max(), grader.grade_rows(values[None]).model_score[0]
        rows.append((names, f"{by_rule:.3f}", f"{by_model:.3f}"))
    return Listing(
        f"Ideal water, but for some indicators in the middle of class {standard.label(standard.acceptable)}",
        ("Those indicators", "The rule's score", "The model's score"),
        rows,
    )


def _one_bad_indicator(grader: Grader) -> Listing:
    """Grade clean water with one indicator past its last limit, which the papers' samples never hold."""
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


@chart
def _weights(canvas: Canvas, trained: TrainedGrader) -> None:
    ranked = sorted(trained.grader.indicators, key=lambda each: trained.weights[each.key])
    shares = [trained.weights[each.key] for each in ranked]
    axes = canvas.axes(0.3 + 0.24 * len(ranked))
    bars = axes.barh(range(len(ranked)), shares, color=PALETTE[0])
    axes.bar_label(bars, [percent(share) for share in shares], padding=3)
    axes.set_yticks(range(len(ranked)), [f"{each.key} {each.name_zh}" for each in ranked])
    axes.set(xticks=[], xlim=(0, 1.25 * max(shares)), ylim=(-0.6, len(ranked) - 0.4))
    axes.spines.bottom.set_visible(False)
    axes.grid(visible=False)


def training_curves(method: str, search: list[float], training: list[float]) -> dict[str, list[float]]:
    """The two curves of training by their titles. The spheres' search measures another error, so its title differs."""
    chosen = "C and σ" if method == HYPERSPHERE else "starting weights"
    return {f"Swarm: {chosen}": search, "Gradient training": training}


def _convergence(trained: TrainedGrader) -> Markup | None:
    curves = training_curves(trained.settings.method, trained.search_history, trained.training_history)
    return convergence_chart({trained.settings.method: curves})
