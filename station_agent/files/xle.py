"""Solinst .xle files to rows.

They look like XML, but the logger software leaves & and < unescaped in site names, so tags are picked out by pattern.
Nothing is expanded, whatever the file declares.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from station_agent.errors import InputError
from station_agent.files.text import MOST_COLUMNS, Row

LARGEST_MB = 100
_LEAF = re.compile(r"<(\w+)>([^<]*)</")


def read_rows(path: Path, encoding: str) -> Iterator[Row]:
    """The rows that the same logger's CSV export would have."""
    if path.stat().st_size > LARGEST_MB << 20:
        raise InputError(f"it is over {LARGEST_MB} MB. Export it as CSV.")
    preamble, _, data = path.read_text(encoding, errors="replace").partition("<Data>")
    _, *parts = re.split(r"(?i)<(Ch\d+)_data_header>", preamble, maxsplit=MOST_COLUMNS)
    channels = {tag.lower(): _leaves(block) for tag, block in zip(parts[::2], parts[1::2], strict=True)}
    names = [channel.get("identification", tag) for tag, channel in channels.items()]
    line = preamble.count("\n") + 1
    yield line, ["Date", "Time", "ms", *names]
    yield line, ["unit", "", "", *(channel.get("unit", "") for channel in channels.values())]
    before, *logs = re.split(r"<Log\b", data)
    line += before.count("\n")
    for log in logs:
        leaves = _leaves(log)
        yield line, [leaves.get(tag, "") for tag in ("date", "time", "ms", *channels)]
        line += log.count("\n")


def _leaves(text: str) -> dict[str, str]:
    return {tag.lower(): content.strip() for tag, content in _LEAF.findall(text)}
