"""Training a grader, from a standard's limits or from the user's samples, and checking it on samples it never saw."""

from collections.abc import Callable

import msgspec
import numpy as np
from msgspec import Struct, structs

from station_agent.errors import InputError
from station_agent.grading.limit_tables import load_standard
from station_agent.grading.model import Grader, indicator_weights, load_grader
from station_agent.grading.model_details import MOST_INDICATORS, PROGRAM, GraderDetails
from station_agent.grading.model_features import positions
from station_agent.grading.standards import Indicator
from station_agent.models.bundle import Bundle
from station_agent.models.manifest import Input, Manifest
from station_agent.models.program import Floats
from station_training.grading import bp, sampling
from station_training.grading.agreement import Agreement, agreement
from station_training.grading.familiar import familiar_values, widened
from station_training.grading.fitted import Fitted, inputs_of
from station_training.grading.holdout import hold_out
from station_training.grading.hypersphere import fit_hyperspheres, update_hyperspheres
from station_training.grading.labelled import LabelledSamples
from station_training.grading.sampling import Examples
from station_training.grading.settings import HYPERSPHERE, GraderSettings, Progress, Split

FEWEST_LABELLED = 20
MOST_LABELLED = 10_000  # a larger file is thinned at random; these models are too small to gain from more

MODEL, RULE, MAJORITY, BEFORE = "model", "rule on the same indicators", "majority class", "model before the update"

_PER_CLASS = 400  # generated samples


class Check(Struct, frozen=True):
    """Answers against the true classes of samples that training did not see."""

    samples: str  # which they are
    truth: str  # whose classes count as right
    answers: dict[str, Agreement]  # the model's first, then what it has to beat
    unfamiliar: float  # the share that a hypersphere grader finds unfamiliar


class TrainedGrader(Struct, frozen=True):
    settings: GraderSettings
    grader: Grader
    structure: str
    checks: list[Check]  # the one that matters most is last
    search_history: list[float]  # the swarm's best error after each iteration
    training_history: list[float]  # the error after each gradient step
    test_inputs: dict[str, Floats]  # for the bundle's self-test

    @property
    def bundle(self) -> Bundle:
        return self.grader.bundle

    @property
    def generated(self) -> bool:
        """Whether this run learnt from generated samples, for which there is no rival to the model."""
        return any(MAJORITY not in check.answers for check in self.checks)

    @property
    def copies_the_rule(self) -> bool:
        """Whether the model is given the rule's class and taught to repeat it. Its checks then test only the fit."""
        return self.settings.label is None and self.grader.details.features != "concentrations"

    @property
    def weights(self) -> dict[str, float]:
        return self.grader.details.weights


def _silent(message: str) -> None:
    pass


def train_grader(
    settings: GraderSettings,
    name: str,
    samples: LabelledSamples | None = None,
    progress: Progress = _silent,
    validate: Split | None = None,
) -> TrainedGrader:
    """Train on the user's `samples` if there are any, and otherwise on samples generated from the limits."""
    standard = load_standard(settings.standard, settings.water_body)
    keys = samples.keys if samples else settings.indicators
    chosen = {each.key: each for each in (standard.select(keys) if keys else standard.official())}
    if len(chosen) > MOST_INDICATORS:
        raise InputError(
            f"A grader reads at most {MOST_INDICATORS} indicators, and {standard.title} gives it {len(chosen):,}. "
            "Choose some with --indicators."
        )
    settings = structs.replace(settings, indicators=tuple(chosen), water_body=standard.water_body)
    details = GraderDetails(standard=structs.replace(standard, indicators=chosen), features="worst_first", intervals=())
    rng = np.random.default_rng(settings.seed)
    if samples:
        return _from_samples(settings, name, details, samples, validate, rng, progress)
    if settings.label:
        raise InputError(f"The grader '{name}' learns the column '{settings.label}'. Give its file with --samples.")
    if settings.recipe == "paper":
        return _as_published(settings, name, structs.replace(details, features="concentrations"), rng, progress)
    return _from_limits(settings, name, details, rng, progress)


