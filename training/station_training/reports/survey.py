"""The page of `station-train survey`."""

from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgb
from msgspec import Struct

from station_agent.grading.grades import classes_at
from station_agent.grading.standards import Standard
from station_training.grading.survey import Survey, limit_of
from station_training.grading.survey_places import Places
from station_training.reports.charts import class_colours
from station_training.reports.page import write_report
from station_training.reports.survey_map import lay_out
from station_training.run_record import RunRecord


class ClassStyle(Struct):
    number: int
    label: str
    short: str  # fits in a chip
    colour: str
    ink: str  # legible on that colour


def class_styles(standard: Standard) -> list[ClassStyle]:
    styles = []
    for number, (label, colour) in enumerate(zip(standard.labels, class_colours(standard.worst_class), strict=True), 1):
        light = np.dot(to_rgb(colour), (0.3, 0.59, 0.11)) > 0.55
        styles.append(
            ClassStyle(number, label, label.replace("worse than ", ">"), colour, "#1d2933" if light else "#fff")
        )
    return styles


def write_survey(path: Path, survey: Survey, places: Places, model_name: str | None, record: RunRecord) -> None:
    samples, sites = survey.samples, survey.sites
    site_map = lay_out(sites, places)
    mapped = {marker.site.name for marker in site_map.markers} if site_map else set()
    write_report(
        path,
        "survey.html",
        record,
        title="Water quality survey",
        subtitle=f"Each site's latest sample, by {samples.standard.full_title}",
        standard=samples.standard,
        classes=class_styles(samples.standard),
        sites=sites,
        counts=Counter(site.water_class for site in sites),
        changes=Counter(site.change for site in sites if site.before),
        bad=sum(site.water_class > samples.standard.acceptable for site in sites),
        indicators=_indicator_rows(survey),
        map=site_map,
        unmapped=[site.name for site in sites if site.name not in mapped],
        mapped=mapped,
        unofficial=samples.unofficial,
        model=model_name,
        ranked_by_model=survey.ranked_by_model,
    )


def _indicator_rows(survey: Survey) -> list[dict[str, object]]:
    """For each indicator, how many sites it puts in each class. Those that spoil the most sites come first."""
    samples, standard = survey.samples, survey.samples.standard
    classes = classes_at(samples.positions[[site.row for site in survey.sites]])
    deciding = Counter(key for site in survey.sites if site.water_class > 1 for key in site.decided_by)
    failing = (classes > standard.acceptable).sum(axis=0).tolist()
    order = sorted(range(len(failing)), key=lambda at: (-failing[at], -deciding[samples.keys[at]]))
    return [
        {
            "indicator": samples.indicators[at],
            "limit": limit_of(samples.indicators[at], standard.acceptable),
            "counts": Counter(filter(None, classes[:, at].tolist())),
            "measured": int(np.count_nonzero(classes[:, at])),
            "failing": failing[at],
            "deciding": deciding[samples.keys[at]],
        }
        for at in order
    ]
