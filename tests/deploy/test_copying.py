"""What a copy holds besides readings, what it logs for its followers, and what it keeps when a station loses it."""

import json
import shutil
import zlib
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import structs

from station_agent.commands.backup import restore
from station_agent.commands.corrections import Correct, UndoCorrection
from station_agent.commands.rejections import Reject
from station_agent.errors import InputError, StationError
from station_agent.remote.pull import codec, records
from station_agent.remote.pull.description import config_of, describe
from station_agent.remote.pull.messages import Holdings, Notebook, Page, decode_reply, encode_reply
from station_agent.remote.pull.reply import Setting, next_reply
from station_agent.store import changes, edit_log, logs
from station_agent.store.database import snapshot
from station_agent.store.rollups import roll_up
from station_agent.store.state import IDENTITY
from station_agent.times import DAY_MS, HOUR_MS, now_ms
from station_agent.weather import bulletin
from station_agent.web.description import describe as for_the_page
from station_deploy.command_client import Answer
from station_deploy.office.folder import Folder
from station_deploy.pull import fetch
from station_deploy.replica import Replica
from support.office_folder import alert_message
from support.programs import run
from support.station import LEVEL, LOW_LEVEL, SONDE, Writer, query, write_config

T0 = (now_ms() // DAY_MS - 20) * DAY_MS
READINGS = "SELECT * FROM readings ORDER BY time, channel"
ALERTS = "SELECT message FROM alert_log ORDER BY id"
NH3N = '[channels.nh3n]\nsource = "sonde"\nfield = "nh3n"\nunit = "mg/L"\nlabel = "氨氮"'
GRADING = '[grading.water]\nstandard = "gb3838"\nwater_body = "river"'
RELEASED = Path(__file__).parents[1] / "released"


class Site:
    """A station's writer and its copy, joined without a broker. `seen` is what a follower of the copy has."""

    def __init__(self, folder, *tables):
        self.folder, self.copy = folder, folder / "office" / "s1.db"
        self.copy.parent.mkdir()
        self.seen, self._cursor = {}, changes.Cursor()
        self.begin(*tables)

    def begin(self, *tables):
        self.writer = Writer(write_config(self.folder / "station", SONDE, *tables, broker="mqtt://127.0.0.1:1"))
        self.config = self.writer.station.config

    def take(self, days, **values):
        for day in days:
            self.writer.take(T0 + day * DAY_MS, **values)

    def reply(self, holdings):
        self.writer.station.store.settle()
        self.writer.station.commit()
        setting = Setting(description=describe(self.config), weather=self.config.weather_folder)
        return next_reply(self.config.database, self.config.models_folder, holdings, setting)

    def pull(self, tamper=lambda history: history):
        errand, replies = fetch("s1", self.copy.parent), []
        order = next(errand)
        with pytest.raises(StopIteration):
            while True:
                replies.append(tamper(decode_reply(self.reply(order.action.holdings))))
                order = errand.send(Answer("", encode_reply(replies[-1])))
        self._follow()
        return replies

    def _follow(self):
        sql = "SELECT time, channel, value, status FROM corrected WHERE time >= ? AND time < ?"
        with snapshot(self.copy) as db:
            settled_ms = changes.SETTLED_MS.read(db)
            while step := changes.next_span(db, self._cursor, settled_ms, 1000):
                span, self._cursor = step
                for time, channel in list(self.seen):
                    if span.start_ms <= time < span.stop_ms and channel in (span.channels or [channel]):
                        del self.seen[time, channel]
                rows = db.execute(f"{sql} AND {changes.channel_filter(span.channels)}", (span.start_ms, span.stop_ms))
                self.seen |= {row[:2]: row[2:] for row in rows}
            assert self.seen == {row[:2]: row[2:] for row in db.execute(sql, (-(2**62), settled_ms))}

    def back_up(self):
        self.writer.station.store.close()
        content = self.config.database.read_bytes()
        self.writer.restart()
        return content

    def put_back(self, content, *, renewed=True):
        self.writer.station.store.close()
        self.config.database.write_bytes(content)
        self.writer.restart()
        if renewed:
            self.writer.station.store.renew_identity()

    def levels(self):
        return [row[0] for row in query(self.copy, "SELECT value FROM readings WHERE channel = 'level' ORDER BY time")]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, LEVEL, LOW_LEVEL, NH3N, GRADING)
    yield site
    site.writer.station.store.close()


