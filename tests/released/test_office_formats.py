"""What `serve` stores beside the readings. The files hold made-up data, and never change."""

import shutil
from contextlib import closing
from pathlib import Path

from station_agent.remote.pull.description import config_of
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
