"""The shell of every report: one HTML file that needs no network, no script and no particular font."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from station_agent import __version__
from station_training.export import write_output
from station_training.listing import MISSING, number
from station_training.run_record import RunRecord


def write_report(path: Path, template: str, record: RunRecord, *, title: str, subtitle: str, **context: Any) -> None:
    """Write a page that opens with the run's data, site, options and warnings."""
    page = _environment().get_template(template).render(record=record, title=title, subtitle=subtitle, **context)
    write_output(path, page.encode())


def _is_numeric(cells: list[object]) -> bool:
    """Whether a column should be aligned on the right."""
    shown = [str(number(cell)) for cell in cells]
    return all(re.fullmatch(rf"[-+−<>]?[\d.,]+(e[-+]?\d+)? ?%?|{MISSING}|", text) for text in shown)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("station_training.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    environment.tests["numeric"] = _is_numeric
    parts: Any = environment.get_template("parts.html").module
    environment.globals.update(
        command=parts.command,
        frame=parts.frame,
        table=parts.table,
        listing=parts.listing,
        figure=parts.figure,
        facts=parts.facts,
        version=__version__,
    )
    return environment