def test_the_copy_has_the_station_s_logs_messages_summaries_and_settings(site, monkeypatch):
    monkeypatch.setattr(records, "MOST_LOGGED", 2)
    for hour, level in enumerate([28, 27, 28, 27, 28, 27]):
        site.writer.take(now_ms() - (6 - hour) * HOUR_MS, level=level, nh3n=0.1 + 0.4 * hour)
    for time_ms in (T0, T0 + 1, T0 + 2):
        logs.log_grade(site.writer.station.store, time_ms, "water", 2, 1.5, "nh3n", True)
    assert len(site.pull()) > 2
    logs.log_grade(site.writer.station.store, T0 - 1, "water", 3, 2.5, "nh3n", True)  # its clock was set back
    site.pull()
    site.writer.run(roll_up(site.writer.station.store))
    for table in ("grade_log", "hourly", "retained", "(SELECT time, rule, message FROM alert_log)"):
        assert sorted(query(site.copy, f"SELECT * FROM {table}")) == sorted(site.writer.query(f"SELECT * FROM {table}"))
        assert query(site.copy, f"SELECT * FROM {table}")
    copy = Folder(site.copy.parent).copy("s1")
    assert (copy.config.bindings, copy.config.alerts, copy.lacks) == (site.config.bindings, site.config.alerts, [])
    assert copy.config.label("nh3n") == "氨氮"

    site.writer.station.store.add(now_ms() + DAY_MS, 1, 30.0, 1)  # a plan
    site.pull()
    [idle] = site.pull()
    assert not (idle.pages or idle.channels or idle.notebook) and len(encode_reply(idle)) < 300


def test_the_description_has_no_secret_address_or_path_and_brings_an_own_table(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / "ours.csv").write_text("key,unit,direction,I,II\nnh3n,mg/L,le,0.2,0.9\n")
    tables = f"""[grading.water]\nstandard = "{tmp_path}/private/ours.csv"
        [sources.probe]\ntype = "command"\nrun = ["/bin/hidden"]\nevery = "10m"
        [channels.rain]\nsource = "probe"\nfield = "rain"\nunit = "mm"\naggregate = "sum"\n"""
    site = Site(tmp_path, NH3N, tables)
    site.writer.station.store.close()
    sent = describe(site.config)
    assert not [word for word in (b"hidden", b"private", b"127.0.0.1", b"sensors/", bytes(tmp_path)) if word in sent]
    config = config_of(sent, "s1")
    assert config.bindings == site.config.bindings and config.expected_ms("rain") == 600_000


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_description_is_refused_or_usable(site, place, byte):
    sent = bytearray(describe(site.config))
    sent[place % len(sent)] = byte
    try:
        config = config_of(bytes(sent), "s1")
    except ValueError:
        return
    assert for_the_page(config).id == "s1"


def test_weather_forecasts_travel_once_and_only_for_a_model_that_takes_them(site, monkeypatch):
    def issue(day):
        bulletin.keep(site.config.weather_folder, bulletin.Bulletin(T0 + day * DAY_MS, T0, {"rain": [day, None]}))

    issue(2)
    assert not site.pull()[0].supplement.weather
    monkeypatch.setattr(records, "takes_weather", lambda _: True)
    site.pull()
    issue(3)
    assert [len(each.supplement.weather) for each in site.pull() + site.pull()] == [1, 0]
    issue(1)  # sent by the office, and late
    site.pull()
    times_ms = bulletin.issue_times_ms(site.config.weather_folder)
    pulled, own = (
        bulletin.read(each, times_ms) for each in (site.copy.with_suffix(".weather"), site.config.weather_folder)
    )
    assert list(pulled) == list(own) and len(times_ms) == 3


