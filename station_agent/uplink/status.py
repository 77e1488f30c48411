"""The message on `status`, which `station-agent status` and the station page show too."""

import msgspec
from msgspec import Struct, structs

from station_agent.alerts.rules import Severity

LOW_MB, LOW_DAYS = 100, 60  # below either, the disk counts as nearly full


class ChannelStatus(Struct, kw_only=True):
    unit: str
    time: str | None = None
    value: float | None = None
    flag: int | None = None
    marks: list[str] = []  # as on `readings`
    age_s: int | None = None
    stale: bool = False
    maintenance: bool = False


class ModelStatus(Struct, kw_only=True):
    version: str
    kind: str
    method: str
    trained_until: str | None
    skill: float | None = None  # running, against persistence


class OpenAlert(Struct, kw_only=True):
    rule: str
    episode: str
    severity: Severity
    time: str
    message: str
    acknowledged: bool


class Disk(Struct, kw_only=True):
    free_mb: int
    database_mb: float
    days_left: int | None  # at the database's recent growth; None until two days of it have been seen
    writable: bool = True


class Backlog(Struct, kw_only=True):
    alerts: int = 0
    messages: int = 0  # in the outbox, alerts included
    readings_s: int = 0  # the age of the oldest reading not yet sent


class Status(Struct, kw_only=True):
    station: str
    name: str | None
    online: bool  # False after a clean stop, and in the last will
    last_will: bool = False  # the broker published this for a station that vanished; all else in it is as old as `time`
    abridged: bool = False  # some lists are left empty, to fit a last will or the broker's packet size
    time: str
    timezone: str | None = None
    version: str
    next_s: int | None = None  # the next status is due within this time
    uptime_s: int | None = None
    broker_connected: bool | None = None
    clock_verified: bool
    data_age_s: int | None  # of the newest reading
    battery: float | None
    disk: Disk
    backlog: Backlog
    open_alerts: list[OpenAlert]
    models: dict[str, ModelStatus]
    grades: dict[str, str]  # each in a sentence
    channels: dict[str, ChannelStatus]
    from_office: list[str] = []  # what `station-deploy config` has changed
    problems: list[str]  # sentences in the station's language
    counters: dict[str, int]  # since the database was made, less up to an hour for each crash


def encoded(status: Status, room_bytes: int) -> bytes:
    """The status as JSON. Where that would not fit, its lists are emptied, the least important first."""
    for field in ("channels", "counters", "from_office", "models", "grades", "problems", "open_alerts"):
        if len(payload := msgspec.json.encode(status)) <= room_bytes:
            return payload
        status = structs.replace(status, abridged=True, **{field: type(getattr(status, field))()})
    return msgspec.json.encode(status)


def as_will(status: Status, room_bytes: int) -> bytes:
    """The last will. It is fixed on connecting and may be published weeks later, so it has no readings or grades."""
    will = structs.replace(status, online=False, last_will=True, abridged=True, channels={}, grades={})
    return encoded(will, room_bytes)
