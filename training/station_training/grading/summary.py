"""What there is to say about a trained grader, for the terminal and for its report."""

from station_agent.grading.model import NEAR_AN_END
from station_training.grading.agreement import Agreement
from station_training.grading.train import MAJORITY, MODEL, Check, TrainedGrader
from station_training.listing import MISSING, Listing, number, percent

# A fit to the rule's own answer should be all but exact. Outside these shares, training went wrong.
_LEAST_AGREEMENT, _MOST_BAD_ACCEPTED = 0.97, 0.015
_MOST_BAD_LABELS_PASSED = 0.05  # the share of the user's bad water that may be called acceptable without a warning
_FEWEST_BAD = 20  # held-out samples of bad water; with fewer, not even one in twenty can be measured
_MOST_UNFAMILIAR = 0.1  # the share of held-out samples; above it, an alert on unfamiliar water is a nuisance


def print_summary(trained: TrainedGrader) -> None:
    print(headline(trained), trained.structure, "", purpose(trained), sep="\n")
    for listing in (intervals(trained), weights(trained), familiar(trained)):
        if listing.rows:
            listing.show()
    for check in trained.checks:
        if trained.copies_the_rule:
            print(f"\n{fit_check(check)}")
        else:
            scores(check).show()


def purpose(trained: TrainedGrader) -> str:
    """What this grader is for."""
    if label := trained.settings.label:
        return (
            f"This grader estimates your own classes, the column '{label}', from {', '.join(trained.grader.keys)}. "
            "Its model_class stands beside the standard's class, and never replaces it."
        )
    if trained.copies_the_rule:
        return (
            "This grader ranks samples within a class: its model_score rises with every indicator, not just the worst. "
            "It knows nothing about the class that the standard's rule does not. To teach it your own classes, give "
            "--samples and --label."
        )
    return "This grader repeats its paper's experiment, for comparison. It is not for use on a station."


def fit_check(check: Check) -> str:
    """The result of a check on a grader that copies the rule, and why it is no measure of accuracy."""
    model = check.answers[MODEL]
    return (
        f"Check of the fit: it gives back the rule's class for {model.agreeing:,} of {model.samples:,} "
        f"{check.samples}. The rule's answer is one of its inputs, so this shows only that training worked. "
        "It is not an accuracy."
    )


def headline(trained: TrainedGrader) -> str:
    grader, settings = trained.grader, trained.settings
    method = f"{settings.method}, as published," if settings.recipe == "paper" else settings.method
    unofficial = "" if grader.official else " (unofficial)"
    return f"{method} for {grader.details.standard.full_title} on {', '.join(grader.keys)}{unofficial}"


def intervals(trained: TrainedGrader) -> Listing:
    standard, rows = trained.grader.details.standard, []
    for each in trained.grader.details.intervals:
        near = NEAR_AN_END * (each.high - each.low)
        better = f"{each.low + near:.3f}" if each.water_class > 1 else MISSING
        worse = f"{each.high - near:.3f}" if each.water_class < standard.worst_class else MISSING
        rows.append((standard.label(each.water_class), f"{each.low:.3f}", f"{each.high:.3f}", better, worse))
    return Listing(
        "Class intervals of the score", ("Class", "From", "To", "Tending better below", "Tending worse above"), rows
    )


def weights(trained: TrainedGrader) -> Listing:
    if trained.settings.recipe == "paper" and not trained.grader.details.spheres:
        source = "from the connection weights"
    elif trained.generated:
        source = "as shares of the score on generated samples (station-train compare grader gives those at your sites)"
    else:
        source = "as shares of the score on your samples"
    ranked = sorted(trained.weights.items(), key=lambda item: -item[1])
    return Listing(
        f"Indicator weights, {source}", ("Indicator", "Weight"), [(key, percent(share)) for key, share in ranked]
    )


