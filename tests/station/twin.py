"""The same station on the host, never upgraded, whose numbers the emulated one must give."""

import pytest

from station import water
from station.bench import DATA
from station.machine import BROKER
from support.station import Agent

NEW_TABLES = """
[forecasts.days]
model = "days"
[forecasts.hours]
model = "hours"
[events.water]
model = "water"
[alerts.strange_water]
events = "water"
"""
_TOLERANCE = 1e-5  # as in a bundle's self-test


def make_twin(bench):
    """With the same history and models. It is not started yet."""
    shared, folder = bench.machine.shared, bench.folder / "twin"
    config = (shared / "station.toml").read_text().partition("\n# The probe")[0] + NEW_TABLES
    for theirs, ours in [('"arm"', '"host"'), (DATA, "data"), (f"mqtt://{BROKER}", bench.broker.url)]:
        config = config.replace(theirs, ours)
    folder.mkdir()
    (folder / "station.toml").write_text(config)
    agent = Agent(folder / "station.toml")
    for name in water.RELEASED_MODELS | water.NEW_MODELS:
        agent.command("models", "install", shared / f"{name}.bundle")
    for name in ("first.csv", "since.csv"):
        agent.command("import", shared / name)
    return agent


def on_both(bench, topic, keys, **fields):
    """Those keys of each station's newest such message."""
    messages = [bench.expect(f"{station}/{topic}", **fields) for station in ("arm", "host")]
    return [{key: message[key] for key in keys} for message in messages]


def agreement(on_arm, on_host):
    """Assert that the two agree, and say how closely."""
    on_arm, on_host = _leaves(on_arm), _leaves(on_host)
    numbers = {key: value for key, value in on_host.items() if isinstance(value, float)}
    assert on_arm == on_host | {key: pytest.approx(value, _TOLERANCE, _TOLERANCE) for key, value in numbers.items()}
    differences = [abs(on_arm[key] - value) for key, value in numbers.items()]
    return f"the largest difference from the host is {max(differences):.1g} (numbers compared: {len(differences)})."


def _leaves(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: leaf for name, item in items for key, leaf in _leaves(item, f"{path}/{name}").items()}
    return {path: value}
