"""station-agent grade"""

import gc
import sys
from enum import StrEnum
from typing import Annotated

from typer import Option

from station_agent.files.table import ReadOptions
from station_agent.terminal.file_options import reads_files
from station_agent.terminal.grading_options import (
    IndicatorKeys,
    ModelPath,
    SampleFile,
    StandardName,
    WaterBody,
    load_samples,
)


class Index(StrEnum):
    FUZZY = "fuzzy"
    NEMEROW = "nemerow"


@reads_files
def grade(
    file: SampleFile,
    *,
    standard: StandardName,
    water_body: WaterBody = None,
    indicators: IndicatorKeys = None,
    model: ModelPath = None,
    index: Annotated[
        list[Index] | None,
        Option(case_sensitive=False, help="Add fuzzy comprehensive evaluation or the Nemerow F value. Repeatable."),
    ] = None,
    options: ReadOptions,
) -> None:
    """Grade each sample in a file by a water quality standard.

    Prints CSV: the file's identifying columns, then class (1 is best), label, class_at_worst (with non-detects at
    their limits), decided_by, missing and score (higher is worse).

    \b
    Example:
      station-agent grade river.xlsx --standard gb3838 --water-body river > grades.csv
    """
    from station_agent.grading.from_files.sheet import write_grades

    gc.disable()  # it would walk a large file's columns again and again, and there are no cycles to find
    samples, grader, _ = load_samples(file, options, standard, water_body, indicators, model)
    write_grades(sys.stdout, samples, index or (), grader)
