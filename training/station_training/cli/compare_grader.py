"""station-train compare grader."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from station_agent.cli.app import note
from station_agent.cli.file_options import reads_files
from station_agent.cli.grade import IndicatorKeys, SampleFile, StandardName, WaterBody, listed, load_samples
from station_agent.files.table import ReadOptions
from station_training.cli.outputs import ReportPath
from station_training.grading.settings import Recipe
from station_training.listing import Listing

if TYPE_CHECKING:
    from station_training.grading.comparison import Comparison

_MOST_PRINTED = 50


@reads_files
def grader(
    file: SampleFile,
    *,
    standard: StandardName,
    water_body: WaterBody = None,
    indicators: IndicatorKeys = None,
    method: Annotated[
        list[str] | None,
        Option(
            "--method",
            "--methods",
            metavar="A,B,C",
            help="Only these of kha-bp, bso-bp, ga-bp, pso-bp, bp, hypersphere, fuzzy and nemerow.",
        ),
    ] = None,
    recipe: Annotated[Recipe, Option(help="paper trains each model as its paper does.")] = "default",
    every_sample: Annotated[bool, Option("--every-sample", help="Use all rows, not each site's latest.")] = False,
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed repeats a run.")] = 0,
    json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False,
    report: ReportPath = None,
    options: ReadOptions,
) -> None:
    """Compare the grading methods on your samples.

    Trains each model on the standard's limits, then reports every method's classes and scores, its agreement with the
    rule, its discrimination and its rank-sum stability.

    \b
    Example:
      station-train compare grader wells.xlsx --standard gbt14848 --report methods.html
    """
    import msgspec

    from station_training.grading.comparison import chosen_methods, compare_graders
    from station_training.reports.grader_comparison import write_comparison

    names = chosen_methods(listed(",".join(method or ())))
    samples, _, notes = load_samples(file, options, standard, water_body, indicators)
    comparison = compare_graders(
        samples, standard, names, recipe=recipe, seed=seed, every_sample=every_sample, progress=note
    )
    if json:
        print(msgspec.json.encode(comparison).decode())
    else:
        _print_tables(comparison)
    if report:
        write_comparison(report, comparison, samples, notes)
        note(f"Wrote {report}")


def _print_tables(comparison: "Comparison") -> None:
    from station_training.reports.grader_comparison import summary

    methods = comparison.methods
    if len(comparison.sites) > _MOST_PRINTED:
        note(f"Each of the {len(comparison.sites)} samples' classes and scores are in --report and --json.")
    else:
        rows = [
            [site, *(f"{(each.classes or each.grades or [])[at]} ({each.scores[at]:.3f})" for each in methods)]
            for at, site in enumerate(comparison.sites)
        ]
        Listing("Each method's class (and score)", ["Site", *(method.name for method in methods)], rows).show()
    summary(comparison).show()