@pytest.mark.parametrize("renewed", [True, False], ids=["restore", "card image"])
def test_what_a_station_loses_stays_in_the_copy_and_gives_way_when_it_is_back(site, renewed):
    site.take(range(3), level=30)
    backup = site.back_up()
    site.take(range(3, 6), level=31)
    correction = Correct(channel="level", start_ms=T0 + 2 * DAY_MS, offset=0.5)
    site.writer.run(correction)
    site.writer.run(Reject(channel="level", start_ms=T0, stop_ms=T0 + DAY_MS, note="ice"))
    site.pull()
    before, identity = query(site.copy, READINGS), query(site.copy, "SELECT * FROM state WHERE key = ?", IDENTITY.key)

    site.put_back(backup, renewed=renewed)
    site.take([8], level=32)
    site.pull()
    assert query(site.copy, READINGS)[:-1] == before and site.levels()[-1] == 32
    assert "lost corrections" in Folder(site.copy.parent).copy("s1").lacks[0]
    site.writer.run(correction)  # given again, it must not count twice
    site.writer.station.store.note_change(T0, T0 + 9 * DAY_MS, [1])
    site.pull()
    assert site.levels() == [30, 30, 30.5, 31.5, 31.5, 31.5, 32.5]
    assert query(site.copy, "SELECT count(*) FROM inherited") == [(3,)]
    assert query(site.copy, "SELECT * FROM state WHERE key = ?", IDENTITY.key) == identity
    assert len(list(site.copy.with_name("earlier").iterdir())) == 1


def test_an_earlier_try_that_a_restore_brings_back_does_not_replace_the_lost_edit(site):
    def give(days):
        site.writer.run(Reject(channel="nh3n", start_ms=T0, stop_ms=T0 + days * DAY_MS, note="ice"))
        site.writer.run(Correct(channel="level", start_ms=T0, stop_ms=T0 + days * DAY_MS, drift=days))
        return site.writer.run(Correct(channel="level", start_ms=T0, stop_ms=T0 + days * DAY_MS, offset=1))

    site.take(range(5), level=30, nh3n=0.3)
    site.writer.run(UndoCorrection(give(1).correction.id))
    backup = site.back_up()
    give(4)
    site.pull()
    before = query(site.copy, READINGS)
    site.put_back(backup)
    site.pull()
    assert query(site.copy, READINGS) == before != site.writer.query(READINGS)
    give(4)
    site.pull()
    assert query(site.copy, READINGS) == before and not Folder(site.copy.parent).copy("s1").lacks


def test_an_undo_that_a_station_loses_is_told(site, capsys):
    site.take(range(2), level=30)
    for offset in (5, 0.5):
        site.writer.run(Correct(channel="level", start_ms=T0, offset=offset))
    backup = site.back_up()
    site.writer.run(UndoCorrection(1))
    site.pull()
    site.put_back(backup)
    site.pull()
    assert "in force again, in the copy too: correction 1 of level. Undo" in capsys.readouterr().err


def test_a_lost_edit_is_undone_in_the_copy_for_good(tmp_path):
    flow = '[channels.flow]\nunit = "L/s"\nderive = {kind = "rating", stage = "level", coefficient = 1, exponent = 2}'
    site = Site(tmp_path, LEVEL, flow)
    site.take([0], level=30)
    backup = site.back_up()
    site.take([1], level=30)
    site.writer.run(Correct(channel="level", start_ms=T0, offset=1))
    site.writer.run(Reject(channel="level", start_ms=T0, stop_ms=T0 + DAY_MS, note="ice"))
    site.pull()
    site.put_back(backup)
    site.pull()

    def edits():
        with snapshot(site.copy) as db:
            return edit_log.edits(db)

    for edit in edits():
        with pytest.raises(InputError, match="of ph is in force"):
            Replica(site.copy, "s1").undo_lost(edit.kind, edit.id, "ph", "chief", "")
        command = {"correction": "correct", "rejection": "reject"}[edit.kind], "--undo", edit.id, "--by", "chief"
        place = "--folder", site.copy.parent, "--station", "s1", "--broker", "mqtt://127.0.0.1:1", "--key", "unused"
        assert f"Took back {edit.kind} {edit.id}" in run("station-deploy", *command, *place).stdout
    site.writer.run(Correct(channel="level", start_ms=T0 + 5 * DAY_MS, offset=1))  # the notebook is sent again
    site.pull()
    site.writer.station.store.close()
    assert query(site.copy, "SELECT channel, value, remarks FROM readings ORDER BY channel, time") == [
        ("flow", 900, ""),
        ("flow", 961, "outdated"),
        ("level", 30, ""),
        ("level", 30, ""),
    ]
    assert [(edit.undone_by, edit.note) for edit in edits() if edit.id < 0] == [("chief", ""), ("chief", "ice")]
    assert not Folder(site.copy.parent).copy("s1").lacks


