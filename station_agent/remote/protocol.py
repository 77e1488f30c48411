"""What the office and a station say to each other. Both sides use these definitions."""

import hashlib
import re
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.languages import Text
from station_agent.remote.pull.messages import Holdings
from station_agent.times import EARLIEST_TYPED_MS, LATEST_TYPED_MS
from station_agent.uplink import topics

LARGEST_COMMAND_BYTES = 8 * 1024
LARGEST_PAYLOAD_BYTES = 16 * 2**20
LARGEST_TABLE_BYTES = 64 * 2**20  # before it is compressed
PART_BYTES = 32 * 1024  # a reading or an alert never waits long behind one, even on a slow link
LONGEST_OUTCOME = 1000  # characters
LONGEST_NOTE, LONGEST_AUTHOR = 1000, 100  # characters
MOST_LISTED = 200  # ids in a station's list of queued commands

_SIGNED_PREFIX = b"station-agent command 1\n"  # a signature made for anything else never fits a command
_COMMAND_ID = re.compile(rb'"([0-9a-f]{32})"')
_SIGNATURE = re.compile(rb"[0-9a-f]{128}")

Instant = Annotated[int, Meta(ge=0, le=250 * 10**12)]  # UTC milliseconds
OnRecord = Annotated[int, Meta(ge=EARLIEST_TYPED_MS, le=LATEST_TYPED_MS)]


class Action(Struct, frozen=True, kw_only=True, tag_field="do", forbid_unknown_fields=True):
    lane: ClassVar[str]  # the commands of one lane run one at a time, in the order they were issued

    @property
    def subject(self) -> str | None:
        """The thing that this command changes, if an older command must then leave it alone."""
        return None


class _OnModel(Action, frozen=True):
    lane: ClassVar[str] = "models"

    name: str
    version: str

    @property
    def subject(self) -> str:
        return f"the model '{self.name}'"


class Push(_OnModel, frozen=True, tag="push"):
    """The payload is the bundle."""


class Rollback(_OnModel, frozen=True, tag="rollback"):
    """`version` is the one to go back to."""


class Ack(Action, frozen=True, tag="ack"):
    lane: ClassVar[str] = "operator"

    rule: str
    episode: str


class Normal(Action, frozen=True, tag="normal"):
    """Call the last episode that had begun by `at` normal water, or take that back."""

    lane: ClassVar[str] = "operator"

    rule: str
    at: str  # a time in ISO 8601; without an offset, the station's
    normal: bool = True


class Maintenance(Action, frozen=True, tag="maintenance"):
    lane: ClassVar[str] = "operator"

    start_ms: Instant | None  # None: end the periods that are open at `stop_ms`
    stop_ms: Instant
    channels: tuple[str, ...] = ()  # none: the whole station
    note: str = ""


class _Edit(Action, frozen=True, kw_only=True):
    lane: ClassVar[str] = "edits"

    key: Annotated[str, Meta(min_length=16, max_length=64)]  # random; of the commands with one key, one acts
    by: Annotated[str, Meta(max_length=LONGEST_AUTHOR)]
    note: Annotated[str, Meta(max_length=LONGEST_NOTE)]


class Correct(_Edit, frozen=True, kw_only=True, tag="correct"):
    channel: str
    start_ms: OnRecord
    stop_ms: OnRecord | None
    offset: float = 0.0
    drift: float = 0.0


class Reject(_Edit, frozen=True, kw_only=True, tag="reject"):
    channel: str
    start_ms: OnRecord
    stop_ms: OnRecord  # no later than when it was typed


class Dip(_Edit, frozen=True, kw_only=True, tag="dip"):
    channel: str
    time_ms: OnRecord
    value: float
    depth: bool = False
    top: float | None = None


class Undo(_Edit, frozen=True, kw_only=True, tag="undo"):
    """`channel` and `made_ms` are what the office knows of the edit, and must match."""

    kind: Literal["correction", "rejection"]
    id: int
    channel: str | None = None
    made_ms: int | None = None


class ListEdits(Action, frozen=True, tag="edits"):
    """The reply is a list of store.edit_log.Edit, as MessagePack."""

    lane: ClassVar[str] = "pulls"

    kind: Literal["correction", "rejection", "dip"]


class Send(Action, frozen=True, tag="send", omit_defaults=True):
    """The payload is the file, compressed with zlib."""

    lane: ClassVar[str] = "tables"

    file_name: str
    options: ReadOptions
    revise: bool = False
    only_sites: tuple[str, ...] = ()
    totals: Literal["start", "end"] | None = None
    # Options that an older station would pass over in `options`. It refuses this field, and so the table.
    needs: tuple[str, ...] = ()


class Configure(Action, frozen=True, tag="config"):
    """To apply, the payload is TOML."""

    lane: ClassVar[str] = "config"

    change: Literal["apply", "undo", "reset"]

    @property
    def subject(self) -> str:
        return "the configuration"