def update_grader(
    old: Grader, name: str, samples: LabelledSamples, seed: int, progress: Progress, validate: Split | None = None
) -> TrainedGrader:
    """Teach a hypersphere grader more samples. The check holds some of them out, if there are enough."""
    # The bundle remembers the column of classes, which is the next update's default.
    settings = structs.replace(msgspec.convert(old.bundle.manifest.settings, GraderSettings), label=samples.label)
    rng = np.random.default_rng(seed)

    def fit(examples: Examples) -> Fitted:
        details = structs.replace(old.details, familiar=widened(old.details.familiar, old.indicators, examples.values))
        return update_hyperspheres(details, old.bundle.arrays, _thinned(examples, rng, progress), rng, progress)

    checks = []
    if len(samples.examples) >= FEWEST_LABELLED:
        checks.append(_validate(settings, fit, samples, validate, seed, progress, old))
    progress(f"Updating with all {len(samples.examples)} samples")
    return _finish(settings, name, fit(samples.examples), samples.examples, checks)


def _from_limits(
    settings: GraderSettings, name: str, details: GraderDetails, rng: np.random.Generator, say: Progress
) -> TrainedGrader:
    indicators = _indicators(details)
    examples, limits = sampling.mixed_samples(indicators, _PER_CLASS, rng), sampling.limit_samples(indicators, rng)
    say(f"Generated {len(examples) + len(limits)} mixed-class samples of {len(indicators)} indicators")
    if settings.method == HYPERSPHERE:
        fitted = fit_hyperspheres(details, examples + limits, rng, say)
    else:
        fitted = bp.fit_composite(details, examples, limits, settings.method, rng, say)
    return _finish(settings, name, fitted, examples, [_on_mixed_samples(settings, fitted, rng)])


def _as_published(
    settings: GraderSettings, name: str, details: GraderDetails, rng: np.random.Generator, say: Progress
) -> TrainedGrader:
    indicators = _indicators(details)
    classes = list(range(1, max(indicator.limit_count for indicator in indicators) + 2))
    per_class = 100 if settings.method in (*bp.SEAWATER_PAPER, HYPERSPHERE) else 400
    if settings.method in bp.SEAWATER_PAPER:
        classes.pop()  # that paper draws nothing past the last limit
    examples, unseen = (sampling.same_class_samples(indicators, classes, count, rng) for count in (per_class, 100))
    say(f"Generated {len(examples)} samples whose indicators all share one class, as the paper does")
    if settings.method == HYPERSPHERE:
        fitted = fit_hyperspheres(details, examples, rng, say)
    else:
        fitted = bp.fit_as_published(details, examples, settings.method, rng, say)
    grader = _grader(settings, name, fitted)
    own_test = _check(grader, unseen, "generated samples of the paper's kind", "the class they were drawn in")
    return _finish(settings, name, fitted, examples, [own_test, _on_mixed_samples(settings, fitted, rng)])


def _from_samples(
    settings: GraderSettings,
    name: str,
    details: GraderDetails,
    samples: LabelledSamples,
    validate: Split | None,
    rng: np.random.Generator,
    say: Progress,
) -> TrainedGrader:
    if settings.recipe == "paper":
        raise InputError("--recipe paper draws its own samples from the limits. Leave out --samples or --recipe.")
    classes = np.unique(samples.examples.classes)
    if len(samples.examples) < FEWEST_LABELLED or len(classes) < 2:
        raise InputError(
            f"{samples.table.path}: learning needs {FEWEST_LABELLED} labelled samples or more, in two classes or more; "
            f"this file has {len(samples.examples)} in {len(classes)}. Leave out --samples to use the limits alone."
        )

    def fit(examples: Examples) -> Fitted:
        familiar = familiar_values(_indicators(details), examples.values)
        examples = _thinned(examples, rng, say)
        places = positions(_indicators(details), examples.values)
        typical = tuple(float(np.nanmedian(each)) if np.isfinite(each).any() else 0.0 for each in places.T)
        own = structs.replace(details, features="each_position", typical_positions=typical)
        if settings.method == HYPERSPHERE:
            return fit_hyperspheres(structs.replace(own, familiar=familiar), examples, rng, say)
        return bp.fit_labels(own, examples, settings.method, rng, say)

    check = _validate(settings, fit, samples, validate, settings.seed, say)
    say(f"Training on all {len(samples.examples)} samples")
    return _finish(settings, name, fit(samples.examples), samples.examples, [check])