def test_a_follower_without_its_correction_is_listed_and_a_lost_one_goes_with_it(site):
    def pull(*rows, **fields):
        site.pull(lambda history: structs.replace(history, notebook=Notebook(corrections=list(rows)), **fields))
        with snapshot(site.copy) as db:
            return [(edit.id, edit.followers) for edit in edit_log.edits(db)]

    site.take([0], level=30)
    follower = CORRECTION | {"id": 2, "channel": 2, "follows": 1}
    assert pull(follower) == [(2, [])]
    assert pull(CORRECTION, follower) == [(1, ["nh3n"])]
    assert pull(CORRECTION, follower | {"shift": 2.0}, store_id="new") == [(1, ["nh3n"])]


@pytest.mark.parametrize("by_command", [True, False])
def test_a_station_gets_back_what_it_lost_from_the_copy(site, tmp_path, by_command):
    backup = site.back_up()
    site.take(range(3), level=30)
    site.writer.run(Correct(channel="level", start_ms=T0 + DAY_MS, offset=0.5))
    site.writer.run(Reject(channel="level", start_ms=T0, stop_ms=T0 + DAY_MS, note="ice"))
    site.pull()
    site.put_back(backup)
    site.pull()
    before = query(site.copy, READINGS)
    if by_command:
        site.writer.station.store.close()
        restore(site.config, site.copy, other_station=False)
        site.writer.restart()
        assert [edit.id > 0 for edit in edit_log.edits(site.writer.station.store.db)] == [True, True]
    else:
        site.put_back(site.copy.read_bytes(), renewed=False)
    site.pull()
    assert query(site.copy, READINGS) == site.writer.query(READINGS) == before
    assert not Folder(site.copy.parent).copy("s1").lacks
    site.writer.station.store.write("DELETE FROM maintenance")
    site.pull()
    assert query(site.copy, READINGS) == site.writer.query(READINGS) != before


def test_a_reply_that_asks_for_endless_work_is_given_up(site, monkeypatch):
    monkeypatch.setattr("station_deploy.copying.store.LIMIT_S", 0.1)
    many = Notebook(corrections=[CORRECTION | {"id": number, "stop": 2**50} for number in range(1, 3000)])
    page = Page([], codec.pack([(T0 + number, 1, 1.0, 1) for number in (*range(40_000), DAY_MS)]))
    with pytest.raises(StationError, match="takes more than"):
        site.pull(lambda history: structs.replace(history, notebook=many, pages=[page]))


def test_a_card_image_is_noticed_by_its_missing_readings_alone(site):
    site.take(range(2), level=30)
    backup = site.back_up()
    site.take([3], level=31)
    site.pull()
    site.put_back(backup, renewed=False)
    site.take([2, 5], level=32)
    assert site.pull()[0].supplement.started_over and site.levels() == [30, 30, 32, 31, 32]
    site.writer.station.store.move(T0 + 5 * DAY_MS, 1, HOUR_MS, verified=True)  # this is no loss
    assert not site.pull()[0].supplement.started_over and site.levels() == [30, 30, 32, 31, 32]


def test_a_new_database_with_other_numbers_and_units_mixes_nothing_up(site):
    site.take(range(2), level=30, nh3n=0.3)
    site.pull()
    site.writer.station.store.close()
    shutil.rmtree(site.config.station.data_dir)
    site.begin(NH3N, LEVEL.replace('"m"', '"cm"'))
    site.take([4], level=310, nh3n=0.4)
    site.writer.run(Correct(channel="nh3n", start_ms=T0 + 4 * DAY_MS, offset=0.1))
    site.pull()
    sql = "SELECT channel, group_concat(value) FROM readings GROUP BY 1"
    assert query(site.copy, sql) == [("level", "310.0"), ("level (m)", "30.0,30.0"), ("nh3n", "0.3,0.3,0.5")]


