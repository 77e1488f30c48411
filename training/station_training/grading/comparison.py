"""Train every grading method on the standard's limits and set them side by side on a user's samples."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field, structs

from station_agent.errors import InputError, suggestion
from station_agent.grading import indices
from station_agent.grading.from_files.samples import Samples
from station_agent.grading.grades import grade_samples
from station_agent.grading.model import indicator_weights
from station_training.grading import comparison_measures as measures
from station_training.grading.agreement import Agreement, agreement
from station_training.grading.settings import METHODS, GraderSettings, Progress, Recipe
from station_training.grading.survey import last_visits, rows_of_each_site, time_of
from station_training.grading.train import train_grader

RULE = "rule"
COMPARED = (*METHODS, "fuzzy", "nemerow")
_FEWEST_SAMPLES = 4  # a draw of 80% must leave three, or every correlation is 1 or -1
_MOST_SAMPLES = 200_000


class Method(Struct, kw_only=True):
    """One method's results. Its classes and scores are in the order of `Comparison.sites`."""

    name: str
    scores: list[float]
    classes: list[int] | None  # None for the F value, whose grades are not the standard's classes
    grades: list[str] | None = None
    weights: dict[str, float] | None = None  # each indicator's share of the score on these samples
    trained_weights: dict[str, float] | None = None  # as the grader's own training report gives them
    search_history: list[float] = field(default_factory=list)
    training_history: list[float] = field(default_factory=list)
    agreement: Agreement | None = None  # with the rule
    copies_the_rule: bool = False  # it is given the rule's class, so its agreement only checks the fit
    discrimination: float = np.nan
    stability: float = np.nan
    resampled_stability: list[float] = field(default_factory=list)
    resamples_led: int | None = None  # in how many resamples no method is nearer the consensus

    @property
    def mean_resampled_stability(self) -> float:
        known = [value for value in self.resampled_stability if not np.isnan(value)]
        return sum(known) / len(known) if known else np.nan


class Comparison(Struct, kw_only=True):
    standard: str
    water_body: str | None
    indicators: tuple[str, ...]
    unofficial: bool
    recipe: Recipe
    seed: int
    sites: list[str]
    rows: list[int]  # of the table, from 0
    times: list[str]
    consensus_ranks: list[float]  # 1 is the best water
    methods: list[Method]  # the rule first


def chosen_methods(names: Sequence[str]) -> list[str]:
    """Check the methods that the user named. If none is named, all are compared."""
    chosen = [name.lower() for name in names]
    for name in chosen:
        if name not in COMPARED:
            raise InputError(f"'{name}' is not a grading method. {suggestion(name, COMPARED)}")
    return list(dict.fromkeys(chosen or COMPARED))


def compare_graders(
    samples: Samples,
    standard_name: str,
    names: Sequence[str],
    *,
    recipe: Recipe,
    seed: int,
    every_sample: bool,
    progress: Progress,
    remark: Progress,
) -> Comparison:
    """Train and run the methods in `names` on each site's latest sample, or on all.

    `standard_name` is as the user gave it, so that the trainer finds their own table again.
    """
    table, standard = samples.table, samples.standard
    site_of_row = _compared_rows(samples, every_sample)
    samples = samples.take(np.array(list(site_of_row)))
    measured = tuple(key for key, values in samples.by_key().items() if not np.isnan(values).all())
    grades = grade_samples(samples)
    methods = [Method(name=RULE, classes=grades.classes.tolist(), scores=grades.scores.tolist())]
    settings = GraderSettings(standard_name, measured, METHODS[0], standard.water_body, recipe, seed)
    for name in names:
        if name in METHODS:
            progress(f"Training {name}")
            methods.append(_trained(samples, structs.replace(settings, method=name)))
        elif (method := _fuzzy(samples) if name == "fuzzy" else _nemerow(samples)) is not None:
            methods.append(method)
        else:
            remark("The F value is left out: it scores no bacteria, and some samples have nothing else.")
    for method in methods[1:]:
        if method.classes:
            method.agreement = agreement(standard, grades.classes, np.array(method.classes))
    return Comparison(
        standard=standard.name,
        water_body=standard.water_body,
        indicators=measured,
        unofficial=bool(samples.unofficial),
        recipe=recipe,
        seed=seed,
        sites=list(site_of_row.values()),
        rows=list(site_of_row),
        times=[time_of(table, row) for row in site_of_row],
        consensus_ranks=_measure_scores(methods, seed),
        methods=methods,
    )


def _compared_rows(samples: Samples, every_sample: bool) -> dict[int, str]:
    table, grades = samples.table, grade_samples(samples)
    if every_sample or table.site_heading is None:
        sites = {row: site for site, rows in rows_of_each_site(table).items() for row in rows}
        chosen = {row: sites[row] for row in np.flatnonzero(grades.classes).tolist()}
    else:
        chosen = {visit.latest: visit.site for visit in last_visits(table, grades)[0]}
    if not _FEWEST_SAMPLES <= len(chosen) <= _MOST_SAMPLES:
        more = np.count_nonzero(grades.classes) > len(chosen)
        cure = " Pass --every-sample to use more than each site's latest." if more else ""
        raise InputError(
            f"{table.path} gives {len(chosen)} samples to compare; it takes {_FEWEST_SAMPLES} to {_MOST_SAMPLES}.{cure}"
        )
    return chosen


def _trained(samples: Samples, settings: GraderSettings) -> Method:
    trained = train_grader(settings, settings.method)
    answer = trained.grader.grade(samples.by_key())
    return Method(
        name=settings.method,
        classes=answer.model_class.tolist(),
        scores=answer.model_score.tolist(),
        weights=indicator_weights(trained.grader, samples.by_key()),
        trained_weights=trained.weights,
        copies_the_rule=trained.copies_the_rule,
        search_history=list(trained.search_history),
        training_history=list(trained.training_history),
    )


def _fuzzy(samples: Samples) -> Method:
    result = indices.fuzzy(samples)
    weights = dict(zip(samples.keys, result.weights.mean(axis=0).tolist(), strict=True))
    return Method(name="fuzzy", classes=result.classes.tolist(), scores=result.scores.tolist(), weights=weights)


def _nemerow(samples: Samples) -> Method | None:
    result = indices.nemerow(samples)
    if not result.grades.all():
        return None
    grades = [indices.NEMEROW_GRADES[grade - 1] for grade in result.grades]
    return Method(name="nemerow", classes=None, grades=grades, scores=result.values.tolist())


def _measure_scores(methods: list[Method], seed: int) -> list[float]:
    """Fill in each method's discrimination and stability, and return the consensus ranks."""
    scores = np.array([method.scores for method in methods]).round(9)  # so that equal water ties
    # The rule is the reference. It has no vote, so three named methods give the paper's own comparison.
    voters = np.array([method.name != RULE or len(methods) == 1 for method in methods])
    overall, resampled = measures.stability(scores, voters), measures.resampled_stability(scores, voters, seed)
    leading = np.fmax.reduce(resampled[voters], axis=0)
    for at, method in enumerate(methods):
        method.discrimination = measures.discrimination(scores[at])
        method.stability, method.resampled_stability = float(overall[at]), resampled[at].tolist()
        method.resamples_led = int(np.count_nonzero(resampled[at] >= leading - 1e-12)) if voters[at] else None
    ranks: list[float] = measures.consensus_ranks(scores[voters]).tolist()
    return ranks
