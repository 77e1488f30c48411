"""Which channels are derived from which, and how a shift in one shows in the others."""

from collections.abc import Iterable
from graphlib import TopologicalSorter

from station_agent.alerts.builtin import BLIND, CLOCK, FAILED, FLAT, SILENT
from station_agent.config.schema import Config
from station_agent.errors import InputError, suggestion
from station_agent.quality.channel import Channel
from station_agent.quality.derived.gradient import gradient
from station_agent.quality.derived.kinds import Counter


def named_channel(config: Config, name: str) -> Channel:
    if name not in config.channels:
        raise InputError(f"{config.path} has no channel '{name}'. {suggestion(name, config.channels)}")
    return config.channels[name]


def derived_from(config: Config, names: Iterable[str]) -> list[str]:
    """The channels that depend on these, however indirectly, each after its inputs."""
    needs = {name: channel.derive.inputs for name, channel in config.channels.items() if channel.derive}
    reached, found = set(names), []
    for name in TopologicalSorter(needs).static_order():
        if reached.intersection(needs.get(name, ())):
            reached.add(name)
            found.append(name)
    return found


def consequences(config: Config, name: str) -> tuple[dict[str, float], list[str]]:
    """When this channel is shifted by 1: how far the linear channels move, and which must be derived again."""
    slopes, again = {name: 1.0}, []
    for derived in derived_from(config, [name]):
        kind = config.channels[derived].derive
        if kind is None or isinstance(kind, Counter):  # a step in a total's correction is no rain
            continue
        rises = gradient(derived, kind, config.units)
        if any(each in again or (rises is None and each in slopes) for each in kind.inputs):
            again.append(derived)
        if rises and (slope := sum(rise * slopes.get(each, 0) for each, rise in rises.items())):
            slopes[derived] = float(f"{slope:.10g}")
    return slopes, again


def inputs_of(config: Config, names: Iterable[str]) -> list[str]:
    """These channels and all that they are derived from, however indirectly."""
    found = list(dict.fromkeys(names))
    for name in found:
        if kind := config.channels[name].derive:
            found += [each for each in kind.inputs if each not in found]
    return found


def channels_of_alert(config: Config, alert: str) -> list[str]:
    """The channels whose readings an alert is about: none for a forecast's, or the station's own."""
    if rule := config.alerts.get(alert.removeprefix(BLIND)):
        if rule.grade:
            return [feed.channel for feed in config.bindings[rule.grade].feeds if feed.counted]
        return [rule.channel] if rule.channel else []
    kind, dot, name = alert.partition(".")
    if kind + dot in (SILENT, CLOCK):
        return [each for each, channel in config.channels.items() if channel.source == name]
    return [name] if kind + dot in (FAILED, FLAT) and name in config.channels else []
