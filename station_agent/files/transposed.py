"""Laboratory sheets with the samples across and the determinands down, turned upright."""

from collections.abc import Sequence
from itertools import product

from station_agent.files import dates, headings, values
from station_agent.files.header import make_header
from station_agent.files.sections import Chunk
from station_agent.files.table import ReadOptions
from station_agent.files.text import Row

_NOT_A_SAMPLE = (
    r"lo[dqr]|m?[dr]l|.*limits?|.*method|sop|accred.*|cas.*|standard|guideline|mcl|min|max|mean|average|notes?|remarks?"
    r"|.*(?:检出限|限值|标准值?|方法|依据|均值|最[大小]值|备注|评价|序号)",
)


def name_column(head: Sequence[Row]) -> int | None:
    """The column that names the determinands, if the table lies on its side."""
    rows = [cells for _, cells in head[:100]]
    across = max(sum(map(headings.is_indicator, cells[:100])) for cells in rows)
    for at in range(3):
        names = [cells[at].strip() for cells in rows if at < len(cells) and headings.is_indicator(cells[at].strip())]
        if len(set(names)) > max(1, across) and 4 * len(set(names)) > 3 * len(names):
            return at
    for cells in rows[:20]:
        label, *rest = [cell for cell in cells if cell.strip()]
        if len(rest) > 1 and not dates.is_date(label) and all(map(dates.is_date, rest[len(rest) > 2 :])):
            return 0
    return None


def turn(table: Sequence[Row], at: int, options: ReadOptions) -> Chunk | None:
    width = max(len(cells) for _, cells in table)
    rows = [[cell.strip() for cell in cells] + [""] * (width - len(cells)) for _, cells in table]
    first = _first_determinand(rows, at)
    top, body = rows[:first], [cells for cells in rows[first:] if cells[at] and any(cells[at + 1 :])]
    above = {column: [cells[column] for cells in top if cells[column]] for column in range(at + 1, width)}
    unit = next((column for column, cells in above.items() if headings.find(headings.UNIT, cells) is not None), None)
    samples = [
        column
        for column, cells in above.items()
        if cells and column != unit and headings.find(_NOT_A_SAMPLE, cells) is None
        and any(values.is_value(row[column]) for row in body)
    ]  # fmt: skip
    if not samples:
        return None
    for column, cells in above.items():
        if headings.find(headings.DETECTION_LIMIT, cells) is not None:
            for row, sample in product(body, samples):
                row[sample] = values.with_limit(row[sample], row[column])
    about = [cells for cells in top if _describes([cells[column] for column in samples])]
    titles = [_attribute(cells, at, samples) for cells in about] + [cells[at] for cells in body]
    units = [None] * len(about) + [None if unit is None else headings.bare_unit(cells[unit]) for cells in body]
    upright = [[cells[column] for cells in about + body] for column in samples[:20]]
    header = make_header(titles, units, upright, options, "\n".join(" ".join(cells) for cells in top))
    columns = [[cells[column] for column in samples] for cells in about + body]
    return Chunk(header, columns, [table[first][0]] * len(samples))


def _describes(cells: Sequence[str]) -> bool:
    """Whether a row says something of the samples. "Result", merged across them, does not."""
    return 2 * sum(map(bool, cells)) >= len(cells) and headings.find(headings.VALUE, cells) is None


def _first_determinand(rows: Sequence[list[str]], at: int) -> int:
    heading_row = headings.find(headings.PARAMETER, [cells[at] for cells in rows]) or 0
    for first in range(heading_row + 1, len(rows)):
        name, *rest = rows[first][at:]
        results = headings.is_indicator(name) or any(map(values.is_value, rest))
        if name and results and not (headings.is_identifying(name) or headings.is_time(name)):
            return first
    return len(rows)


def _attribute(cells: Sequence[str], at: int, samples: Sequence[int]) -> str:
    """The heading for a row that describes the samples. The row of column headings names them, or dates them."""
    if cells[at] and headings.find(headings.PARAMETER, [cells[at]]) is None and not any(cells[at + 1 : samples[0]]):
        return cells[at]
    label = next((cell for cell in reversed(cells[: samples[0]]) if cell), "")
    if label and headings.find(headings.PARAMETER + headings.UNIT + _NOT_A_SAMPLE, [label]) is None:
        return label
    return "date" if any(dates.is_date(cells[column]) for column in samples) else "site"
