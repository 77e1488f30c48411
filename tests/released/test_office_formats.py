"""What `serve` and `watch` store beside the readings. The files hold made-up data, and never change."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from station_agent.remote.pull.description import config_of
from station_deploy.journal import Journal, RuleState
from station_deploy.office.service_journal import Heard, ServiceJournal

HERE = Path(__file__).parent


def test_a_description_of_format_1():
    config = config_of((HERE / "description-1.msgpack").read_bytes(), "spring-01")
    assert (config.label("nh3n"), config.expected_ms("nh3n"), config.alerts["ammonia"].above) == (
        "Ammonia",
        900_000,
        1.5,
    )
    assert config.bindings["water"].standard.indicators["nh3n"].sides[0].values == (0.15, 0.5, 1.0, 1.5, 2.0)


def test_a_journal_of_version_1(tmp_path):
    with closing(ServiceJournal(Path(shutil.copy(HERE / "serve-journal-1.db", tmp_path)))) as journal:
        assert journal.heard("spring-01")[1] == [Heard("alerts/ammonia", b"{}", True)]
        assert journal.next_letter("target")[1].body == "Body"


@pytest.mark.parametrize("version", [1, 2])
def test_the_state_of_watch(tmp_path, version):
    with closing(Journal(Path(shutil.copy(HERE / f"watch-{version}.db", tmp_path)))) as journal:
        assert (journal.find("client_id"), journal.missing()) == ("station-watch-0a1b2c3d", {"well-02"})
        assert not journal.is_new("spring-01/low", "id1") and journal.next_letter("target")[1].body == "Body"
        since_2 = ({"spring-01"}, {"low": RuleState("id1", "e1", True, False)}) if version == 2 else (set(), {})
        assert (journal.surveyed(), journal.open_rules("spring-01")) == since_2
