"""Chunks of text rows to tables, and several tables to one."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from datetime import datetime
from itertools import compress

from msgspec import Struct, field, structs

from station_agent.errors import InputError
from station_agent.files import headings, long_form, measurements, timing, titles
from station_agent.files.cells import stripped
from station_agent.files.header import Header
from station_agent.files.sections import Chunk
from station_agent.files.table import MOST_CELLS, Column, ReadOptions, Table
from station_agent.files.vendors import TABLE


class Conventions(Struct):
    """How this file writes its times and numbers, as far as it has been read."""

    numbers: measurements.Numbers
    times: timing.Timing = field(default_factory=timing.Timing)
    stack: titles.Stack = field(default_factory=titles.Stack)
    encoding: str | None = None
    timeless: bool = False
    last_sample: dict[str, str] = field(default_factory=dict)  # of a long table: what names it, by heading


def to_table(
    path: str,
    chunk: Chunk,
    options: ReadOptions,
    conventions: Conventions,
    whole_file: Callable[[], Iterable[Chunk]],
    *,
    need_times: bool,
) -> Table:
    header, roles = chunk.header, chunk.header.roles
    _check_options(header, options)
    table = Table(
        path=path,
        lines=chunk.lines,
        times=[],
        columns=[],
        labels={},
        rejected=chunk.rejected,
        file_format=header.vendor,
        encoding=conventions.encoding,
    )
    if not chunk.lines:
        return table
    if chunk.packed and roles.value is not None:  # a long table's cells are filled in and emptied
        chunk.columns, chunk.packed = list(map(list, chunk.packed)), ()
    cells, numbers = chunk.cells, conventions.numbers
    samples = None
    if roles.value is None:
        by_index = measurements.wide_series(header, cells, options, numbers)
        series, table.labels = list(by_index.values()), _labels(header, cells, by_index)
    else:
        long_form.fill_down(header, chunk.columns, conventions.last_sample)
        long_form.set_aside(chunk)
        series, samples = long_form.widen(header, cells, options)
        table.labels = _labels(header, [samples.firsts(texts) for texts in cells], roles.of_a_result())
        table.lines = samples.firsts(chunk.lines)
    table.columns = measurements.read_series(series, table.lines, header, options, numbers)
    table.time_heading = _title(header, roles.date[0]) if roles.date else None
    table.time_headings = tuple(_title(header, at) for at in (*roles.time_columns(), roles.zone) if at is not None)
    table.site_heading = None if roles.site is None else _title(header, roles.site)
    table.clock_heading = _title(header, roles.clock[0]) if roles.clock else None
    if header.site and header.named_above:
        table.site_heading, table.labels["site"] = "site", [header.site] * len(table.lines)
    wall = _wall_times(chunk, options, conventions, whole_file, need_times)
    if table.site_heading is None and header.vendor == TABLE.name:
        # A long table may be in parts, such as "Metals" and "Nutrients", which cover the same period.
        periods = [None] * len(wall) if roles.parameter else wall
        conventions.stack.follow(chunk.titles, chunk.lines, periods, [column.name for column in table.columns])
    times, table.notes = timing.zoned(wall, header, cells, options, conventions.times)
    if header.metadata_line:
        table.notes.append(
            f"The dated rows from line {header.metadata_line} to the table are metadata, and are not read."
        )
    table.times = samples.firsts(times) if samples else times
    if need_times and not all(table.times):
        written, sample_of_row = timing.as_written(header, cells), samples.of_row if samples else range(len(times))
        untimed = [row for row, sample in enumerate(sample_of_row) if table.times[sample] is None]
        table.rejected += [(chunk.lines[row], _why_no_time(written[row], wall[row])) for row in untimed]
        table.rejected.sort()
        _keep(table, [moment is not None for moment in table.times])
    if need_times:
        timing.check_one_kind(table, conventions.times)
    return table


def _check_options(header: Header, options: ReadOptions) -> None:
    if options.time and not header.roles.date:
        raise headings.no_such_column("--time", options.time, header.headings)
    if options.site and header.roles.site is None:
        raise headings.no_such_column("--site", options.site, header.headings)
    if options.parameter and not header.roles.parameter:
        raise headings.no_such_column("--parameter", options.parameter, header.headings)
    if options.parameter and header.roles.value is None:
        raise InputError("--parameter needs one column of results, and it is not clear which. Head that one 'value'.")


def _title(header: Header, at: int) -> str:
    return header.headings[at] or f"column {at + 1}"


def _labels(header: Header, cells: Sequence[Sequence[str]], others: Container[int | None]) -> dict[str, list[str]]:
    return {
        _title(header, at): stripped(texts)
        for at, texts in enumerate(cells)
        if at not in others and (header.headings[at] or "".join(texts).strip() or at in header.roles.date)
    }


def _wall_times(
    chunk: Chunk,
    options: ReadOptions,
    conventions: Conventions,
    whole_file: Callable[[], Iterable[Chunk]],
    need_times: bool,
) -> list[datetime | None]:
    # Where numbers have decimal commas, 09.01.2014 is the standard way to write 9 January.
    continental = conventions.numbers.semicolons or "," in conventions.numbers.marks_in_file()
    if not conventions.timeless:
        try:
            return timing.wall_times(chunk, options, conventions.times, continental, whole_file)
        except InputError:
            if need_times:
                raise
            conventions.timeless = True
    return [None] * len(chunk.lines)


def _why_no_time(written: str, wall: datetime | None) -> str:
    if wall:
        return f"'{written}' was skipped when summer time began; if the logger ignores it, give --timezone an offset"
    return f"'{written[:60]}' is not a time" if written else "it has no time"


def _keep(table: Table, kept: Sequence[bool]) -> None:
    new_row = {old: new for new, old in enumerate(compress(range(len(kept)), kept))}
    table.lines, table.times = list(compress(table.lines, kept)), list(compress(table.times, kept))
    table.labels = {heading: list(compress(texts, kept)) for heading, texts in table.labels.items()}
    for column in table.columns:
        column.values = array("d", compress(column.values, kept))
        column.qualifiers = bytearray(compress(column.qualifiers, kept))
        column.unreadable = {new_row[row]: text for row, text in column.unreadable.items() if row in new_row}


def join(blocks: Iterable[Table]) -> Table:
    """One table with every block's columns, empty where a block lacks them."""
    whole = Table(path="", lines=[], times=[], columns=[], labels={})
    columns: dict[object, Column] = {}
    for block in blocks:
        start = len(whole.lines)
        whole.path, whole.file_format, whole.encoding = block.path, block.file_format, block.encoding
        whole.clock_heading = whole.clock_heading or block.clock_heading
        whole.time_heading = whole.time_heading or block.time_heading
        whole.time_headings = whole.time_headings or block.time_headings
        whole.site_heading = whole.site_heading or block.site_heading
        whole.lines += block.lines
        whole.times += block.times
        whole.rejected += block.rejected
        whole.notes += [note for note in block.notes if note not in whole.notes]
        renamed = {block.time_heading: whole.time_heading, block.site_heading: whole.site_heading}
        for heading, texts in block.labels.items():
            known = whole.labels.setdefault(renamed.get(heading) or heading, [])
            known[start:] = [""] * (start - len(known)) + texts if len(known) < start else texts
        alike: Counter[object] = Counter()
        for part in block.columns:
            kind = (part.heading, part.name, part.unit)
            alike[kind] += 1
            blank = structs.replace(part, values=array("d"), qualifiers=bytearray(), unreadable={})
            column = columns.setdefault((kind, alike[kind]), blank)
            _pad(column, start)
            column.values += part.values
            column.qualifiers += part.qualifiers
            column.unreadable |= {start + row: text for row, text in part.unreadable.items()}
        if len(columns) * len(whole.lines) > MOST_CELLS and len(columns) > 2 * len(block.columns) + 100:
            raise InputError(f"{whole.path}: its headers name too many different columns. Save each table on its own.")
    for texts in whole.labels.values():
        texts += [""] * (len(whole.lines) - len(texts))
    for column in columns.values():
        _pad(column, len(whole.lines))
        if _settle_as_measured(column, whole.labels):
            whole.columns.append(column)
    return whole


def _pad(column: Column, rows: int) -> None:
    column.qualifiers += bytes(rows - len(column.values))
    column.values += array("d", [math.nan]) * (rows - len(column.values))


def _settle_as_measured(column: Column, labels: dict[str, list[str]]) -> bool:
    """Whether a column is a measurement. One that held words in a block is a label if it had no figure in any other."""
    if column.heading not in labels:
        return True
    if column.is_empty():
        return False
    column.unreadable |= {row: text for row, text in enumerate(labels.pop(column.heading)) if text}
    return True
