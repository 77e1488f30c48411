"""station-train survey."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files
from station_agent.terminal.grading_options import (
    IndicatorKeys,
    ModelPath,
    SampleFile,
    StandardName,
    WaterBody,
    load_samples,
)
from station_training.cli.outputs import ReportPath, check_outputs
from station_training.cli.running import record_samples, start_record

if TYPE_CHECKING:
    from station_training.grading.survey import Survey


@reads_files
def survey(
    context: Context,
    file: SampleFile,
    *,
    standard: StandardName,
    water_body: WaterBody = None,
    indicators: IndicatorKeys = None,
    sites: Annotated[
        Path | None,
        Option(metavar="FILE", help="Each site's longitude and latitude. Default: the sheet's own, if it has them."),
    ] = None,
    model: ModelPath = None,
    report: ReportPath = None,
    options: ReadOptions,
) -> None:
    """Rank and map many sites by their latest samples.

    Prints CSV, worst site first: by class, then by score (the model's, if it reads every indicator), with each
    indicator that is past its limit and the change since the sample before.

    \b
    Example:
      station-train survey wells.xlsx --standard gbt14848 --sites coordinates.csv --report wells.html
    """
    from station_agent.files.spreadsheet import write_csv
    from station_training.grading.survey import identifying_heading, survey_sites, survey_warnings
    from station_training.grading.survey_places import places_in_sheet, read_places

    check_outputs(file, standard, sites, model, report=report)
    record = start_record(context)
    samples, grader, record.remarks = load_samples(file, options, standard, water_body, indicators, model)
    table = samples.table
    if table.site_heading is None:
        table.site_heading = identifying_heading(table)
        if table.site_heading is None:
            choices = f" Its text columns are: {', '.join(table.labels)}." if table.labels else ""
            raise InputError(f"{file}: no column names the sites. Say which does with --site COLUMN.{choices}")
        record.remark(f"Each row is taken for a site, named by '{table.site_heading}'. --site COLUMN groups them.")
    record.remark(*(remark for remark in table.notes if "--timezone" not in remark))  # a zone cannot change the order
    result = survey_sites(samples, grader)
    if table.time_heading is None and any(site.before for site in result.sites):
        record.remark("The file has no time column, so a site's last row is taken for its latest sample.")
    record.warn(*survey_warnings(result, grader[0] if grader else None))
    if report:
        from station_training.reports.survey import write_survey

        places = read_places(sites, [site.name for site in result.sites]) if sites else places_in_sheet(table)
        record.warn(*places.warnings())
        record_samples(record, table, (site.row for site in result.sites), "samples, each site's latest")
        write_survey(report, result, places, model.stem if model else None, record)
        note(f"Wrote {report}")
    write_csv(sys.stdout, _rows(result, with_model=model is not None))


def _rows(result: "Survey", *, with_model: bool) -> Iterator[list[object]]:
    for at, site in enumerate(result.sites):
        row: dict[str, object] = {
            "rank": site.rank,
            "site": site.name,
            "time": site.time,
            "class": site.water_class,
            "label": result.samples.standard.label(site.water_class),
            "class_at_worst": site.class_at_worst,
            "decided_by": ";".join(site.decided_by),
            "missing": ";".join(site.missing),
            "score": site.score,
            "previous_time": site.before and site.before.time,
            "previous_class": site.before and site.before.water_class,
            "change": site.change,
            "score_change": site.before and site.before.score_change,
        }
        if result.samples.unofficial:
            row["assessment"] = "unofficial"
        if with_model:
            row |= {"model_class": site.model_class, "model_score": site.model_score, "tendency": site.tendency}
            row["unfamiliar"] = site.model_class and str(site.unfamiliar).lower()
        row["past_limit"] = ";".join(map(str, site.past_limit))
        if not at:
            yield list(row)
        yield list(row.values())
