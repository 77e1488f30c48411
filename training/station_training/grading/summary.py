"""What there is to say about a trained grader, for the terminal and for its report."""

from station_agent.grading.model import NEAR_AN_END
from station_training.grading.train import MODEL, Check, TrainedGrader
from station_training.listing import MISSING, Listing, percent

# A grader made from the limits should be well inside these; they are where the warning starts.
_LEAST_AGREEMENT, _MOST_BAD_ACCEPTED = 0.97, 0.015


def print_summary(trained: TrainedGrader) -> None:
    print(headline(trained), trained.structure, sep="\n")
    for listing in (intervals(trained), weights(trained), *map(scores, trained.checks)):
        listing.show()
    for warning in warnings(trained):
        print(f"\n{warning}")


def headline(trained: TrainedGrader) -> str:
    grader, settings = trained.grader, trained.settings
    return (
        f"{settings.method}{', as published,' * (settings.recipe == 'paper')} for {grader.details.standard.full_title} "
        f"on {', '.join(grader.keys)}{' (unofficial)' * (not grader.official)}"
    )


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


def warnings(trained: TrainedGrader) -> list[str]:
    found = []
    if left_out := [each.key for each in trained.grader.indicators if not each.official]:
        found.append(f"Its results are unofficial: the official assessment leaves out {', '.join(left_out)}.")
    if not trained.checks:
        return [*found, "There were too few new samples to hold any out, so the update has not been validated."]
    rivals = dict(trained.checks[-1].answers)
    model = rivals.pop(MODEL)
    if not rivals and (model.agreement < _LEAST_AGREEMENT or (model.bad_called_acceptable or 0) > _MOST_BAD_ACCEPTED):
        found.append(
            f"On mixed-class samples it agrees with the rule on only {percent(model.agreement)}, and calls "
            f"{percent(model.bad_called_acceptable)} of bad water acceptable. Do not rely on its model_class."
        )
        if trained.settings.recipe == "paper":
            found[-1] += (
                " It saw only samples whose indicators all share one class, and real water is seldom like that."
            )
    for who, rival in rivals.items():
        if rival.agreement > model.agreement:
            found.append(
                f"The {who} does better on the held-out samples: "
                f"{percent(rival.agreement)} against the model's {percent(model.agreement)}."
            )
    return found
