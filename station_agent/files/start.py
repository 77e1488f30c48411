"""Where a file's table starts: its first header, below any preamble and metadata."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby, islice, takewhile

from msgspec import Struct, field

from station_agent.errors import InputError
from station_agent.files import dates, headings, titles, values
from station_agent.files.header import Header, is_data, known_headings, read_header
from station_agent.files.table import ReadOptions
from station_agent.files.text import COMMENT, Row

HEAD_ROWS = 2000  # the header must be among these
HEAD_CELLS = 500_000
CHARACTERS_IN_A_CELL = 32
_SAMPLE_ROWS = 20
_MOST_RUNS = 100  # of text and of figures, in turn, above the header
_ASSIGNMENT = re.compile(r'=(?!")')  # ="007" is how a spreadsheet is made to keep a leading zero
# Headings of a block that says where a gauge stood, or how long each datum or instrument was in use.
_VALIDITY = re.compile(
    r"valid|gültig|geldig|since|latitud|co.?rdina|\b(?:end|eind|stop)[ _]?(?:dat|time)|(?:终止|结束)(?:日期|时间)",
    re.IGNORECASE,
)
_FEW_ROWS = 5


class Start(Struct):
    header: Header
    first_row: int  # index of the first row after the header
    certain: bool  # dates and values stand under it
    titles: list[str] = field(default_factory=list)


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def size_of(cells: Sequence[str]) -> int:
    """The memory that cells take, counted in cells. Long text counts as several."""
    return max(len(cells), len("".join(cells)) // CHARACTERS_IN_A_CELL)


def read_head(rows: Iterable[Row]) -> list[Row]:
    """The rows among which the header is sought."""
    head, size = [], 0
    for row in rows:
        if not is_blank(row[1]):
            head.append(row)
            size += size_of(row[1])
        if len(head) >= HEAD_ROWS or size >= HEAD_CELLS:
            break
    return head


def find_start(head: Sequence[Row], options: ReadOptions) -> Start | None:
    """The first header over dates and values that are not metadata, or else the header over the most values."""
    best, most, seen = None, 0, 0
    doubtful: Start | None = None  # dates and values that are metadata if a table of readings follows
    is_opening = is_data if all(len(cells) == 1 for _, cells in head) else opens_data
    for data, group in islice(groupby(head, key=lambda row: is_opening(row[1])), _MOST_RUNS):
        if not data:
            seen += len(list(group))
            continue
        samples = [cells for _, cells in islice(group, _SAMPLE_ROWS)]
        facts = _dated_facts(samples)
        seen, samples = seen + facts, samples[facts:]
        if found := read_header(head[:seen], samples, options):
            header, rows = found
            roles, taken = header.roles, header.roles.taken()
            figures = sum(values.is_value(cell) for row in samples for at, cell in enumerate(row) if at not in taken)
            fits = any(is_blank(cells[len(header.headings) :]) for cells in samples)
            empty = any(header.units) or any(map(headings.is_indicator, header.names))
            start = Start(header, min(rows.stop, seen), roles.dated and fits and (figures > 0 or empty))
            start.titles = titles.among(head[: rows.start])
            if start.certain and _may_be_metadata(header, len(samples)):
                doubtful = doubtful if doubtful and not _follows_settings(doubtful.header, header) else start
            elif start.certain:
                if doubtful and _continues(doubtful.header, header):
                    return doubtful
                header.metadata_line = head[doubtful.first_row][0] if doubtful else None
                return start
            if (merit := (figures + empty) * (1 + fits) * (1 + known_headings(header.written))) > most:
                best, most = start, merit
        seen += len(samples) + len(list(group))
    return doubtful or best or _start_without_results(head, options)


def check_spacing(head: Sequence[Row], start: Start, separator: str | None) -> None:
    """Refuse headings of several words between spaces, which would stand over the wrong columns."""
    names = start.header.headings
    widest = max((len(cells) for _, cells in head[start.first_row :]), default=len(names))
    if separator == " " and not all(re.match(r"(?i)remark|comment|note|flag|备注", name) for name in names[widest:]):
        raise InputError(
            f"its cells are parted by spaces, and it has {len(names)} headings over {widest} columns. "
            "Write each heading as one word, such as Water_level, or save the file as CSV."
        )


def _dated_facts(rows: Sequence[list[str]]) -> int:
    """How many of the first rows are facts such as "data,first,1953-10-01", above rows that begin with a date."""
    facts = list(takewhile(lambda cells: not (dates.is_date(cells[0]) or any(map(values.is_value, cells))), rows))
    return len(facts) if len(facts) < len(rows) and dates.is_date(rows[len(facts)][0]) else 0


def _may_be_metadata(header: Header, rows: int) -> bool:
    if any(map(headings.is_indicator, header.names)):
        return False
    if header.headless:
        return rows < _SAMPLE_ROWS and not any(header.units)
    return (_lists_settings(header) and rows < _SAMPLE_ROWS) or (
        rows < _FEW_ROWS and not any(map(headings.is_time, header.written))
    )


def _lists_settings(header: Header) -> bool:
    written = list(filter(None, header.written))
    return all(title.endswith((":", "：")) for title in written) or bool(_VALIDITY.search(" ".join(written)))


def _follows_settings(earlier: Header, later: Header) -> bool:
    """Of two blocks that may both be metadata, whether the later is the better guess at the table."""
    return _lists_settings(earlier) and later.written != earlier.written and not _continues(earlier, later)


def _continues(earlier: Header, later: Header) -> bool:
    """Whether rows with no headings of their own are more of an earlier table, after a remark."""
    alike = (len(earlier.headings), earlier.roles.date) == (len(later.headings), later.roles.date)
    newly_described = earlier.headless and (earlier.names, earlier.units) != (later.names, later.units)
    return later.headless and alike and not (newly_described or earlier.written[0].endswith((":", "：")))


def _start_without_results(head: Sequence[Row], options: ReadOptions) -> Start | None:
    """A sheet that lists its samples, but has no result yet."""
    for end, (_, cells) in enumerate(head[:_SAMPLE_ROWS][:-1], 1):
        if len(cells) > 1 and any(map(headings.is_indicator, cells)):
            found = read_header(head[:end], [head[end][1]], options)
            return found and Start(found[0], end, certain=False)
    return None


def opens_data(cells: Sequence[str]) -> bool:
    """Whether a row could be a sample. A lone cell, a comment, or a name before ":" or "=" belongs to the preamble."""
    written = [cell.strip() for cell in cells if cell.strip()]
    if len(written) == 1:
        return dates.is_date(written[0])
    first = written[0]
    commented = COMMENT.match(first) or (first[0] == "#" and first[1].isalpha() and len(written) == 2)
    assigned = first.isalpha() and any(map(_ASSIGNMENT.match, written[1:5]))
    return not (commented or assigned or first.endswith((":", "："))) and is_data(written)
