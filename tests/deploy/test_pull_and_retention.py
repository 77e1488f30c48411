"""The office keeps what retention deletes, and never holds a corrected stage beside an uncorrected flow as usable."""

import pytest

from station_agent.commands.corrections import Correct, UndoCorrection
from station_agent.commands.rejections import Reject
from station_agent.errors import InputError
from station_agent.records import GOOD, WHOLE_DAY
from station_agent.remote.pull.reply import next_reply
from station_agent.store.daily import read_daily
from station_agent.store.retention import prune_slice
from station_agent.store.state import Owner
from station_agent.times import DAY_MS, now_ms
from station_deploy.command_client import Answer
from station_deploy.pull import fetch
from support.station import LEVEL, SONDE, query

FLOW = '[channels.flow]\nunit = "L/s"\nderive = {kind = "rating", stage = "level", coefficient = 100, exponent = 2}'
T0 = (now_ms() // DAY_MS - 30) * DAY_MS
PAIRS = """SELECT a.value, b.value, b.flag < 4, b.remarks FROM readings a JOIN readings b USING (time)
    WHERE a.channel = 'level' AND b.channel = 'flow' ORDER BY time"""


class Site:
    def __init__(self, writer, folder):
        self.writer, self.store, self.copy = writer, writer.station.store, folder / "s1.db"

    def pull(self):
        self.store.settle()
        self.store.commit()
        config, errand = self.writer.station.config, fetch("s1", self.copy.parent)
        holdings = next(errand).action.holdings
        with pytest.raises(StopIteration):
            errand.send(Answer("", next_reply(config.database, config.models_folder, holdings)))
        return query(self.copy, PAIRS)

    def prune(self, days):
        while prune_slice(self.store, T0 + days * DAY_MS, []):
            pass


@pytest.fixture
def site(make_writer, tmp_path):
    site = Site(make_writer(SONDE, LEVEL, FLOW), tmp_path)
    for day in range(4):
        site.writer.take(T0 + day * DAY_MS, level=1.0)
    site.pull()
    return site


def stages(pairs):
    assert all(flow == pytest.approx(100 * stage**2) and usable for stage, flow, usable, _ in pairs)
    return [stage for stage, *_ in pairs]


def test_a_correction_and_its_undoing_reach_back_as_far_as_the_flows_can_follow(site):
    site.prune(1)
    request = Correct(channel="level", start_ms=T0, stop_ms=T0 + 4 * DAY_MS, offset=1, drift=4)
    assert site.writer.run(request).pruned_ms is not None
    assert stages(site.pull()) == [1, 3, 4, 5]
    site.prune(3)
    with pytest.raises(InputError, match="already does this"):
        site.writer.run(request)
    remainder = site.writer.run(UndoCorrection(id=1)).remainder
    assert stages(site.pull()) == [1, 3, 4, 1]
    with pytest.raises(InputError, match="Retention has deleted"):
        site.writer.run(UndoCorrection(id=remainder))


def test_flows_that_were_deleted_before_the_office_pulled_them_are_marked(site, caplog):
    site.writer.run(Correct(channel="level", start_ms=T0 + DAY_MS, offset=1))
    site.prune(2)
    assert site.pull() == [(1, 100, 1, ""), (2, 100, 0, "outdated"), (2, 400, 1, ""), (2, 400, 1, "")]
    assert "1 readings of 'flow'" in caplog.text
    site.prune(3)
    assert [usable for _, _, usable, _ in site.pull()] == [1, 0, 1, 1]


def test_a_rejection_reaches_what_only_the_office_has(site):
    site.prune(3)
    site.writer.run(Reject(channel="level", start_ms=T0, stop_ms=T0 + DAY_MS, note="ice"))
    assert [remarks for *_, remarks in site.pull()] == ["rejected", "", "", ""]


def test_daily_rows_keep_their_dates_in_the_copy(site):
    site.store.set_owner(Owner("s1", "UTC"))
    for day in range(-4, 0):
        site.store.add(T0 + day * DAY_MS, site.writer.station.ids["level"], day, GOOD | WHOLE_DAY)
    site.pull()
    before = list(read_daily(site.copy, ["level"], "00:00")[0]["level"].items())[:3]
    site.prune(-2)
    site.store.set_owner(Owner("s1", "America/Denver"))
    site.pull()
    assert list(read_daily(site.copy, ["level"], "00:00")[0]["level"].items())[:3] == before
    assert query(site.copy, "SELECT count(*) FROM readings WHERE remarks = 'whole_day'") == [(4,)]
