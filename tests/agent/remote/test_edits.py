"""The office's edits on the station: each acts once, and an undo never hits another."""

import shutil
from pathlib import Path

import pytest

from station_agent.commands import edit_numbers
from station_agent.errors import InputError
from station_agent.records import Sample
from station_agent.remote.edits import edit
from station_agent.store.edit_log import edits
from station_agent.store.retention import prune_slice
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, now_ms
from station_deploy.edit_actions import Signed, correct, dip, reject, undo
from support.station import LEVEL, SONDE, Agent

FLOW = '[channels.flow]\nunit = "L/s"\nderive = {kind = "rating", stage = "level", coefficient = 100, exponent = 2}'
T0 = (now_ms() // DAY_MS - 30) * DAY_MS
DUTY = Signed("duty", "checked")


def run(writer, action, issued_ms=None):
    return writer.run(edit(writer.station, action, issued_ms or now_ms(), waited=bool(issued_ms)))


def offset(amount):
    return correct(DUTY, "level", T0, None, amount, 0)


def replace_database(writer, backup):
    writer.station.store.close()
    shutil.copyfile(backup, writer.station.config.database)
    writer.restart()


@pytest.mark.parametrize("commits", [0, 1, 2])
def test_an_edit_that_is_cut_off_at_any_commit_acts_once(make_writer, commits):
    writer = make_writer(SONDE, LEVEL, FLOW)
    writer.station.take([Sample("sonde", T0 + n * MINUTE_MS, {"level": 1.0}, True) for n in range(1400)])
    writer.station.commit()
    for action, flow in ((offset(1), 400), (undo(DUTY, "correction", 1 + (not commits), None, None), 100)):
        task = edit(writer.station, action, now_ms(), waited=False)
        for _ in range(commits):
            next(task)
            writer.station.commit()
        next(task, None)  # written, and never committed
        task.close()
        writer.restart()
        for _ in range(2):
            run(writer, action)
        assert {value for value, _ in writer.rows("flow")} == {flow}
    [made] = edits(writer.station.store.db)
    assert (made.by, made.note, made.undone_by) == ("duty", "checked", "duty")


def test_an_edit_that_comes_again_does_not_take_back_what_was_done_since(make_writer):
    writer = make_writer(SONDE, LEVEL)
    first = [offset(1), reject(DUTY, "level", T0, None, T0 + HOUR_MS), dip(DUTY, "level", T0, 5, None, depth=False)]
    later = [undo(Signed("chief", "no"), kind, 1, None, None) for kind in ("correction", "rejection")]
    for action in (*first, *later, dip(DUTY, "level", T0, 6, None, depth=False), *first):
        run(writer, action)
    found = [
        (each.kind, each.by, each.undone_by, each.undone_note, each.value) for each in edits(writer.station.store.db)
    ]
    assert found == [
        ("correction", "duty", "chief", "no", None),
        ("rejection", "duty", "chief", "no", None),
        ("dip", "duty", "", "", 6),
    ]


@pytest.mark.parametrize("kind", ["correction", "rejection"])
def test_an_undo_never_hits_the_edit_that_came_after_a_restore(make_writer, tmp_path, kind):
    def make(amount):
        run(writer, offset(amount) if kind == "correction" else reject(DUTY, "level", T0, None, T0 + amount))
        return edits(writer.station.store.db)[0]

    writer = make_writer(SONDE, LEVEL)
    writer.query("VACUUM INTO ?", str(tmp_path / "backup.db"))
    meant = make(1)
    replace_database(writer, tmp_path / "backup.db")
    assert make(2).id == 2
    with pytest.raises(InputError, match=f"No {kind} 1 is in force"):
        run(writer, undo(DUTY, kind, 1, None, None))

    (writer.station.config.station.data_dir / edit_numbers.FILE_NAME).unlink()  # a new card
    replace_database(writer, tmp_path / "backup.db")
    assert make(3).id == 1
    for channel, made_ms, queued_ms in ((None, meant.made_ms, None), (None, None, meant.made_ms), ("ph", None, None)):
        with pytest.raises(InputError, match="not the one that was meant"):
            run(writer, undo(DUTY, kind, 1, channel, made_ms), queued_ms)
    assert edits(writer.station.store.db)[0].undone_ms is None


@pytest.mark.parametrize("command", ["correct", "reject"])
def test_an_undo_on_the_station_is_held_to_the_channel_that_it_names(make_writer, command):
    writer = make_writer(SONDE, LEVEL, FLOW, '[channels.ph]\nsource = "sonde"\nfield = "ph"')
    run(writer, offset(1) if command == "correct" else reject(DUTY, "level", T0, None, T0 + 1))
    agent = Agent(writer.station.config.path)
    assert "not ph" in agent.command(command, "ph", "--undo", 1, expect=2).stderr
    assert "Took back" in agent.command(command, "level", "--undo", 1).stdout


def test_the_numbers_of_format_1_are_counted_on_from(make_writer):
    writer = make_writer(SONDE, LEVEL)
    stored = Path(__file__).parents[2] / "released" / "edit-numbers-1.json"
    shutil.copyfile(stored, writer.station.config.station.data_dir / edit_numbers.FILE_NAME)
    assert run(writer, offset(1)).startswith("Correction 8:")
    assert run(writer, reject(DUTY, "level", T0, None, T0 + 1)).startswith("Rejection 4:")


def test_an_edit_of_what_retention_has_deleted_works_or_says_why_not(make_writer):
    tips = '[channels.tips]\nsource = "sonde"\nfield = "tips"\nexpect_every = "1d"\n'
    rain = '[channels.rain]\nunit = "mm"\nderive = {kind = "counter", counter = "tips", per_count = 0.2}\n'
    writer = make_writer(SONDE, LEVEL, FLOW, tips, rain)
    for day in range(12):
        writer.take(T0 + day * DAY_MS, level=1.0, tips=float(day))
    while prune_slice(writer.station.store, T0 + 10 * DAY_MS, []):
        pass
    said = run(writer, reject(DUTY, "tips", T0, None, T0 + HOUR_MS))
    assert "copy follows in full" in said and "Check the times" not in said
    assert writer.query("SELECT max(stop) FROM maintenance") == [(T0 + HOUR_MS + DAY_MS,)]
    assert "Retention has deleted" in run(writer, dip(DUTY, "level", T0, 1.1, None, depth=False))
    with pytest.raises(InputError, match="flow cannot be derived again") as refusal:
        run(writer, correct(DUTY, "level", T0, T0 + DAY_MS, 1, 0))
    assert "保留期限" in refusal.value.args[0].zh