def _validate(
    settings: GraderSettings,
    fit: Callable[[Examples], Fitted],
    samples: LabelledSamples,
    by: Split | None,
    seed: int,
    say: Progress,
    before: Grader | None = None,
) -> Check:
    """Fit without some of the samples, and score the model on those, beside the simpler answers it has to beat."""
    split = hold_out(samples.table, samples.rows, by, seed)
    seen, unseen = (samples.examples.take(np.flatnonzero(rows)) for rows in (~split.held, split.held))
    say(f"Validating: holding out {split.description}")
    grader = _grader(settings, "validation", fit(seen))
    truth = f"the column '{samples.label}'" if samples.label else "the rule"
    check = _check(grader, unseen, f"held-out samples ({split.description})", truth)
    # Without labels the rule is the truth, and so no rival.
    rivals = {RULE: sampling.by_the_rule(grader.indicators, unseen.values).classes} if samples.label else {}
    rivals[MAJORITY] = np.full(len(unseen), np.bincount(seen.classes).argmax())
    if before:
        rivals[BEFORE] = before.grade_rows(unseen.values).model_class
    standard = grader.details.standard
    answers = {who: agreement(standard, unseen.classes, classes) for who, classes in rivals.items()}
    return structs.replace(check, answers=check.answers | answers)


def _on_mixed_samples(settings: GraderSettings, fitted: Fitted, rng: np.random.Generator) -> Check:
    grader = _grader(settings, "check", fitted)
    unseen = sampling.mixed_samples(grader.indicators, _PER_CLASS, rng)
    return _check(grader, unseen, "generated mixed-class samples", "the rule")


def _check(grader: Grader, unseen: Examples, samples: str, truth: str) -> Check:
    grades = grader.grade_rows(unseen.values)
    answers = {MODEL: agreement(grader.details.standard, unseen.classes, grades.model_class)}
    return Check(samples, truth, answers, float(grades.unfamiliar.mean()))


def _thinned(examples: Examples, rng: np.random.Generator, say: Progress) -> Examples:
    if len(examples) <= MOST_LABELLED:
        return examples
    say(f"Learning from {MOST_LABELLED} of the {len(examples)} samples, drawn at random")
    return examples.take(rng.choice(len(examples), MOST_LABELLED, replace=False))


def _indicators(details: GraderDetails) -> tuple[Indicator, ...]:
    return tuple(details.standard.indicators.values())


def _grader(settings: GraderSettings, name: str, fitted: Fitted, checks: list[Check] | None = None) -> Grader:
    manifest = Manifest(
        kind="grader",
        name=name,
        method=settings.method,
        inputs=tuple(Input(name=each.key, unit=each.unit or None) for each in _indicators(fitted.details)),
        settings=msgspec.to_builtins(settings),
        backtest={"checks": msgspec.to_builtins(checks or [])},
        details=msgspec.to_builtins(fitted.details),
    )
    return load_grader(Bundle(manifest, {PROGRAM: fitted.program}, fitted.arrays))


def _finish(
    settings: GraderSettings, name: str, fitted: Fitted, examples: Examples, checks: list[Check]
) -> TrainedGrader:
    values = examples.values[:: 1 + len(examples) // 1000]
    if not fitted.details.weights:
        weights = indicator_weights(
            _grader(settings, name, fitted), dict(zip(settings.indicators, values.T, strict=True))
        )
        fitted = structs.replace(fitted, details=structs.replace(fitted.details, weights=weights))
    return TrainedGrader(
        settings,
        _grader(settings, name, fitted, checks),
        fitted.structure,
        checks,
        fitted.search_history,
        fitted.training_history,
        {PROGRAM: inputs_of(fitted.details, values)},
    )