def test_a_copy_that_version_0_1_0_set_aside_is_taken_in(site):
    site.take([1], level=30)
    (earlier := site.copy.with_name("earlier")).mkdir()
    shutil.copy(RELEASED / "schema-1.db", old := earlier / "s1.20260101T000000.000000.db")
    shutil.copy(RELEASED / "schema-2.db", earlier / "s1.b.20260101T000000.000000.db")  # of the station s1.b
    (earlier / "s1.20250101T000000.000000.db").write_bytes(b"damaged" * 999)
    for _ in range(2):
        site.pull()
        with snapshot(old) as db:
            assert sorted(query(site.copy, READINGS)[:-1]) == sorted(db.execute(READINGS))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)
@given(st.lists(st.sampled_from(["heard", "missed", "heard twice", "pull"]), max_size=8))
def test_alerts_are_logged_once_and_in_order_whichever_way_they_come(site, steps):
    site.pull()
    store, followed = site.writer.station.store, set(query(site.copy, ALERTS))
    for step in [*steps, "pull"]:
        [(last_id,)] = query(site.copy, "SELECT coalesce(max(id), 0) FROM alert_log")
        if step == "pull":
            site.pull()
        else:
            [(count,)] = site.writer.query("SELECT count(*) FROM alert_log")
            logs.log_alert(store, T0 + count, "r", message := alert_message(site.config, "r", T0 + count))
            for _ in range(step.count("heard") + step.count("twice")):
                Replica(site.copy, "s1").keep_heard([("alerts/r", message), ("alerts/r", b"junk")], {})
        followed |= set(query(site.copy, "SELECT message FROM alert_log WHERE id > ?", last_id))
    ids = [[json.loads(row[0])["id"] for row in rows] for rows in (query(site.copy, ALERTS), site.writer.query(ALERTS))]
    assert ids[0] == ids[1] and len(followed) == len(ids[0])


def test_of_two_pulls_at_once_the_later_reply_is_dropped_and_a_reader_holds_up_neither(site):
    site.take([0], level=30)
    site.pull()
    slow = fetch("s1", site.copy.parent)
    stale = site.reply(next(slow).action.holdings)
    with snapshot(site.copy) as reader:
        site.take([1], level=31)
        site.pull()
        assert len(reader.execute(READINGS).fetchall()) == 1
    assert slow.send(Answer("", stale)).action.holdings.cursor.until_ms == T0 + DAY_MS + 1
    assert site.levels() == [30, 31]


CORRECTION = {"id": 1, "channel": 1, "start": 0, "stop": 9, "shift": 1.0, "drift": 0, "note": "", "made": 0}


@pytest.mark.parametrize(
    "fields",
    [
        {"notebook": Notebook(corrections=[CORRECTION | wrong])}
        for wrong in ({"start": "now"}, {"shift": float("inf")}, {"id": None}, {"note": None})
    ]
    + [{"pages": [Page([], codec.pack([(2**60, 1, 1.0, 1)]))]}],
)
def test_a_reply_that_would_break_the_copy_s_readers_changes_nothing(site, fields):
    site.take([0], level=30)
    site.pull(lambda history: structs.replace(history, notebook=Notebook(corrections=[CORRECTION])))
    site.take([1], level=31)
    with pytest.raises(StationError, match="cannot be used"):
        site.pull(lambda history: structs.replace(history, **fields))
    assert site.levels() == [30]


def test_a_reply_that_expands_is_refused():
    with pytest.raises(ValueError, match="too large"):
        decode_reply(zlib.compress(bytes(9 * 2**20)))


def test_an_office_of_version_0_1_0_gets_the_reply_that_it_knows(site):
    site.take([0], level=30)
    asked = b'{"store_id":"","cursor":{"until_ms":0,"change":0,"partly":[0,0]},"notebook":"","bundle_bytes":{}}'
    reply = msgspec.msgpack.decode(site.reply(msgspec.json.decode(asked, type=Holdings)))
    known = "store_id timezone channels pages cursor notebook notebook_digest bundles complete"
    assert reply.keys() >= set(known.split()) and reply["channels"] and "supplement" not in reply


def test_a_full_disk_stops_the_pull_before_the_station_is_asked(site, monkeypatch):
    monkeypatch.setattr("station_deploy.copying.store.free_bytes", lambda _: 10**6)
    with pytest.raises(StationError, match="only 1 MB left"):
        next(fetch("s1", site.copy.parent))
