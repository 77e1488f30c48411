"""Solinst .xle files to rows.

They look like XML, but the logger software leaves & and < unescaped in site names, so tags are picked out by pattern.
No entity that the file declares is expanded.
"""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from station_agent.errors import InputError
from station_agent.files.text import LONGEST_LINE, Row

_LEAF = re.compile(r"<(\w+)>([^<]*)</")
_RECORD_START = re.compile(r"<Log(?=[\s>])")


def read_rows(path: Path, encoding: str) -> Iterator[Row]:
    """The rows that the same logger's CSV export would have."""
    parts = _parts(path, encoding)
    preamble = next(parts)
    _, *blocks = re.split(r"(?i)<(Ch\d{1,3})_data_header>", preamble)
    channels = {tag.lower(): _leaves(block) for tag, block in zip(blocks[::2], blocks[1::2], strict=True)}
    names = [html.unescape(channel.get("identification", tag)) for tag, channel in channels.items()]
    line = preamble.count("\n") + 1
    yield line, ["Date", "Time", "ms", *names]
    yield line, ["unit", "", "", *(html.unescape(channel.get("unit", "")) for channel in channels.values())]
    for record in parts:
        leaves = _leaves(record)
        yield line, [leaves.get(tag, "") for tag in ("date", "time", "ms", *channels)]
        line += record.count("\n")


def _parts(path: Path, encoding: str) -> Iterator[str]:
    """The preamble, and then each record."""
    unfinished = ""
    with path.open(encoding=encoding, errors="replace") as stream:
        while more := stream.read(LONGEST_LINE):
            parts = _RECORD_START.split(unfinished + more.replace("\0", ""))
            if max(map(len, parts)) > LONGEST_LINE:
                raise InputError(f"its header or a record is over {LONGEST_LINE:,} characters long. Export it again.")
            *whole, unfinished = parts
            yield from whole
    yield unfinished


def _leaves(text: str) -> dict[str, str]:
    return {tag.lower(): content.strip() for tag, content in _LEAF.findall(text)}
