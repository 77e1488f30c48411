"""Rows sorted into headers, samples and everything else."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, repeat

from msgspec import Struct, field

from station_agent.files import dates, headings, values
from station_agent.files.header import Header, is_data, known_headings, read_header
from station_agent.files.table import ReadOptions
from station_agent.files.text import BATCH_ROWS, COMMENT, Row
from station_agent.files.vendors import TABLE

HEAD_ROWS = 2000  # the header must be among these
HEAD_CELLS = 500_000
BLOCK_CELLS = 50_000
_COLUMNS_PER_BLOCK = 500  # a wider table has larger blocks, because each column of each block has a fixed cost
_CHARACTERS_IN_A_CELL = 32
_SAMPLE_ROWS = 20
_TELLING_CELLS = 100  # of a row, enough to know what it is
_MOST_RUNS = 100  # of text and of figures, in turn, above the header
_SUMMARY = re.compile(
    r"(?:(?:sub|grand )?totals?|sum|mean(?: value)?|average|avg|m(?:in|ax)(?:imum)?|median|count|std\.?(?: ?dev)?"
    r"|standard deviation|[合总小]计|[年月日]?(?:平均值?|均值)|最[大小高低]值|.{0,24}标准(?:限?值)?|限值|检出限|超标率"
    r"|评价结[果论]|达标情况|是否达标)[:：]?",
    re.IGNORECASE,
)
_REMARK = re.compile(r"#|```|注|备注|说明|notes?\b|end of|.*[:：]|.{40}", re.IGNORECASE)


class Chunk(Struct):
    """Samples under one header, with a column for each of its headings."""

    header: Header
    columns: list[list[str]]
    lines: list[int] = field(default_factory=list)
    rejected: list[tuple[int, str]] = field(default_factory=list)
    size: int = 0  # in cells, as `size_of` counts them

    @classmethod
    def under(cls, header: Header) -> "Chunk":
        return cls(header, [[] for _ in header.headings])

    def extend(self, lines: Sequence[int], columns: Sequence[Sequence[str]]) -> None:
        self.lines += lines
        for column, cells in zip(self.columns, columns, strict=True):
            column += cells
            self.size += size_of(cells)

    def add(self, row: Row) -> None:
        line, cells = row
        width = len(self.columns)
        if COMMENT.match(cells[0]) and not any(map(dates.is_date, cells)):
            return
        if not is_blank(cells[width:]):
            self.rejected.append((line, f"it has {len(cells)} cells, but there are {width} headings"))
        elif _is_summary(cells):
            self.rejected.append((line, "it sums up other rows"))
        else:
            self.lines.append(line)
            for column, cell in zip(self.columns, chain(cells, repeat("")), strict=False):
                column.append(cell)
        self.size += max(width, size_of(cells))


class Start(Struct):
    header: Header
    first_row: int  # index of the first row after the header
    certain: bool  # dates and values stand under it


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def size_of(cells: Sequence[str]) -> int:
    """The memory that cells take, counted in cells. Long text counts as several."""
    return max(len(cells), len("".join(cells)) // _CHARACTERS_IN_A_CELL)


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
    """The first header over dates and values, or else the one over the most values."""
    best, most, seen = None, 0, 0
    opens_data = is_data if all(len(cells) == 1 for _, cells in head) else _opens_data
    for data, group in islice(groupby(head, key=lambda row: opens_data(row[1])), _MOST_RUNS):
        if not data:
            seen += len(list(group))
            continue
        samples = [cells for _, cells in islice(group, _SAMPLE_ROWS)]
        if seen and (found := read_header(head[:seen], samples, options)):
            header, rows = found
            roles, taken = header.roles, header.roles.taken()
            count = sum(values.is_value(cell) for row in samples for at, cell in enumerate(row) if at not in taken)
            fits = any(is_blank(cells[len(header.headings) :]) for cells in samples)
            empty = any(header.units) or any(map(headings.is_indicator, header.names))
            start = Start(header, min(rows.stop, seen), roles.dated and fits and (count > 0 or empty))
            if start.certain:
                return start
            if (merit := (count + empty) * (1 + fits) * (1 + known_headings(header.written))) > most:
                best, most = start, merit
        seen += len(samples) + len(list(group))
    return best or _start_without_results(head, options)


def _start_without_results(head: Sequence[Row], options: ReadOptions) -> Start | None:
    """A sheet that lists its samples, but has no result yet."""
    for end, (_, cells) in enumerate(head[:_SAMPLE_ROWS][:-1], 1):
        if len(cells) > 1 and any(map(headings.is_indicator, cells)):
            found = read_header(head[:end], [head[end][1]], options)
            return found and Start(found[0], end, certain=False)
    return None


def _opens_data(cells: Sequence[str]) -> bool:
    """A lone cell, a comment, or a name and a colon before a figure belongs to the preamble."""
    written = [cell.strip() for cell in cells if cell.strip()]
    if len(written) == 1:
        return dates.is_date(written[0])
    return not COMMENT.match(written[0]) and not written[0].endswith((":", "：")) and is_data(written)


class Sorter(Struct):
    """Holds back rows that are not plainly samples until it is clear whether they begin a new header."""

    header: Header
    held: list[Row] = field(default_factory=list)
    held_size: int = 0
    new_header: bool = False  # among the rows held

    def sort(self, rows: Iterable[Row], options: ReadOptions, *, ends: bool) -> Iterator[Chunk]:
        chunk, rows = Chunk.under(self.header), iter(rows)
        while batch := list(islice(rows, min(BATCH_ROWS, max(1, BLOCK_CELLS // len(chunk.columns))))):
            for row in () if self._take_dated(chunk, batch) else batch:
                if self._take_dated(chunk, [row]) or is_blank(row[1]) or self._hold(row):
                    continue
                if header := self._release(chunk, row[1], options):
                    yield chunk
                    self.header, chunk = header, Chunk.under(header)
                for sample in [*self.held, row]:
                    chunk.add(sample)
                self.held, self.held_size, self.new_header = [], 0, False
            if chunk.size >= BLOCK_CELLS * (1 + len(chunk.columns) // _COLUMNS_PER_BLOCK):
                yield chunk
                chunk = Chunk.under(self.header)
        if ends and not self.new_header:
            for row in self.held:
                if not _is_footer(row[1], self.header):
                    chunk.add(row)
            self.held, self.held_size = [], 0
        yield chunk

    def _take_dated(self, chunk: Chunk, batch: Sequence[Row]) -> bool:
        """The quick way, when every row is as wide as the header and has a figure where its date belongs."""
        roles = self.header.roles
        lines, rows = zip(*batch, strict=True)
        if self.held or not roles.dated or set(map(len, rows)) != {len(chunk.columns)}:
            return False
        columns = list(zip(*rows, strict=True))
        days = columns[roles.date[0]]
        if min(days) < "0" or max(days)[0] > "9":
            return False
        chunk.extend(lines, columns)
        return True

    def _hold(self, row: Row) -> bool:
        cells = row[1]
        if self._is_sample(cells) or len(self.held) >= HEAD_ROWS or self.held_size >= HEAD_CELLS:
            return False
        self.held.append(row)
        self.held_size += size_of(cells)
        self.new_header = self.new_header or self._is_heading_row(cells)
        return True

    def _is_heading_row(self, cells: Sequence[str]) -> bool:
        written = [cell.strip() for cell in cells if cell.strip()]
        if written == [cell for cell in self.header.written if cell] or written[0].lower() == "[data]":
            return True
        written = written[:_TELLING_CELLS]
        if len(written) < 2 or is_data(written):
            return False
        known = known_headings(written) + len(set(written) & set(self.header.written))
        timed = any(map(headings.is_time, written))
        return known > 1 or (timed and self.header.roles.dated)

    def _is_sample(self, cells: Sequence[str]) -> bool:
        roles = self.header.roles
        if self.new_header:
            return _opens_data(cells)
        if roles.dated:
            return roles.date[0] < len(cells) and dates.could_be_date(cells[roles.date[0]])
        return any(map(values.is_value, reversed(cells))) and not _is_summary(cells) and not COMMENT.match(cells[0])

    def _release(self, chunk: Chunk, sample: list[str], options: ReadOptions) -> Header | None:
        """Take a header and its preamble out of the rows held. Returns it if it differs from the last."""
        if not (self.new_header and (found := read_header(self.held, [sample], options))):
            return None
        header, rows = found
        for row in self.held[: rows.start]:
            from_logger = header.vendor != TABLE.name and not row[1][0].lstrip('"')[:1].isdigit()
            if _opens_data(row[1]) and not (from_logger or _is_footer(row[1], self.header)):
                chunk.add(row)
        self.held = self.held[rows.stop :]
        if header.written == self.header.written:  # perhaps without the preamble and units that it first had
            header.units = [new or old for new, old in zip(header.units, self.header.units, strict=False)]
            header.headings, header.roles = self.header.headings, self.header.roles
            header.units += self.header.units[len(header.units) :]
            header.names, header.vendor = self.header.names, self.header.vendor
            header.zone, header.order = header.zone or self.header.zone, header.order or self.header.order
        return header if header != self.header else None


def _is_summary(cells: Sequence[str]) -> bool:
    label = next((text for cell in cells[:4] if (text := cell.strip()) and not text.isdecimal()), "")
    return bool(_SUMMARY.fullmatch(label)) and not any(map(dates.is_date, cells))


def _is_footer(cells: Sequence[str], header: Header) -> bool:
    written = [(at, cell.strip()) for at, cell in enumerate(cells) if cell.strip()]
    at, first = written[0]
    if _is_summary(cells) or (_REMARK.match(first) and not first[0].isdigit() and len(written) < 3):
        return True
    if any(values.is_value(text) for _, text in written) or first[0].isdigit():
        return False
    return len(cells) < len(header.headings) or at in header.roles.date