def scores(check: Check) -> Listing:
    model = check.answers[MODEL]
    return Listing(
        f"Against {check.truth} on {model.samples} {check.samples}, {model.bad_samples} of them bad water",
        ("Answer", "Agreement", "Within one class", "Bad water called acceptable"),
        [
            (who, percent(each.agreement), percent(each.within_one), percent(each.bad_called_acceptable))
            for who, each in check.answers.items()
        ],
    )


def familiar(trained: TrainedGrader) -> Listing:
    """No rows, unless it is a hypersphere grader that learnt from the user's samples."""
    details = trained.grader.details
    rows = [
        (
            key,
            details.standard.indicators[key].unit or MISSING,
            ", ".join(f"{number(low)} to {number(high)}" for low, high in values.spans),
        )
        for key, values in details.familiar.items()
    ]
    return Listing("A sample is unfamiliar when any input is outside these", ("Input", "Unit", "Familiar values"), rows)


def warnings(trained: TrainedGrader) -> list[str]:
    found, details = [], trained.grader.details
    if left_out := [each.key for each in trained.grader.indicators if not each.official]:
        found.append(f"Its results are unofficial: the official assessment leaves out {', '.join(left_out)}.")
    if details.spheres and details.features == "each_position" and not details.familiar:
        found.append(
            "The bundle that was updated does not record the values that it has seen, so one input far outside them "
            "can pass as familiar. Train it anew on all the samples, without --update."
        )
    if not trained.checks:
        return [*found, "There were too few new samples to hold any out, so the update has not been validated."]
    check = trained.checks[-1]
    if not trained.settings.label:
        return found + _against_the_rule(trained, check.answers[MODEL])
    standard = details.standard
    return found + _on_bad_water(check.answers[MODEL], standard.label(standard.acceptable)) + _against_rivals(check)


def _against_the_rule(trained: TrainedGrader, model: Agreement) -> list[str]:
    if model.agreement >= _LEAST_AGREEMENT and (model.bad_called_acceptable or 0) <= _MOST_BAD_ACCEPTED:
        return []
    passed = f", and calls {percent(model.bad_called_acceptable)} of bad water acceptable" if model.bad_passed else ""
    result = f"it gives the rule's class for {percent(model.agreement)} of the samples{passed}."
    if trained.copies_the_rule:
        return [f"The fit is poor: {result} Do not rely on its model_class. Try another --seed or --method."]
    return [
        f"Where indicators are in different classes, {result} Do not rely on its model_class. It saw only samples "
        "whose indicators all share one class, and real water is seldom like that."
    ]


def _on_bad_water(model: Agreement, last_acceptable: str) -> list[str]:
    found = []
    if (model.bad_called_acceptable or 0) > _MOST_BAD_LABELS_PASSED:
        found.append(
            f"It calls {percent(model.bad_called_acceptable)} of bad water acceptable: {model.bad_passed:,} of the "
            f"{model.bad_samples:,} held-out samples that you labelled worse than {last_acceptable}. Do not rely on "
            "it to say that water is fit. Add the indicators that make this water bad to --indicators, if you can."
        )
    if model.bad_samples < _FEWEST_BAD:
        found.append(
            f"The held-out samples include {model.bad_samples or 'none'} labelled worse than {last_acceptable}, too "
            "few to show how often it calls bad water acceptable. Add samples of bad water."
        )
    return found


def _against_rivals(check: Check) -> list[str]:
    found, model = [], check.answers[MODEL]
    for who, rival in check.answers.items():
        if rival.agreement > model.agreement:
            found.append(
                f"The {who} does better on the held-out samples: "
                f"{percent(rival.agreement)} against the model's {percent(model.agreement)}."
            )
        elif who != MAJORITY and rival.bad_passed < model.bad_passed:
            found.append(f"The {who} passes less bad water: {rival.bad_passed} against the model's {model.bad_passed}.")
    if check.unfamiliar > _MOST_UNFAMILIAR:
        found.append(
            f"It finds {percent(check.unfamiliar)} of the held-out samples unfamiliar, so an alert on that may fire "
            "often. Train on samples from every season."
        )
    return found
