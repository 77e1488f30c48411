"""Rows sorted into headers, samples and everything else."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

from msgspec import Struct, field

from station_agent.files import dates, headings, values
from station_agent.files.header import Header, is_data, known_headings, read_header
from station_agent.files.table import ReadOptions
from station_agent.files.text import COMMENT, Row
from station_agent.files.vendors import TABLE

HEAD_ROWS = 2000  # the header must be among these
BLOCK_CELLS = 50_000
_SAMPLE_ROWS = 20
_MOST_RUNS = 100  # of text and of figures, in turn, above the header
_SUMMARY = re.compile(
    r"(?:(?:sub|grand )?totals?|sum|mean(?: value)?|average|avg|m(?:in|ax)(?:imum)?|median|count|std\.?(?: ?dev)?"
    r"|standard deviation|[合总小]计|[年月日]?(?:平均值?|均值)|最[大小高低]值|.{0,24}标准(?:限?值)?|限值|检出限|超标率"
    r"|评价结[果论]|达标情况|是否达标)[:：]?",
    re.IGNORECASE,
)
_REMARK = re.compile(r"#|```|注|备注|说明|notes?\b|end of|.*[:：]|.{40}", re.IGNORECASE)


class Chunk(Struct):
    """Samples under one header, all as wide as it."""

    header: Header
    lines: list[int] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    rejected: list[tuple[int, str]] = field(default_factory=list)


class Start(Struct):
    header: Header
    first_row: int  # index of the first row after the header
    certain: bool  # dates and values stand under it


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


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
    new_header: bool = False  # among the rows held

    def sort(self, rows: Iterable[Row], options: ReadOptions, *, ends: bool, whole: bool = False) -> Iterator[Chunk]:
        """With `whole`, a long table stays in one chunk, because a sample's rows may lie anywhere in it."""
        chunk = Chunk(self.header)
        width, probe, limit = self._shape(whole)
        for line, cells in rows:
            if len(cells) == width and not self.held and probe is not None and cells[probe][:1].isdigit():
                chunk.lines.append(line)
                chunk.rows.append(cells)
            elif is_blank(cells):
                continue
            elif self._is_sample(cells) or len(self.held) >= HEAD_ROWS:
                if header := self._release(chunk, cells, options):
                    yield chunk
                    self.header, chunk = header, Chunk(header)
                    width, probe, limit = self._shape(whole)
                for row in [*self.held, (line, cells)]:
                    _add(chunk, row)
                self.held, self.new_header = [], False
            else:
                self.held.append((line, cells))
                self.new_header = self.new_header or self._is_heading_row(cells)
            if len(chunk.lines) + len(chunk.rejected) >= limit:
                yield chunk
                chunk = Chunk(self.header)
        if ends and not self.new_header:
            for row in self.held:
                if not _is_footer(row[1], self.header):
                    _add(chunk, row)
            self.held = []
        yield chunk

    def _shape(self, whole: bool) -> tuple[int, int | None, float]:
        roles, width = self.header.roles, len(self.header.headings)
        limit = float("inf") if whole and roles.value is not None else BLOCK_CELLS // width
        return width, roles.date[0] if roles.dated else None, limit

    def _is_heading_row(self, cells: Sequence[str]) -> bool:
        written = [cell.strip() for cell in cells if cell.strip()]
        if written == [cell for cell in self.header.written if cell] or written[0].lower() == "[data]":
            return True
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
                _add(chunk, row)
        self.held = self.held[rows.stop :]
        if header.written == self.header.written:  # perhaps without the preamble and units that it first had
            header.units = [new or old for new, old in zip(header.units, self.header.units, strict=False)]
            header.headings, header.roles = self.header.headings, self.header.roles
            header.units += self.header.units[len(header.units) :]
            header.names, header.vendor = self.header.names, self.header.vendor
            header.zone, header.order = header.zone or self.header.zone, header.order or self.header.order
        return header if header != self.header else None


def _add(chunk: Chunk, row: Row) -> None:
    line, cells = row
    width = len(chunk.header.headings)
    if COMMENT.match(cells[0]) and not any(map(dates.is_date, cells)):
        return
    if not is_blank(cells[width:]):
        chunk.rejected.append((line, f"it has {len(cells)} cells, but there are {width} headings"))
    elif _is_summary(cells):
        chunk.rejected.append((line, "it sums up other rows"))
    else:
        chunk.lines.append(line)
        chunk.rows.append((cells + [""] * width)[:width])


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
