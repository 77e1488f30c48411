"""Carrying the sensors' pace and freshness over a restart, so that a restart hides no silence."""

from collections.abc import Mapping

from station_agent.alerts.clocks import Fault
from station_agent.alerts.sensor import Saved
from station_agent.alerts.sensors import SensorAlerts
from station_agent.alerts.state import AlertState
from station_agent.config.schema import Config
from station_agent.store.state import Entry
from station_agent.store.store import Store
from station_agent.times import monotonic_ms, now_ms
from station_agent.writer.channel_state import ChannelState

_PACES_MS = Entry("arrivals_ms", dict[str, int], {})
_FRESHNESS = Entry("freshness", dict[str, Saved], {})

Channels = Mapping[str, ChannelState]


def watch_sensors(
    config: Config,
    store: Store,
    alerts: AlertState,
    channels: Channels,
    before: Channels,
    wrong_clocks: dict[str, Fault],
) -> SensorAlerts:
    """Restore each sensor and build the alerts about them. After a reload, those `before` override the store."""
    paces_ms, saved = _PACES_MS.read(store.db) | _paces_ms(before), _FRESHNESS.read(store.db) | _freshness(before)
    for name in [name for name in wrong_clocks if name not in channels]:
        del wrong_clocks[name]
    for name, state in channels.items():
        state.sensor.carry_on(saved.get(name), paces_ms.get(name), wrong_clocks.get(name), now_ms(), monotonic_ms())
        if name in before:
            state.sensor.take_over(before[name].sensor)
    polled = [name for name, source in config.sources.items() if source.is_polled]
    sensors = [state.sensor for state in channels.values()]
    return SensorAlerts(alerts, sensors, polled, wrong_clocks, lambda name: channels[name].amendments(now_ms())[1])


def save_sensors(store: Store, channels: Channels) -> None:
    store.put(_PACES_MS, _paces_ms(channels))
    store.put(_FRESHNESS, _freshness(channels))


def _paces_ms(channels: Channels) -> dict[str, int]:
    return {name: pace_ms for name, state in channels.items() if (pace_ms := state.sensor.pace_ms)}


def _freshness(channels: Channels) -> dict[str, Saved]:
    wall_ms, now = now_ms(), monotonic_ms()
    return {name: state.sensor.saved(wall_ms, now) for name, state in channels.items()}
