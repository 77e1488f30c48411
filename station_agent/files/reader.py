"""The one reader of users' files. docs/files.md says what it accepts."""

import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.files import blocks, headings, long_form, measurements, text, transposed, values, xle
from station_agent.files.sections import Chunk, Sorter
from station_agent.files.start import HEAD_CELLS, HEAD_ROWS, Start, check_spacing, find_start, read_head
from station_agent.files.table import MOST_CELLS, MOST_ROWS, ReadOptions, Table, check_encoding, encoding_hint
from station_agent.files.text import Row, Run
from station_agent.times import parse_zone

Part = TypeVar("Part", Chunk, Table)

_MARKUP = re.compile(rb"(?is)\W*(?=<).*<(?:html|table|workbook)[\s>]")  # monitoring platforms export these as .xls


class Source(Struct):
    rows: Callable[[], Iterator[Row]]  # from the top, each time it is called
    separator: str | None = None
    encoding: str | None = None
    runs: Callable[[int], Iterator[Run]] | None = (
        None  # the same rows from a line on, in a form that is quicker to read
    )


def read_table(path: str | Path, options: ReadOptions, *, need_times: bool = True) -> Table:
    """The whole file.

    With `need_times`, rows without a time are rejected, and a file whose times cannot be read is refused.
    """
    return blocks.join(_read(Path(path), options, need_times, whole=True))


