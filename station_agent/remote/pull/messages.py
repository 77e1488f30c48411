"""What a pull asks for and what it gets. docs/remote-protocol.md describes the encoding."""

import zlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from station_agent.records import Aggregate
from station_agent.store.changes import Cursor
from station_agent.store.state import Entry
from station_agent.times import END_OF_TIME_MS

PAGE_READINGS = 50_000
REPLY_BYTES = 512 * 1024  # a reply ends with the page or piece that takes it past this

# The office refuses a reply that goes past any of these, before it has taken the memory.
MOST_PAGES = 10  # bounds the time that one reply takes, however well its readings compress
MOST_PAGE_READINGS = 3 * PAGE_READINGS  # its share, the readings dated in the future, and room to spare
MOST_SPANS = 2000
MOST_CHANNELS = 2000
MOST_LOGGED = 10_000  # alerts, grades or weather forecasts
_LARGEST_UNPACKED_BYTES = 8 * 2**20
_MOST_TOPICS = 10_000
_MOST_MODELS = 100
_MOST_NOTEBOOK_ROWS = 20_000

Token = Annotated[str, Meta(max_length=64)]
Whole = Annotated[int, Meta(ge=-END_OF_TIME_MS, le=END_OF_TIME_MS)]
_Channels = Annotated[tuple[Whole, ...], Meta(max_length=MOST_CHANNELS)]
_Row = Annotated[dict[str, Whole | float | str | None], Meta(max_length=16)]
_Rows = Annotated[list[_Row], Meta(max_length=_MOST_NOTEBOOK_ROWS)]
_Name = Annotated[str, Meta(max_length=1000)]
_Time = Annotated[int, Meta(ge=0, le=250 * 10**12)]
AlertRow = tuple[_Time, bytes]  # when it was logged, and the message
GradeRow = tuple[_Time, _Name, Annotated[int, Meta(ge=0, le=100)] | None, float | None, str, Whole]  # as in `grade_log`


class Notebook(Struct, frozen=True):
    """The small tables that operators write. They travel whole, with their columns' names."""

    corrections: _Rows = []
    maintenance: _Rows = []
    dips: _Rows = []
    edit_log: _Rows = []


class Holdings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the office has already."""

    store_id: str = ""
    cursor: Cursor = field(default_factory=Cursor)
    notebook: str = ""  # its digest
    bundle_bytes: dict[str, int] = {}  # by version
    # These two ask for a `Supplement`. An office of version 0.1.0 sends neither, and such a station passes over both.
    mark: bytes | None = None  # of the last supplement; empty before the first
    retained: bytes = b""  # the digest of the copy's alerts, grades and forecasts


class PullProgress(Struct, frozen=True):
    holdings: Holdings
    complete: bool
    pulled_ms: int | None = None  # when the last reply came, by the office's clock
    current_to_ms: int | None = None  # when the last reply that was complete was asked for


PULLED = Entry("pull", PullProgress, PullProgress(Holdings(), complete=True))  # only in the office's copy


class Page(Struct, frozen=True, array_like=True):
    """These readings replace all that the office has in these spans."""

    # Start, stop, and the channels if not all.
    spans: Annotated[list[tuple[Whole, Whole, _Channels | None]], Meta(max_length=MOST_SPANS)]
    readings: bytes


class ActiveBundle(Struct, frozen=True):
    name: Annotated[str, Meta(max_length=200)]
    version: Token
    size: int
    offset: int  # of `piece` in the file
    piece: bytes


class Supplement(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a reply holds besides readings, notebook and models. Whatever is None or empty has not changed."""

    mark: Annotated[bytes, Meta(max_length=500)]  # says how far the office has come, and only the station reads it
    may_write: bool = False  # the key that signed the pull may give other commands too
    started_over: bool = False  # the database has its old identity, but has lost some of what it had sent
    same_tables: bool = False  # `channels` and `normal` are as before, and are left empty
    description: bytes | None = None
    retained: Annotated[dict[_Name, bytes], Meta(max_length=_MOST_TOPICS)] | None = None
    alerts: Annotated[list[AlertRow], Meta(max_length=MOST_LOGGED)] = []
    grades: Annotated[list[GradeRow], Meta(max_length=MOST_LOGGED)] = []
    weather: Annotated[list[bytes], Meta(max_length=MOST_LOGGED)] = []


class History(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The reply, as MessagePack. One with a supplement is then compressed with zlib."""

    store_id: Token
    timezone: Token
    channels: Annotated[list[tuple[Whole, str, str, Aggregate]], Meta(max_length=MOST_CHANNELS)]
    pages: Annotated[list[Page], Meta(max_length=MOST_PAGES)]
    cursor: Cursor
    notebook: Notebook | None  # None: unchanged
    notebook_digest: Token
    bundles: Annotated[list[ActiveBundle], Meta(max_length=_MOST_MODELS)]
    complete: bool
    spikes_marked_from_ms: Whole | None = None  # None: a station of schema 1, which marks none
    # Derived again on the station, and deleted there before the office had pulled the new values.
    outdated: Annotated[list[tuple[Whole, Whole, _Channels]], Meta(max_length=MOST_SPANS)] = []
    # The first and last time of each episode that an operator has called normal water.
    normal: Annotated[list[tuple[Whole, Whole]], Meta(max_length=MOST_SPANS)] = []
    supplement: Supplement | None = None


def encode_reply(history: History) -> bytes:
    plain = msgspec.msgpack.encode(history)
    return zlib.compress(plain) if history.supplement else plain


def decode_reply(reply: bytes) -> History:
    """Raises ValueError or RecursionError for anything that `encode_reply` did not make."""
    if reply.startswith(b"x"):  # as zlib's header does, and no map
        reader = zlib.decompressobj()
        try:
            reply = reader.decompress(reply, _LARGEST_UNPACKED_BYTES)
        except zlib.error as error:
            raise ValueError(f"it is damaged: {error}") from None
        if not reader.eof:
            raise ValueError("it is cut short or too large")
    return msgspec.msgpack.decode(reply, type=History)
