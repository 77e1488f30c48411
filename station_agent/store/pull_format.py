"""What a pull asks for and what it gets. docs/remote-protocol.md describes the encoding."""

from typing import Annotated

from msgspec import Meta, Struct, field

from station_agent.records import Aggregate
from station_agent.store.changes import Cursor
from station_agent.times import END_OF_TIME_MS

PAGE_READINGS = 50_000
REPLY_BYTES = 512 * 1024  # a reply ends with the page or piece that takes it past this

Token = Annotated[str, Meta(max_length=64)]
Whole = Annotated[int, Meta(ge=-END_OF_TIME_MS, le=END_OF_TIME_MS)]

# The small tables that operators write. They travel whole, with their columns' names.
NOTEBOOK_TABLES = ("corrections", "maintenance", "dips")
Notebook = dict[str, list[dict[str, Whole | float | str | None]]]


class Holdings(Struct, frozen=True, kw_only=True):
    """What the office has already."""

    store_id: str = ""
    cursor: Cursor = field(default_factory=Cursor)
    notebook: str = ""  # its digest
    bundle_bytes: dict[str, int] = {}  # by version


class Page(Struct, frozen=True, array_like=True):
    """These readings replace all that the office has in these spans."""

    spans: list[tuple[Whole, Whole, tuple[Whole, ...] | None]]  # start, stop, and the channels if not all
    readings: bytes


class ActiveBundle(Struct, frozen=True):
    name: str
    version: str
    size: int
    offset: int  # of `piece` in the file
    piece: bytes


class History(Struct, frozen=True, kw_only=True):
    """The reply, as MessagePack."""

    store_id: Token
    timezone: str
    channels: list[tuple[Whole, str, str, Aggregate]]
    pages: list[Page]
    cursor: Cursor
    notebook: Notebook | None  # None: unchanged
    notebook_digest: Token
    bundles: list[ActiveBundle]
    complete: bool
