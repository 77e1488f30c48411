"""Each site's latest sample, ranked worst first, with what decided it and how it has changed."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.errors import InputError
from station_agent.files.names import name_key
from station_agent.files.table import Table
from station_agent.grading.from_files.samples import Samples
from station_agent.grading.from_files.sites import rows_by_site
from station_agent.grading.grades import Grades, classes_at, grade_samples
from station_agent.grading.model import TENDENCIES, Grader
from station_agent.grading.standards import Indicator
from station_agent.records import QUALIFIERS

MOST_SITES = 20_000  # a page of more than this is too slow to open
_MOST_NAMED = 20  # sites in one warning


class Visits(Struct):
    """Which rows of the file are a site's last two gradable samples."""

    site: str
    latest: int
    before: int | None


class Before(Struct, kw_only=True):
    """A site's previous sample, compared with its latest."""

    time: str
    water_class: int
    score_change: float
    unmeasured: tuple[str, ...]  # decided the class then, and was not measured this time


class Excess(Struct, kw_only=True):
    """An indicator that is worse than the standard's last acceptable class."""

    key: str
    amount: str  # with its unit
    limit: str  # of that class, in the same unit
    water_class: int

    def __str__(self) -> str:
        return f"{self.key} {self.amount} (limit {self.limit})"


class Site(Struct, kw_only=True):
    name: str
    row: int
    time: str
    water_class: int
    class_at_worst: int
    score: float
    decided_by: dict[str, str]  # key -> its value and unit
    past_limit: list[Excess]  # worst first
    missing: tuple[str, ...]
    before: Before | None
    rank: int = 0
    model_class: int | None = None
    model_score: float | None = None
    tendency: str = ""
    unfamiliar: bool = False

    @property
    def change(self) -> str:
        """worse, better or same, by class. Water is not better because its pollutant was left out of the analysis."""
        if self.before is None:
            return ""
        if self.water_class > self.before.water_class:
            return "worse"
        if self.water_class == self.before.water_class:
            return "same"
        return "unknown" if self.before.unmeasured else "better"


class Survey(Struct, kw_only=True):
    samples: Samples
    sites: list[Site]  # worst first
    ungraded: list[str]  # sites that have nothing to grade
    unread: tuple[str, ...]  # indicators that were measured and that the model does not read
    ranked_by_model: bool


def survey_sites(samples: Samples, model: tuple[Grader, Samples] | None = None) -> Survey:
    """Rank the sites by class, and within a class by the model's score or else the rule's.

    A model ranks only if it reads every measured indicator. One that lacks arsenic would put an arsenic well last.
    """
    table = samples.table
    grades = grade_samples(samples)
    visits, ungraded = last_visits(table, grades)
    sites = [_site(samples, grades, visit) for visit in visits]
    unread: tuple[str, ...] = ()
    if model:
        _add_model(sites, *model)
        latest = samples.take(np.array([site.row for site in sites])).by_key()
        unread = tuple(key for key, values in latest.items() if key not in model[0].keys and not np.isnan(values).all())
    by_model = model is not None and not unread

    def badness(site: Site) -> tuple[float, ...]:
        return -site.water_class, -(site.model_score or 0.0) if by_model else 0.0, -site.score

    sites.sort(key=lambda site: (*badness(site), site.name))
    for place, site in enumerate(sites):
        tied = place and badness(site) == badness(sites[place - 1])
        site.rank = sites[place - 1].rank if tied else place + 1
    return Survey(samples=samples, sites=sites, ungraded=ungraded, unread=unread, ranked_by_model=by_model)


def survey_warnings(survey: Survey, grader: Grader | None) -> list[str]:
    found = []
    if survey.unread:
        found.append(
            f"The model does not read {', '.join(survey.unread)}, so the sites are ranked by the rule's score and not "
            "by the model's. To rank by a model, train one on all the indicators, or count fewer with --indicators."
        )
    elif grader and grader.details.features == "concentrations":
        found.append(
            "The model was trained with --recipe paper, so its clean indicators outweigh one bad one. "
            "Do not rely on its order within a class."
        )
    if ungraded := survey.ungraded:
        more = f" and {len(ungraded) - _MOST_NAMED} more" if len(ungraded) > _MOST_NAMED else ""
        found.append(f"Nothing to grade at: {', '.join(ungraded[:_MOST_NAMED])}{more}.")
    return found


def identifying_heading(table: Table) -> str | None:
    """For a sheet that names no sites: the first column, such as a sample number, that tells every row apart."""
    for heading, cells in table.labels.items():
        is_time = heading == table.time_heading or heading in table.time_headings
        if not is_time and len(set(map(name_key, cells))) == len(cells):
            return heading
    return None


def limit_of(indicator: Indicator, water_class: int) -> str | None:
    """What a value must keep to in order to meet a class: 0.01, at least 5, 6.5 to 8.5. None if there is no limit."""
    if water_class > indicator.limit_count:
        return None
    ends = [np.format_float_positional(side.values[water_class - 1], trim="-") for side in indicator.sides]
    if len(ends) > 1:
        return " to ".join(sorted(ends, key=float))
    side = indicator.sides[0]
    if side.sign > 0:
        return f"under {ends[0]}" if side.strict else ends[0]
    return f"over {ends[0]}" if side.strict else f"at least {ends[0]}"


