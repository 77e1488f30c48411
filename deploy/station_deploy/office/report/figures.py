"""All that a report says of one station's month, in no language. An approval stores it, so a new field needs a default.

A list named `daily...` has an item for each day of the month.
"""

from typing import Literal

from msgspec import Struct

from station_agent.forecasting.long_range.message import Month as Standing
from station_agent.forecasting.long_range.way_up import TargetIs
from station_agent.languages import Text
from station_agent.records import Aggregate
from station_deploy.office.report.settings import Rules

# "held": an analyser that repeats its result, which is stored only when it changes and once a day.
# "absent": the channel was installed after the month or removed before it, so nothing was due.
IntervalIs = Literal["stated", "inferred", "held", "unknown", "absent"]


class Note(Struct, frozen=True, array_like=True):
    en: str
    zh: str

    @classmethod
    def of(cls, text: Text) -> "Note":
        return cls(str(text), text.zh)

    @property
    def text(self) -> Text:
        return Text(self.en, self.zh)


class ChannelMonth(Struct, kw_only=True):
    name: str
    label: str
    unit: str
    aggregate: Aggregate
    interval_ms: int | None
    interval_is: IntervalIs
    due: int | None
    received: int
    valid: int
    # How many of those due were received, and valid. A burst of extra readings does not make up for an outage.
    due_received: int | None
    due_valid: int | None
    failed: int
    maintenance: int
    rejected: int
    spikes: int
    non_detects: int
    # Of all valid readings, as they are stored.
    low: float | None
    mean: float | None
    high: float | None
    low_ms: int | None
    high_ms: int | None
    value: float | None  # the month's total, its last value, or the mean of its days
    enough: bool  # whether the readings cover enough of the month for that value to stand for it
    daily: list[float | None]  # by the station's own rule
    daily_valid: list[int]
    daily_low: list[float | None]
    daily_high: list[float | None]
    alert_limits: list[float]
    digest: str  # of its readings, to notice a change that moves no figure


class IndicatorMonth(Struct, kw_only=True):
    """Values are in the standard's unit."""

    key: str
    name_en: str
    name_zh: str
    unit: str
    channel: str | None  # None: required, and not measured
    limits: list[list[float]]  # of every class, for each side
    target_limits: list[float]  # two for a range
    at_least: bool  # its limit is a minimum, as oxygen's
    valid: int = 0
    days: int = 0  # with enough valid readings
    days_needed: int = 0
    value: float | None = None  # the assessment value; None with too few data
    water_class: int | None = None
    class_unrounded: int | None = None
    class_at_worst: int | None = None  # with non-detects at their limit, and ">x" as anything over x
    multiple: float | None = None  # by which it exceeds the target's limit
    modelled: bool = False
    readings_over: int = 0  # valid readings that fail the target, spikes included
    days_over: int = 0  # on which there was one
    unusable_over: int = 0  # failed, rejected or taken in maintenance
    worst: float | None = None
    worst_class: int | None = None
    worst_ms: int | None = None
    daily: list[float | None] = []
    daily_mean: list[float | None] = []  # the same, unrounded
    daily_class: list[int | None] = []
    daily_low: list[float | None] = []
    daily_high: list[float | None] = []


class Graded(Struct, frozen=True):
    water_class: int | None = None
    or_worse: bool = False


class Assessment(Struct, kw_only=True):
    name: str
    standard: str
    title: str
    labels: list[str]
    target: int
    of_indicators: int  # how many the standard assesses
    grade: Graded
    verdict: Literal["meets", "fails", "unknown"]
    decided_by: list[str]
    missing: list[str]
    pollutants: list[tuple[str, float | None]]  # the main ones, each with its multiple of the acceptable class's limit
    indicators: list[IndicatorMonth]
    daily: list[Graded]
    last_month: Graded = Graded()
    last_year: Graded = Graded()


class Level(Struct, kw_only=True):
    channel: str
    way_up: TargetIs | None
    way_up_guessed: bool  # from the channel's name
    mean: float | None  # of the days; None with too few data
    days: int
    last_month: float | None
    last_month_days: int
    last_year: float | None
    last_year_days: int
    standing: Standing | None


class AlertEpisode(Struct, frozen=True, kw_only=True):
    rule: str
    severity: str
    start_ms: int
    stop_ms: int | None  # None: open when the month ended
    message: str
    late: bool


class Outage(Struct, frozen=True, kw_only=True):
    channels: tuple[str, ...]
    start_ms: int
    stop_ms: int
    silent: bool  # False: readings came, and none was valid


class Edit(Struct, frozen=True, kw_only=True):
    """The part of an operator's record that lies in the month."""

    kind: Literal["maintenance", "rejection", "correction", "dip"]
    channels: tuple[str, ...]
    start_ms: int
    stop_ms: int | None
    note: str
    by: str = ""
    # What a correction adds at its start and at its end; a dip's value and the sensor's.
    first: float | None = None
    second: float | None = None


class StationMonth(Struct, kw_only=True):
    station: str
    name: str
    month: str
    timezone: str
    store_id: str
    rules: Rules
    behind: bool  # the copy is not known to reach the month's end
    reaches_ms: int | None  # how far it does, if it is behind
    notes: list[Note]
    channels: list[ChannelMonth]
    assessments: list[Assessment]
    levels: list[Level]
    alerts: list[AlertEpisode]
    alerts_whole: bool  # False: the copy has no record of them for some or all of the month
    outages: list[Outage]
    edits: list[Edit]
