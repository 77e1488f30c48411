import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from station_agent.child import Child
from station_agent.importing.watching import WatchJob
from station_agent.tasks import Tasks
from support.importing import Desk, rows_every
from support.simulated_writer import in_this_process
from support.station import LOW_LEVEL, Agent, Writer
from support.waiting import wait_until

LOGGER = """
[sources.logger]
type = "file"
path = "incoming"
every = "1s"
timezone = "UTC"
[channels.level]
source = "logger"
column = "Lvl"
unit = "m"
"""


def ago(minutes):
    return f"{datetime.now(UTC) - timedelta(minutes=minutes):%Y-%m-%d %H:%M:%S}"


class Watched(Desk):
    def __init__(self, folder, *tables):
        super().__init__(folder, *tables)
        (folder / "incoming").mkdir()
        self.writer = Writer(self.config)
        self.restart()

    def restart(self):
        self.writer.restart()
        station = self.writer.station
        self.jobs = [WatchJob(name, station, Tasks(lambda: None)) for name in station.config.sources]

    def write(self, text, name="a.csv", mode="w"):
        with (self.folder / "incoming" / name).open(mode) as file:
            file.write(text)

    def look(self):
        for job in self.jobs:
            self.writer.run(job.round())
        return self.column("level")


@pytest.fixture(autouse=True)
def without_a_child(monkeypatch):
    monkeypatch.setattr(Child, "run", in_this_process)


@pytest.fixture
def watched(tmp_path):
    return Watched(tmp_path, LOGGER, LOW_LEVEL)


def test_history_raises_nothing_and_an_appended_row_alerts_once_it_is_whole(watched):
    watched.write(f"time,Lvl (cm)\n{ago(20)},2000\n{ago(10)},2800\n{ago(1)},27")
    assert watched.look() == [20, 28]
    assert watched.writer.alerts() == []
    watched.restart()
    watched.write("50\n", mode="a")
    assert watched.look() == watched.look() == [20, 28, 27.5]
    assert watched.writer.states("low_level") == ["firing"]
    assert watched.writer.station.counters["duplicates"] == 0
    assert watched.litter() == []


def test_a_replaced_file_and_a_second_header_are_mapped_anew(watched):
    watched.write(f"time,Lvl,Batt\n{ago(30)},28,12\n")
    watched.look()
    watched.write(f"time,Batt,Lvl\n{ago(20)},12,29\n{ago(15)},12,29.5\n")
    watched.look()
    watched.write(f"time,Lvl,Batt\n{ago(10)},27,12\n", mode="a")
    assert watched.look() == [28, 29, 29.5, 27]
    assert watched.writer.states("low_level") == ["firing"]


def test_a_real_file_with_two_layouts(tmp_path, shared_data):
    watched = Watched(
        tmp_path,
        LOGGER.replace("Lvl", "Battery V")
        .replace('"m"', '"V"')
        .replace("every", 'only_site = ["Default Site", "Deployment Site"]\nevery'),
    )
    (tmp_path / "incoming/exo.csv").write_bytes((shared_data / "files/exo_kor_two_layouts.csv").read_bytes())
    volts = watched.look()
    assert len(volts) == 142 and all(4 < value < 7 for value in volts)


def test_an_old_download_is_history_even_if_it_is_copied_slowly(watched):
    watched.look()
    lines = rows_every(15, [20] * 400).splitlines(keepends=True)
    watched.write("time,Lvl\n" + "".join(lines[:100]))
    watched.look()
    watched.write("".join(lines[100:]), mode="a")
    assert len(watched.look()) == 400
    assert watched.writer.alerts() == []


def test_a_large_backlog_ends_with_its_newest_rows_live(watched):
    watched.look()
    watched.write("time,Lvl\n" + rows_every(1 / 60, [20] * 3000 + [28] * 5999 + [27], ago(180)))
    assert len(watched.look()) == 9000
    assert [alert["value"] for alert in watched.writer.alerts()] == [27]


def test_a_bad_file_is_named_costs_the_others_nothing_and_is_read_once_mended(watched):
    watched.write("time,wind\n2024-05-01,3\n", "bad.csv")
    watched.write("time,Lvl\n2024-05-02,28\n")
    watched.write("time,Lvl\n2024-05-03,1\n", "upload.part")
    assert watched.look() == [28]
    assert "bad.csv: no column matches" in watched.writer.station.sensors.problems["logger"]
    watched.write("time,Lvl\n2024-05-01,29\n", "bad.csv")
    assert watched.look() == [29, 28]
    assert watched.writer.station.sensors.problems == {}


def test_a_last_line_without_an_end_counts_once_the_file_has_long_been_still(watched):
    watched.write("time,Lvl\n2024-05-01,28\n2024-05-02,29")
    assert watched.look() == [28]
    os.utime(watched.folder / "incoming/a.csv", (time.time() - 7200,) * 2)
    assert watched.look() == [28, 29]


def test_calibration_and_status_words_apply_to_history_and_live_rows_alike(tmp_path):
    watched = Watched(tmp_path, LOGGER + 'scale = 0.01\nmissing = [-1]\nstatus = {column = "St", fault = ["E"]}\n')
    watched.write("time,Lvl,St\n" + rows_every(1, ["2800,ok", "-1,ok", "2900,E"], ago(20)))
    watched.look()
    watched.write(rows_every(1, ["2800,ok", "-1,ok", "2900,E"], ago(10)), mode="a")
    watched.look()
    assert watched.writer.rows() == [(28, 1), (None, 9), (29, 4)] * 2


