"""station-train compare grader."""

from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from station_agent.files.table import ReadOptions
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files
from station_agent.terminal.grading_options import (
    IndicatorKeys,
    SampleFile,
    StandardName,
    WaterBody,
    listed,
    load_samples,
)
from station_training.cli.outputs import ReportPath, check_outputs
from station_training.cli.running import record_samples, start_record
from station_training.grading.settings import Recipe
from station_training.listing import Listing

if TYPE_CHECKING:
    from station_training.grading.comparison import Comparison

_MOST_PRINTED = 50


@reads_files
def grader(
    context: Context,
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

    Trains each model on the standard's limits, then reports every method's classes and scores, its discrimination
    and its rank-sum stability, and how much bad water it passes. The default models are given the rule's answer, so
    their agreement with it is only a check of the fit.

    \b
    Example:
      station-train compare grader wells.xlsx --standard gbt14848 --report methods.html
    """
    import msgspec

    from station_training.grading.comparison import chosen_methods, compare_graders
    from station_training.grading.survey import identifying_heading
    from station_training.reports.grader_comparison import warnings, write_comparison

    check_outputs(file, standard, report=report)
    record = start_record(context)
    names = chosen_methods(listed(",".join(method or ())))
    samples, _, record.remarks = load_samples(file, options, standard, water_body, indicators)
    table = samples.table
    if table.site_heading is None:
        table.site_heading = identifying_heading(table)
        record.remark(
            f"Each row is taken for a site, named by '{table.site_heading}'. --site COLUMN groups them."
            if table.site_heading
            else "No column names the sites, so the samples are numbered. --site COLUMN names them."
        )
    comparison = compare_graders(
        samples,
        standard,
        names,
        recipe=recipe,
        seed=seed,
        every_sample=every_sample,
        progress=note,
        remark=record.remark,
    )
    if json:
        print(msgspec.json.encode(comparison).decode())
    else:
        _print_tables(comparison)
    record.warn(*warnings(comparison, samples.standard))
    if report:
        record_samples(record, table, comparison.rows, "samples" if every_sample else "samples, each site's latest")
        write_comparison(report, comparison, samples.standard, record)
        note(f"Wrote {report}")


def _print_tables(comparison: "Comparison") -> None:
    from station_training.reports.grader_comparison import fit_check, summary

    methods = comparison.methods
    if len(comparison.sites) > _MOST_PRINTED:
        note(f"Each of the {len(comparison.sites)} samples' classes and scores are in --report and --json.")
    else:
        repeated = len(set(comparison.sites)) < len(comparison.sites)
        rows = [
            [
                f"{site} {comparison.times[at]}" if repeated else site,
                *(f"{(each.classes or each.grades or [])[at]} ({each.scores[at]:.3f})" for each in methods),
            ]
            for at, site in enumerate(comparison.sites)
        ]
        Listing("Each method's class (and score)", ["Site", *(method.name for method in methods)], rows).show()
    summary(comparison).show()
    if sentence := fit_check(comparison):
        print(f"\n{sentence}")