def read_blocks(path: str | Path, options: ReadOptions, *, need_times: bool = True) -> Iterator[Table]:
    """The file in bounded memory. Blocks may differ in their columns, and a later one may still refuse the file."""
    return _read(Path(path), options, need_times, whole=False)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before whatever is found wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    except UnicodeError:
        raise InputError(f"{path}: it is not in that encoding. Give another with --encoding.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def _read(path: Path, options: ReadOptions, need_times: bool, *, whole: bool) -> Iterator[Table]:
    unmatched = {renaming.heading for renaming in measurements.renamings(options)}
    if options.timezone:
        parse_zone(options.timezone)
    with naming(path):
        seen: dict[str, None] = {}
        any_rows, rejected, encoding = False, None, None
        for table in _tables(path, options, need_times, whole):
            any_rows, rejected = any_rows or bool(table.lines), rejected or next(iter(table.rejected), None)
            seen |= dict.fromkeys([*(column.heading for column in table.columns), *table.labels])
            unmatched &= set(missing_columns(table, options))
            encoding = table.encoding
            yield table
        if not any_rows:
            if not rejected:
                raise _no_rows()
            raise InputError(
                f"no row can be read. Line {rejected[0]}: {rejected[1]}. Correct the rows, or put a row with a heading "
                "for each column directly above them."
            )
        if unmatched:
            error = headings.no_such_column("--column", min(unmatched), list(seen))
            raise InputError(" ".join([str(error), *encoding_hint(encoding, seen)]))


def _tables(path: Path, options: ReadOptions, need_times: bool, whole: bool) -> Iterator[Table]:
    if kind_of(path) == "database":
        from station_agent.files import database

        stored = database.read_blocks(path, options)
        cure = "Write a period with `station-agent export --db FILE --from TIME --out FILE.csv`, and use that."
        yield from _limited(stored, lambda table: len(table.lines) * len(table.columns), cure) if whole else stored
        return
    source = open_source(path, options)
    conventions = blocks.Conventions(measurements.Numbers(semicolons=source.separator == ";"), encoding=source.encoding)
    chunks = partial(read_chunks, source, options)
    for chunk in long_form.gather(_limited(chunks(), attrgetter("size"), "Split it in parts.")) if whole else chunks():
        if chunk.lines or chunk.rejected:
            yield blocks.to_table(str(path), chunk, options, conventions, chunks, need_times=need_times)


def _limited(parts: Iterable[Part], cells_in: Callable[[Part], int], cure: str) -> Iterator[Part]:
    rows = size = 0
    for part in parts:
        rows, size = rows + len(part.lines) + len(part.rejected), size + cells_in(part)
        if rows > MOST_ROWS or size > MOST_CELLS:
            raise InputError(
                f"it has over {MOST_ROWS:,} rows or {MOST_CELLS:,} cells, too many to hold at once. {cure}"
            )
        yield part


def missing_columns(table: Table, options: ReadOptions) -> list[str]:
    """The headings given with --column that a block does not have."""
    names = {column.name for column in table.columns if column.mapped}
    titles = [column.heading for column in table.columns if column.mapped]
    wanted = measurements.renamings(options)
    shared = [renaming.name for renaming in wanted]
    return [
        renaming.heading
        for renaming in wanted
        if renaming.name not in names
        or (shared.count(renaming.name) > 1 and not headings.named(renaming.heading, titles))
    ]


def _no_rows() -> InputError:
    return InputError(
        f"no table was found in its first {HEAD_ROWS:,} lines. It needs a row of headings with rows of values under it."
    )


def kind_of(path: Path) -> Literal["database", "workbook", "xle", "text"]:
    if not stat.S_ISREG(path.stat().st_mode):
        raise InputError("it is not a file. Give the path of a saved file.")
    with path.open("rb") as stream:
        start = stream.read(2048)
    if start.startswith(b"SQLite format 3\0"):
        return "database"
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    if _MARKUP.match(start):
        raise InputError("it is a web page or XML, whatever its name. Open it in Excel and save it as .xlsx or CSV.")
    return "xle" if b"<Body_xle" in start.replace(b"\0", b"") else "text"


def open_source(path: Path, options: ReadOptions) -> Source:
    kind = kind_of(path)
    if kind == "workbook":
        return _open_workbook(path, options)
    if kind == "database":
        raise InputError("it is a database, which holds no such table. Give a CSV file or a workbook.")
    if options.encoding:
        check_encoding(options.encoding)
    encoding = options.encoding or text.encoding_of(path)
    if kind == "xle":
        return Source(partial(xle.read_rows, path, encoding), encoding=encoding)

    def pieces() -> Iterator[str]:
        with path.open(encoding=encoding, errors="replace") as stream:
            yield from text.read_pieces(stream)

    separator = text.detect_separator([line[:2000] for line in islice(text.lines_of(pieces()), HEAD_ROWS)])
    return Source(
        lambda: text.split_rows(text.lines_of(pieces()), separator),
        separator,
        encoding,
        lambda first_line: text.split_runs(pieces(), separator, first_line),
    )


def _open_workbook(path: Path, options: ReadOptions) -> Source:
    from station_agent.files import workbook  # 4 MB that a station which watches text files does without

    sheets = workbook.read_sheets(path, options.sheet)
    if len(sheets) > 1:
        merits = [_merit(read_head(sheet.rows()), options) for sheet in sheets]
        sheets = [sheet for sheet, merit in zip(sheets, merits, strict=True) if merit == max(merits) > 0]
    if len(sheets) > 1:
        names = ", ".join(f"'{sheet.name}'" for sheet in sheets)
        raise InputError(f"several sheets hold tables: {names}. Choose one with --sheet NAME.")
    if not sheets:
        raise _no_rows()
    return Source(sheets[0].rows)


def _merit(head: Sequence[Row], options: ReadOptions) -> int:
    """2 for a sheet of measurements, 1 for any other table, such as a logger's settings."""
    if (start := find_start(head, options)) is None:
        return 0
    named = any(map(headings.is_indicator, start.header.headings))
    return 2 if start.certain or named or on_its_side(head, start) is not None else 1


def on_its_side(head: Sequence[Row], start: Start | None) -> int | None:
    """The column of names, if the table is transposed."""
    upright = start is not None and (start.certain or _is_long(head, start))
    return None if upright or not head else transposed.name_column(head)


def _is_long(head: Sequence[Row], start: Start) -> bool:
    """Whether the table has a row for each result. It has not if "Result" spans several columns, which are samples."""
    at, titles = start.header.roles.value, start.header.written
    if at is None:
        return False
    beside = (cell for _, cells in head[start.first_row :] for cell in cells[at + 1 : at + 2])
    spans = not any(titles[at + 1 : at + 2]) and any(map(values.is_value, beside))
    return not spans


def read_chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    rows = source.rows()
    head = read_head(rows)
    start = find_start(head, options)
    if (names := on_its_side(head, start)) is not None:
        if read_head(rows):
            raise InputError(f"a table with its samples across may have {HEAD_ROWS:,} rows and {HEAD_CELLS:,} cells.")
        if chunk := transposed.turn(head, names, options):
            yield chunk
            return
    if start is None:
        if len(head) == 1:
            raise InputError("it has only one row. It needs a row of headings with rows of values under it.")
        raise _no_rows() if head else InputError("it is empty. Export it again.")
    check_spacing(head, start, source.separator)
    body = head[start.first_row :]
    runs = chain([Run(iter(body[:-1]))], source.runs(body[-1][0])) if source.runs and body else [Run(chain(body, rows))]
    yield from Sorter(start.header, start.titles).sort(runs, options, ends=True)
