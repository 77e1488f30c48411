"""The office's copy of a station's database. Each reply is applied whole or not at all, with the cursor after it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from station_agent.config.lineage import consequences
from station_agent.errors import InputError
from station_agent.remote.pull import records
from station_agent.remote.pull.description import DESCRIPTION, config_of
from station_agent.remote.pull.messages import PULLED, History, Holdings, PullProgress, Supplement
from station_agent.store import changes, edit_log, queries
from station_agent.store.database import snapshot
from station_agent.store.edit_log import Edit, Kind
from station_agent.store.event_notes import NORMAL
from station_agent.store.state import OWNER, SPIKES_MARKED_FROM_MS, TARGET_IS, Owner
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, now_ms, parse_zone
from station_agent.uplink import topics
from station_deploy.copying import channels, earlier, logs, notebook, readings
from station_deploy.copying.store import bring_up_to_date, check_room, progress_of, wanted, writing
from station_deploy.health import read_report

_LONGEST_NAME = 500
_MOST_NAMED = 10


class Applied(Struct, frozen=True):
    readings: int
    current_to_ms: int | None = None
    restored: str | None = None  # if the station's database is new or restored: what to tell the user


class Replica:
    """The file is made when there is something to put in it, and is open only while it is used."""

    def __init__(self, path: Path, station: str) -> None:
        self.path = path
        self._station = station

    def holdings(self) -> Holdings:
        """What to ask the station with."""
        if not self.path.exists():
            return Holdings(mark=b"", retained=records.digest({}))
        with snapshot(self.path) as db:
            held = wanted(progress_of(self.path, db), db)
            return structs.replace(held, mark=held.mark or b"", retained=records.digest(records.shown(db)))

    def apply(self, history: History, asked: Holdings, asked_ms: int) -> Applied | None:
        """None: another pull has written to the copy since it `asked`, so this reply does not fit it."""
        try:
            parse_zone(history.timezone)
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from None
        check_room(self.path)
        with writing(self.path, self._station) as store:
            before, last_change = PULLED.read(store.db), changes.last_change(store.db)
            if _place(before.holdings) != _place(asked):
                return None
            if before.holdings.store_id and before.pulled_ms is None:  # version 0.1.0 wrote last, and logs no changes
                store.note_change(
                    BEGINNING_MS, END_OF_TIME_MS, [each.id for each in queries.channels(store.db).values()]
                )
            applied = self._apply(store, history, before.holdings)
            holdings = Holdings(
                store_id=history.store_id,
                cursor=history.cursor,
                notebook=history.notebook_digest,
                mark=history.supplement.mark if history.supplement else None,
            )
            current_to_ms = asked_ms if history.complete else before.current_to_ms
            store.put(PULLED, PullProgress(holdings, history.complete, now_ms(), current_to_ms))
            bring_up_to_date(store, last_change)
        return structs.replace(applied, current_to_ms=current_to_ms)

    def keep_heard(self, logged: list[tuple[str, bytes]], present: Mapping[str, bytes]) -> None:
        """Write what the service has heard: alerts and grades for the logs, and the present message of any topic."""
        check_room(self.path)
        with writing(self.path, self._station) as store:
            if logs.HEARD_FROM_MS.find(store.db) is None:
                store.put(logs.HEARD_FROM_MS, now_ms())
            logs.add_heard_alerts(store, [payload for topic, payload in logged if topics.is_alert(topic)])
            logs.retain(store, present)
            if PULLED.read(store.db).holdings.mark is None:  # otherwise pulls bring the rest
                for topic, payload in logged:
                    if topic.startswith(topics.GRADES):
                        logs.add_heard_grade(store, topic, payload)
                if name := read_report(present.get(topics.STATUS, b"")).name:
                    store.put(logs.NAME, name[:_LONGEST_NAME])

    def undo_lost(self, kind: Kind, number: int, channel: str | None, by: str, note: str) -> str:
        """Take back a correction or rejection that the station has lost, and say what was done."""
        with writing(self.path, self._station) as store:
            last_change = changes.last_change(store.db)
            in_force = (each for each in edit_log.edits(store.db) if each.undone_ms is None and each.concerns(channel))
            edit = next((each for each in in_force if (each.kind, each.id) == (kind, number) and number < 0), None)
            if edit is None:
                of_channel = f" of {channel}" if channel else ""
                raise InputError(f"No {kind} {number}{of_channel} is in force in {self.path}. Check the list.")
            notebook.undo_lost(store, edit, by, note)
            derived = self._outdate_derived(store, edit) if kind == "correction" else ""
            bring_up_to_date(store, last_change)
        return f"Took back {kind} {number} of {edit.channel} in {self.path}.{derived}"

    def _outdate_derived(self, store: Store, undone: Edit) -> str:
        """Set aside what the station derived with this correction and then lost, and say so."""
        try:
            names = consequences(config_of(DESCRIPTION.read(store.db), self._station), undone.channel)[1]
        except ValueError:
            return " The station's settings are not known here. Reject what it derived from that channel by a curve."
        ids = [each.id for name, each in queries.channels(store.db).items() if name in names]
        count = readings.outdate_inherited(store, undone.start_ms, undone.stop_ms or END_OF_TIME_MS, ids)
        said = f" {count:,} readings of {', '.join(names)} cannot be derived again. They are now flagged `outdated`."
        return said if count else ""

    def _apply(self, store: Store, history: History, held: Holdings) -> Applied:
        more, lost, undone = history.supplement, None, set()
        if held.store_id not in ("", history.store_id) or (more and more.started_over):
            lost = earlier.inherit(store)
            undone = {each.name for each in edit_log.edits(store.db) if each.undone_ms is not None}
        if not (more and more.same_tables):
            store.put(channels.NUMBERS, channels.adopt(store, history.channels))
            if history.normal != NORMAL.read(store.db):
                store.put(NORMAL, history.normal)
        numbers = channels.NUMBERS.read(store.db)
        if history.spikes_marked_from_ms is not None:
            store.put(SPIKES_MARKED_FROM_MS, history.spikes_marked_from_ms)
            readings.keep_dates(store, history.timezone)
        store.put(OWNER, Owner(self._station, history.timezone))
        readings.mark_outdated(store, history, numbers)
        if history.notebook is not None:
            notebook.replace_notebook(store, history.notebook, numbers, lost or notebook.lost_rows(store.db))
        count = sum(readings.replace_page(store, page, numbers) for page in history.pages)
        earlier.take_in_earlier(store, self.path)
        if more:
            self._supplement(store, more, upgraded=held.store_id == history.store_id and held.mark is None)
        elif DESCRIPTION.find(store.db):  # it has gone back to version 0.1.0
            store.forget(DESCRIPTION)
        return Applied(count, restored=_restored(store, earlier.set_aside(store, self.path), undone) if lost else None)

    def _supplement(self, store: Store, more: Supplement, *, upgraded: bool) -> None:
        if more.description is not None:
            store.put(DESCRIPTION, more.description)
            with suppress(ValueError):  # readings matter more, and `Copy.lacks` tells of it
                described = config_of(more.description, self._station).channels
                store.put(TARGET_IS, {name: each.way_up for name, each in described.items() if each.way_up})
        if more.retained is not None:
            logs.retain(store, more.retained, all_there_are=True)
        logs.add_pulled_alerts(store, more.alerts)
        logs.add_grades(store, more.grades, first=upgraded)


def _place(holdings: Holdings) -> object:
    return holdings.store_id, holdings.cursor, holdings.notebook, holdings.mark or b""


def _restored(store: Store, kept: Path, undone: set[edit_log.Name]) -> str:
    """`undone` are the edits that had been taken back before the restore."""
    back = [each for each in edit_log.edits(store.db) if each.undone_ms is None and each.name in undone]
    named = ", ".join(f"{each.kind} {each.id} of {each.channel}" for each in back[:_MOST_NAMED])
    others = f" and {len(back) - _MOST_NAMED} more" if len(back) > _MOST_NAMED else ""
    lost = notebook.lost_rows(store.db)
    edits = sum(
        not (row["follows"] or row.get("undone")) for table in ("corrections", "maintenance") for row in lost[table]
    )
    again = (
        f" It has lost {edits} of its corrections, rejections and maintenance periods. The copy applies them up to its "
        "last reading; give again those that still hold."
    )
    return (
        f"It has a new or restored database. The copy keeps what the station has lost. Its earlier state is in {kept}."
        + (again if edits else "")
        + (f" What had been undone is in force again, in the copy too: {named}{others}. Undo it again." if back else "")
    )
