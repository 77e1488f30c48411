"""The rows after a table's start, sorted into samples, further headers and everything else."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, repeat

from msgspec import Struct, field

from station_agent.errors import InputError
from station_agent.files import dates, headings, preamble, titles, values
from station_agent.files.cells import empty_rows, kinds
from station_agent.files.header import Header, is_data, known_headings, read_header, unit_for_bare_column
from station_agent.files.start import CHARACTERS_IN_A_CELL, HEAD_CELLS, HEAD_ROWS, is_blank, opens_data, size_of
from station_agent.files.table import ReadOptions, column_option
from station_agent.files.text import BATCH_ROWS, COMMENT, Row, Run
from station_agent.files.titles import Title
from station_agent.files.vendors import TABLE

BLOCK_CELLS = 50_000
_COLUMNS_PER_BLOCK = 500  # a wider table has larger blocks, because each column of each block has a fixed cost
_TELLING_CELLS = 100  # of a row, enough to know what it is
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
    titles: list[Title] = field(default_factory=list)
    size: int = 0  # in cells, as `size_of` counts them
    packed: Sequence[Sequence[str]] = ()  # in place of `columns`, in a chunk that is one run of a large file

    @classmethod
    def under(cls, header: Header) -> "Chunk":
        return cls(header, [[] for _ in header.headings])

    @property
    def cells(self) -> Sequence[Sequence[str]]:
        return self.packed or self.columns

    def extend(self, lines: Sequence[int], columns: Sequence[Sequence[str]]) -> None:
        self.lines += lines
        for column, cells in zip(self.columns, columns, strict=True):
            column += cells

    def add(self, row: Row) -> None:
        line, cells = row
        width = len(self.columns)
        if COMMENT.match(cells[0]) and not any(map(dates.is_date, cells)):
            return
        if not (is_blank(cells[width:]) or _ends_in_a_note(cells, self.header)):
            self.rejected.append((line, f"it has {len(cells)} cells, but there are {width} headings"))
        elif _is_summary(cells):
            self.rejected.append((line, "it sums up other rows"))
        else:
            self.lines.append(line)
            for column, cell in zip(self.columns, chain(cells, repeat("")), strict=False):
                column.append(cell)
        self.size += max(width, size_of(cells))


class Sorter(Struct):
    """Holds back rows that are not plainly samples until it is clear whether they begin a new header."""

    header: Header
    titles: list[str] = field(default_factory=list)  # that the next sample will come under
    held: list[Row] = field(default_factory=list)
    held_size: int = 0
    new_header: bool = False  # among the rows held

    def sort(self, runs: Iterable[Run], options: ReadOptions, *, ends: bool) -> Iterator[Chunk]:
        chunk, runs, rows = Chunk.under(self.header), iter(runs), iter(list[Row]())
        has_yielded = False
        while True:
            batch = list(islice(rows, min(BATCH_ROWS, max(1, BLOCK_CELLS // len(chunk.columns)))))
            if not batch:
                if (run := next(runs, None)) is None:
                    break
                # The first block settles how numbers are written, so it is not cut short.
                if (has_yielded or chunk.size >= BLOCK_CELLS) and (whole := self._as_chunk(run)):
                    yield from (chunk, whole)
                    chunk, has_yielded = Chunk.under(self.header), True
                else:
                    rows = run.rows
            for row in () if not batch or self._take_rows(chunk, batch) else batch:
                if self._take_rows(chunk, [row]) or is_blank(row[1]) or self._hold(row):
                    continue
                if header := self._release(chunk, row[1], options):
                    yield chunk
                    self.header, chunk = header, Chunk.under(header)
                self.titles += titles.among([each for each in self.held if _is_title(each[1], self.header)])
                self._note_titles(chunk, row[0])
                for sample in [*self.held, row]:
                    chunk.add(sample)
                self.held, self.held_size, self.new_header = [], 0, False
            if chunk.size >= BLOCK_CELLS * (1 + len(chunk.columns) // _COLUMNS_PER_BLOCK):
                yield chunk
                chunk, has_yielded = Chunk.under(self.header), True
        if ends and not self.new_header:
            for row in self.held:
                if not _is_footer(row[1], self.header):
                    chunk.add(row)
                if not options.columns and (found := unit_for_bare_column(self.header, " ".join(row[1])[:500])):
                    raise InputError(
                        f"line {row[0]}: the unit of '{found[0]}' may be the {found[1]} that is named under the table. "
                        f"Give it in the heading, or as in {column_option(found[0], ':'.join(found))}."
                    )
            self.held, self.held_size = [], 0
        yield chunk

    def _as_chunk(self, run: Run) -> Chunk | None:
        if not (run.columns and len(run.columns) == len(self.header.headings) and self._are_dated(run.columns)):
            return None
        lines = list(range(run.first_line, run.first_line + len(run.columns[0])))
        size = max(len(lines) * len(run.columns), run.characters // CHARACTERS_IN_A_CELL)
        chunk = Chunk(self.header, [], lines, size=size, packed=run.columns)
        self._note_titles(chunk, run.first_line)
        return chunk

    def _take_rows(self, chunk: Chunk, batch: Sequence[Row]) -> bool:
        """Add a batch the quick way, if its rows are plainly samples."""
        lines, rows = zip(*batch, strict=True)
        if set(map(len, rows)) != {len(chunk.columns)} or not self._are_dated(columns := list(zip(*rows, strict=True))):
            return False
        self._note_titles(chunk, lines[0])
        chunk.extend(lines, columns)
        chunk.size += sum(map(size_of, columns))
        return True

    def _are_dated(self, columns: Sequence[Sequence[str]]) -> bool:
        """Whether every row has a figure where its date belongs, and none is a title such as "2nd well"."""
        if self.held or not self.header.roles.dated:
            return False
        at = self.header.roles.date[0]
        days = columns[at]
        if min(kinds(days)) < "0" or max(kinds(days))[0] > "9":
            return False
        alone: Sequence[int] = range(len(days) if at + 1 < len(columns) else 0)  # the rows with nothing but that cell
        for cells in (*columns[:at], *columns[at + 1 :]):
            alone = alone and empty_rows(cells, alone)
        return not any(_is_title([days[row]], self.header) for row in alone)

    def _note_titles(self, chunk: Chunk, line: int) -> None:
        if self.titles:
            chunk.titles.append((line, self.titles))
            self.titles = []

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
        if self.header.headless and preamble.opens_a_series(" ".join(written)):
            return True
        if len(written) < 2 or is_data(written):
            return False
        known = known_headings(written) + len(set(written) & set(self.header.written))
        timed = any(map(headings.is_time, written))
        return known > 1 or (timed and self.header.roles.dated)

    def _is_sample(self, cells: Sequence[str]) -> bool:
        roles = self.header.roles
        if self.new_header:
            return opens_data(cells)
        if _is_title(cells, self.header):
            return False
        if roles.dated:
            return roles.date[0] < len(cells) and roles.is_day(cells[roles.date[0]])
        return any(map(values.is_value, reversed(cells))) and not _is_summary(cells) and not COMMENT.match(cells[0])

    def _release(self, chunk: Chunk, sample: list[str], options: ReadOptions) -> Header | None:
        """Take a header and its preamble out of the rows held. Returns it if it differs from the last."""
        samples = [sample, sample] if self.header.headless else [sample]  # one dated row alone is no table
        if not (self.new_header and (found := read_header(self.held, samples, options))):
            return None
        header, rows = found
        sites = {header.site, self.header.site} - {None}
        if len(sites) > 1 and header.vendor == TABLE.name and not (header.named_above and self.header.named_above):
            raise InputError(
                f"line {self.held[0][0]}: the table of '{self.header.site}' is followed by one of '{header.site}'. "
                "Save each in a file of its own."
            )
        for row in self.held[: rows.start]:
            from_logger = header.vendor != TABLE.name and not row[1][0].lstrip('"')[:1].isdigit()
            if opens_data(row[1]) and not (from_logger or _is_footer(row[1], self.header)):
                chunk.add(row)
        self.titles += titles.among([row for row in self.held[: rows.start] if not opens_data(row[1])])
        self.held = self.held[rows.stop :]
        if (
            header.written == self.header.written and not header.named_above
        ):  # perhaps without the preamble and units that it first had
            header.units = [new or old for new, old in zip(header.units, self.header.units, strict=False)]
            header.headings, header.roles = self.header.headings, self.header.roles
            header.units += self.header.units[len(header.units) :]
            header.names, header.vendor = self.header.names, self.header.vendor
            header.codes, header.site, header.named_above = self.header.codes, self.header.site, self.header.named_above
            header.metadata_line = self.header.metadata_line
            header.no_value = header.no_value or self.header.no_value
            header.zone, header.order = header.zone or self.header.zone, header.order or self.header.order
        return header if header != self.header else None


def _is_title(cells: Sequence[str], header: Header) -> bool:
    """Whether a row is one cell of words, such as "Well B"."""
    text, *others = [text for cell in cells if (text := cell.strip())] or [""]
    return not others and any(map(str.isalpha, text)) and not (header.roles.is_day(text) or values.is_value(text))


def _ends_in_a_note(cells: Sequence[str], header: Header) -> bool:
    """Whether the cells beyond the headings are words after a whole row, and not what a stray comma has pushed out."""
    width, last = len(header.headings), header.names[-1]
    if any(values.read_cell(cell) for cell in cells[width:] if cell.strip()) or not values.read_cell(cells[width - 1]):
        return False
    split_number = any(a.strip("+- ").isdecimal() and b[:1].isdecimal() for a, b in pairwise(cells[:width]))
    return last.startswith("Qual") or (bool(header.units[-1] or headings.is_indicator(last)) and not split_number)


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