class Weather(Action, frozen=True, tag="weather"):
    """The payload is a weather.bulletin.Bulletin, as JSON."""

    lane: ClassVar[str] = "tables"


class Pull(Action, frozen=True, tag="pull"):
    lane: ClassVar[str] = "pulls"

    holdings: Holdings


AnyEdit = Correct | Reject | Dip | Undo
AnyAction = Push | Rollback | Ack | Normal | Maintenance | AnyEdit | ListEdits | Send | Weather | Configure | Pull


class Blob(Struct, frozen=True):
    """Bytes that travel in numbered parts."""

    size: Annotated[int, Meta(ge=1, le=LARGEST_PAYLOAD_BYTES)]
    sha256: str

    @classmethod
    def of(cls, content: bytes) -> "Blob":
        return cls(len(content), hashlib.sha256(content).hexdigest())

    @property
    def part_count(self) -> int:
        return -(-self.size // PART_BYTES)


class Command(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    station: str
    nonce: str
    issued_ms: Instant
    expires_ms: Instant
    action: AnyAction
    payload: Blob | None = None


class Outcome(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The message on outcomes/<id>."""

    id: str
    state: Literal["done", "refused"]
    message: Annotated[str, Meta(max_length=LONGEST_OUTCOME)]
    message_zh: Annotated[str, Meta(max_length=LONGEST_OUTCOME)] | None = None  # of an edit, for the office's page
    time: str
    action: str | None = None  # these two only where the signature held
    issued_ms: Instant | None = None
    reply: Blob | None = None  # sent on replies/<id>/<part> before this
    repeated: bool = False  # it came again and was not run again
    not_taken: int | None = None  # of a `send`: the readings that were rejected or conflicting
    clock_behind_ms: int | None = None  # of a `maintenance`: how far the station's clock was taken to be behind


class RemoteState(Struct, frozen=True, kw_only=True):
    """The retained message on `remote`."""

    versions: dict[str, list[str]] = {}  # of each model: the active one, then those it can go back to
    # The latest, and those of all the commands that the broker still holds. The ledger keeps fewer than this.
    outcomes: Annotated[list[Outcome], Meta(max_length=250)] = []


def parts_of(content: bytes) -> list[memoryview]:
    """Cut a payload into parts. They are views, so one bundle for a thousand stations is in memory once."""
    return [memoryview(content)[at : at + PART_BYTES] for at in range(0, len(content), PART_BYTES)]


def command_id(message: bytes) -> str:
    """A digest of the whole message. It covers the signature, so a forgery can never take a real command's id."""
    return hashlib.sha256(message).hexdigest()[:32]


def queue_list_topic(station: str) -> str:
    """Where the office lists a station's queued commands. With two levels, it is not mistaken for a command."""
    return topics.command(station, "queue", "ids")


def listed_ids(payload: bytes) -> list[str]:
    """The command ids in that list, which is a JSON array. Anything else in it is ignored."""
    return list(dict.fromkeys(key.decode() for key in _COMMAND_ID.findall(payload)))[-MOST_LISTED:]


def signed_bytes(body: bytes) -> bytes:
    return _SIGNED_PREFIX + body


def join(body: bytes, signature: bytes) -> bytes:
    return body + b"\n" + signature.hex().encode()


def split(message: bytes) -> tuple[bytes, bytes]:
    """The body and its signature."""
    if len(message) > LARGEST_COMMAND_BYTES:
        raise InputError(
            Text(
                f"It is larger than any command ({LARGEST_COMMAND_BYTES // 1024} KiB).",
                f"其大小超过了命令的上限（{LARGEST_COMMAND_BYTES // 1024} KiB）。",
            )
        )
    body, _, signature = message.rpartition(b"\n")
    if not body or not _SIGNATURE.fullmatch(signature):
        raise InputError(Text("It is not signed.", "命令没有签名。"))
    return body, bytes.fromhex(signature.decode())


def read_command(message: bytes) -> Command:
    """Decode a command, without checking its signature."""
    try:
        return msgspec.json.decode(split(message)[0], type=Command)
    except RecursionError:
        raise InputError(Text("It is nested more deeply than any command.", "命令的嵌套层数过多。")) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        place = re.search(r"at `\$\.([\w.]+)", str(error))
        what = (
            Text(f"its field '{place[1]}'", f"其字段“{place[1]}”")
            if place
            else Text("one of its fields", "其中某个字段")
        )
        raise InputError(
            Text(
                f"This station-agent does not know the command, or does not take {what}. Upgrade it.",
                f"本站的 station-agent 无法识别该命令，或不接受{what.zh}。请升级本站程序。",
            )
        ) from None


def action_name(action: Action) -> str:
    return str(action.__struct_config__.tag)
