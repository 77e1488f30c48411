"""station-agent wqi."""

import sys
from typing import Annotated

from typer import Option

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files
from station_agent.terminal.grading_options import IndicatorKeys, SampleFile, WaterBody, load_samples

_HEADER = ("site", "wqi", "category", "f1", "f2", "f3", "variables", "tests", "failed_tests", "failing", "enough_data")


@reads_files
def wqi(
    file: SampleFile,
    *,
    standard: Annotated[
        str | None,
        Option(metavar="S", help="Whose limits are the objectives. Default: the file's columns lower and upper."),
    ] = None,
    objective: Annotated[
        str | None, Option(metavar="CLASS", help="The class the water should meet. Default: III, or II at sea.")
    ] = None,
    water_body: WaterBody = None,
    indicators: IndicatorKeys = None,
    options: ReadOptions,
) -> None:
    """Rate each site over a file's whole period with the CCME Water Quality Index.

    Prints CSV, a row for each site. The index runs from 0 (poor) to 100 (excellent).

    \b
    Example:
      station-agent wqi 2025.csv --standard gb3838 --water-body river --objective III
    """
    from station_agent.files.spreadsheet import write_csv
    from station_agent.grading import ccme
    from station_agent.grading.from_files.objectives import by_own_objectives
    from station_agent.grading.from_files.sites import rows_by_site

    if standard:
        samples, _, _ = load_samples(file, options, standard, water_body, indicators)
        limits = samples.standard
        wanted = limits.class_of(objective or limits.acceptable)
        if wanted == limits.worst_class:
            raise InputError(f"Class '{limits.label(wanted)}' has no limits to meet. Give --objective a better class.")
        note(f"The objectives are the class {limits.label(wanted)} limits of {limits.title}.")
        results = list(ccme.by_standard(samples, rows_by_site(samples.table), wanted))
    elif objective or water_body or indicators:
        raise InputError("--objective, --water-body and --indicators choose among a standard's limits. Add --standard.")
    else:
        results = list(by_own_objectives(file, options))

    rows: list[list[object]] = [list(_HEADER)]
    for site, index in results:
        if index is None:
            rows.append([site, *[None] * (len(_HEADER) - 2), "false"])
            continue
        factors = (f"{factor:.2f}" for factor in (index.scope, index.frequency, index.amplitude))
        counts = (index.variables, index.tests, index.failed_tests)
        enough = str(index.enough_data).lower()
        rows.append([site, f"{index.wqi:.1f}", index.category, *factors, *counts, ";".join(index.failing), enough])
    if thin := sum(not (index and index.enough_data) for _, index in results):
        needed = f"{ccme.FEWEST_VARIABLES} variables sampled {ccme.FEWEST_SAMPLINGS} times"
        note(f"The index asks for at least {needed}. {thin} of {len(results)} sites have less: see enough_data.")
    write_csv(sys.stdout, rows)