def last_visits(table: Table, grades: Grades) -> tuple[list[Visits], list[str]]:
    """Each site's last samples, and the sites that have none. Of replicates taken at one time, the worst stands."""
    visits, ungraded = [], []
    scores = grades.scores.tolist()
    for site, all_rows in rows_of_each_site(table).items():
        rows = [row for row in all_rows if scores[row] == scores[row]]
        if not rows:
            ungraded.append(site)
            continue
        order = sorted(zip(_moments(table, site, rows), (scores[row] for row in rows), rows, strict=True), reverse=True)
        before = next((row for moment, _, row in order if moment < order[0][0]), None)
        visits.append(Visits(site, order[0][2], before))
    if not visits:
        raise InputError(f"{table.path}: no row has a value to grade.")
    if len(visits) > MOST_SITES:
        raise InputError(f"{table.path} has {len(visits)} sites, and a report holds {MOST_SITES}. Split it by region.")
    return visits, ungraded


def rows_of_each_site(table: Table) -> dict[str, list[int]]:
    """Group rows by site. One that names none stands alone, so that it is never hidden by another's later sample."""
    sites = rows_by_site(table)
    unnamed = sites.pop("", [])
    return sites | {f"unnamed sample {row + 1}": [row] for row in unnamed}


def time_of(table: Table, row: int) -> str:
    """A row's time in ISO 8601, or as it is written where it could not be read."""
    if time := table.times[row]:
        return time.isoformat().removesuffix("T00:00:00")
    return table.labels[table.time_heading][row] if table.time_heading else ""


def _moments(table: Table, site: str, rows: Sequence[int]) -> list[float]:
    """What orders a site's samples: their times or, in a file without times, their order."""
    if table.time_heading is None or len(rows) == 1:
        return list(rows)
    for row in rows:
        if table.times[row] is None and time_of(table, row).strip():
            raise InputError(
                f"{table.path}, line {table.lines[row]}: the date '{time_of(table, row)}' is unclear, so the latest "
                f"sample of '{site}' is unknown. Pass --dayfirst or --monthfirst, or write it like 2026-05-01."
            )
    return [_seconds(table.times[row]) for row in rows]


def _seconds(time: datetime | None) -> float:
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() if time else -np.inf


def _site(samples: Samples, grades: Grades, visit: Visits) -> Site:
    row, verdict = visit.latest, grades.verdict(visit.latest)
    before = None
    if visit.before is not None:
        then = grades.verdict(visit.before)
        before = Before(
            time=time_of(samples.table, visit.before),
            water_class=then.water_class,
            score_change=round(float(grades.scores[row] - grades.scores[visit.before]), 4),
            unmeasured=tuple(key for key in then.decided_by if key in verdict.missing),
        )
    columns = sorted(map(samples.keys.index, verdict.decided_by), key=lambda at: -samples.positions[row, at])
    return Site(
        name=visit.site,
        row=row,
        time=time_of(samples.table, row),
        water_class=verdict.water_class,
        class_at_worst=int(grades.classes_at_worst[row]),
        score=round(float(grades.scores[row]), 4),
        decided_by={samples.keys[at]: _amount(samples, row, at) for at in columns},
        past_limit=_past_limit(samples, row),
        missing=verdict.missing,
        before=before,
    )


def _past_limit(samples: Samples, row: int) -> list[Excess]:
    acceptable, classes = samples.standard.acceptable, classes_at(samples.positions[row]).tolist()
    return [
        Excess(key=samples.keys[at], amount=_amount(samples, row, at), limit=limit, water_class=classes[at])
        for at in np.argsort(-samples.positions[row], kind="stable").tolist()
        if classes[at] > acceptable and (limit := limit_of(samples.indicators[at], acceptable))
    ]


def _amount(samples: Samples, row: int, at: int) -> str:
    """A result with its unit, to five digits, or to more where five would round it onto a limit."""
    value, qualifier = float(samples.values[row, at]), QUALIFIERS[int(samples.qualifiers[row, at])]
    if qualifier and not value:
        return "not detected"
    indicator = samples.indicators[at]
    on_a_limit = not qualifier and any(float(f"{value:.5g}") in side.values for side in indicator.sides)
    number = np.format_float_positional(value, precision=12 if on_a_limit else 5, fractional=False, trim="-")
    return f"{qualifier}{number} {indicator.unit.split(' as ')[0]}".rstrip()


def _add_model(sites: list[Site], grader: Grader, samples: Samples) -> None:
    rows: NDArray[np.intp] = np.array([site.row for site in sites])
    answer = grader.grade(samples.take(rows).by_key())
    for at, site in enumerate(sites):
        if answer.model_class[at]:
            site.model_class, site.model_score = int(answer.model_class[at]), round(float(answer.model_score[at]), 4)
            site.tendency, site.unfamiliar = TENDENCIES[int(answer.tendency[at])], bool(answer.unfamiliar[at])
