"""From an alarm on the station to a model that knows better: ack --normal, pull, fleet and push, through a broker."""

import pytest

from station_agent.events.from_files.bundles import load_model
from station_agent.records import Sample
from station_agent.times import DAY_MS, HOUR_MS, now_ms
from station_training.fleet import retrain_fleet
from support import sondes
from support.broker import needs_mosquitto
from support.bundles import install
from support.office import deploy_here, trusted
from support.station import SONDE, Writer

FLUSHING = {"ec": -25, "do": 0.8}


def stock(config, table, bundle):
    writer = Writer(config)
    install(writer.station.registry, bundle)
    writer.station.take([Sample("sonde", *row, True) for row in table.items()])
    writer.station.commit()
    writer.station.store.close()


@needs_mosquitto
def test_an_episode_called_normal_from_the_office_is_taken_in_and_resolves(tmp_path, broker, make_agent):
    key, remote = trusted(tmp_path / "keys")
    agent = make_agent(SONDE, sondes.CHANNELS, sondes.EVENTS, remote, broker=broker)
    sondes.trained().save(tmp_path / "water.bundle")
    table = sondes.add(sondes.rows(9, now_ms() - 9 * DAY_MS), now_ms() - HOUR_MS, 2, FLUSHING)
    stock(agent.config, table, tmp_path / "water.bundle")
    office, to = broker.client("stations/s1/#"), ("--broker", broker.url, "--station", "s1", "--key", key)
    agent.start()
    office.expect("alerts/strange", state="firing")

    assert "is marked as normal" in deploy_here("ack", "strange", "--normal", *to)
    office.expect("alerts/strange", acknowledged=True)
    deploy_here("pull", "--out", tmp_path / "pulled", *to)
    [outcome] = retrain_fleet(tmp_path / "pulled", tmp_path / "new", jobs=1, scheduler=None)
    assert (outcome.result, outcome.reason) == ("retrained", "episodes taken in as normal: 1")
    deploy_here("push", tmp_path / "new", *to)
    assert "no longer counts" in office.expect("alerts/strange", state="resolved")["message"]
    agent.stop()


@pytest.mark.parametrize(
    ("days", "dulled", "result", "reason"),
    [(30, False, "kept", "under 28 days"), (52, False, "kept", "no better"), (52, True, "retrained", "shifts found")],
)
def test_fleet_replaces_a_detector_only_with_a_better_one(tmp_path, make_writer, days, dulled, result, reason):
    history = sondes.rows(21)
    for day in range(5, 21, 3) if dulled else ():  # which keeps the limit from being lowered for steady water
        sondes.add(history, sondes.BEGIN_MS + day * DAY_MS + day * HOUR_MS, 1)
    (tmp_path / "pulled" / "s1.models").mkdir(parents=True)
    sondes.train_on(history).save(tmp_path / "pulled" / "s1.models" / "water.bundle")
    writer = make_writer(SONDE, sondes.CHANNELS)
    writer.station.take([Sample("sonde", *row, True) for row in sondes.rows(days).items()])
    writer.station.commit()
    writer.query("VACUUM INTO ?", str(tmp_path / "pulled" / "s1.db"))

    [outcome] = retrain_fleet(tmp_path / "pulled", tmp_path / "new", jobs=1, scheduler=None)
    assert outcome.result == result and reason in outcome.reason
    assert not outcome.bundle or load_model(tmp_path / "new" / "s1" / "water.bundle").details.names[0] == "ec"