def test_a_barometer_file_that_comes_later_completes_the_level(tmp_path):
    tables = """
        [sources.logger]
        type = "file"
        path = "incoming"
        timezone = "UTC"
        [channels.water]
        source = "logger"
        unit = "m"
        [channels.air]
        source = "logger"
        unit = "m"
        [channels.level]
        unit = "m"
        derive = {kind = "barometric", pressure = "water", barometer = "air"}
    """
    watched, start = Watched(tmp_path, tables), ago(600)
    watched.look()
    watched.write("time,water\n" + rows_every(120, [12] * 5, start))
    assert watched.look() == [None] * 5
    watched.write("time,air\n" + rows_every(120, [10, 10.1, 10.2, 10.3, 10.4], start), "b.csv")
    assert watched.look() == [2, 1.9, 1.8, 1.7, 1.6]


def test_the_daemon_follows_a_file_without_loading_the_reader_and_notices_silence(tmp_path):
    desk = Desk(tmp_path, LOGGER.replace("incoming", "a.csv") + 'expect_every = "1s"\n', LOW_LEVEL)
    file, agent = desk.file(f"time,Lvl\n{ago(10)},20\n", "a.csv"), Agent(desk.config)

    def alerts():
        return [rule for (rule,) in desk.query("SELECT rule FROM alert_log")]

    try:
        agent.start(env={"PYTHONPROFILEIMPORTTIME": "1"})
        agent.wait_for_rows(1)
        with file.open("a") as stream:
            stream.write(f"{ago(0)},27\n")
        wait_until(lambda: "low_level" in alerts() and "silent.logger" in alerts(), what=alerts)
        agent.stop()
        assert "files.growing" not in agent.log and "files.reader" not in agent.log
    finally:
        agent.kill()


@pytest.mark.parametrize(("totals", "hours"), [("end", ["22", "23", "00", "01"]), ("start", ["23", "00", "01", "02"])])
def test_a_total_appended_alone_at_midnight_is_not_taken_for_a_days(tmp_path, totals, hours):
    watched = Watched(tmp_path, LOGGER.replace("every", f'totals = "{totals}"\nevery') + 'aggregate = "sum"\n')
    watched.write("time,Lvl\n2024-05-01 22:00,1\n2024-05-01 23:00,2\n")
    for row in ("", "2024-05-02 00:00,3\n", "2024-05-02 01:00,4\n"):
        watched.write(row, mode="a")
        watched.look()
    assert watched.column("level") == [1, 2, 3, 4]
    assert [time[11:13] for time in watched.column("level", "time")] == hours


def test_a_second_site_is_noticed_when_its_rows_come_later(watched):
    watched.write("time,site,Lvl\n2024-05-01,A,28\n")
    watched.look()
    watched.write("2024-05-02,B,5\n", mode="a")
    assert watched.look() == [28]
    assert "several sites ('A', 'B')" in watched.writer.station.sensors.problems["logger"]


def test_a_live_non_detect_is_a_good_reading_and_no_sensor_fault(watched):
    watched.write(f"time,Lvl\n{ago(3)},28\n")
    watched.look()
    watched.write(f"{ago(2)},ND\n{ago(1)},ND\n", mode="a")
    assert watched.look() == [28, None, None]
    assert watched.column("level", "flag") == [1, 1, 1]
    assert [alert["rule"] for alert in watched.writer.alerts()] == ["low_level"]


def test_encoding_and_column_unit_mend_a_file_that_was_half_read(tmp_path):
    def start(keys, unit):
        channels = '[channels.cu]\nsource = "logger"\nunit = "mg/L"\n[channels.level]\nsource = "logger"\nunit = "m"\n'
        return LOGGER.partition("[channels")[0] + keys + channels + f'column = "Lvl (Zoll)"\n{unit}'

    watched = Watched(tmp_path, start("", ""))
    path = tmp_path / "incoming" / "a.csv"
    path.write_bytes(f"time,Lvl (Zoll),铜\n{ago(30)},100,2\n".encode("gbk"))
    assert watched.look() == []
    for keys, minutes, copper in [("", 20, []), ('encoding = "gbk"\n', 10, [2, 2, 2])]:
        Desk(tmp_path, start(keys, 'column_unit = "in"'))
        watched.restart()
        watched.write(f"{ago(minutes)},100,2\n", mode="a")
        assert (set(watched.look()), watched.column("cu")) == ({2.54}, copper)


@pytest.mark.parametrize(
    ("setting", "stored"), [("", []), ('measures = "depth"', [3]), ('column = "level (mbgl)"', [3])]
)
def test_a_watched_depth_enters_a_plain_level_only_when_asked(tmp_path, caplog, setting, stored):
    watched = Watched(tmp_path, LOGGER.replace('column = "Lvl"', setting))
    watched.write(f"time,level (mbgl)\n{ago(5)},3\n")
    assert watched.look() == stored
    assert ('column = "level (mbgl)" in [channels.level]' in caplog.text) == (not stored)


def test_an_appended_code_for_a_gap_is_a_missing_reading(watched):
    watched.write(f"time,Lvl\n{ago(5)},3\n")
    watched.look()
    watched.write(f"{ago(4)},99.99\n", mode="a")
    assert watched.look() == [3, None]


def test_an_appended_table_of_another_well_is_refused(watched):
    watched.write(f"Well A\ntime,Lvl\n{ago(5)},3\n")
    watched.look()
    watched.write(f"Well B\ntime,Lvl\n{ago(4)},7\n", mode="a")
    assert watched.look() == [3]
