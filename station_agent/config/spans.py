"""The values that a channel can have. A reading outside them is a sensor's fault, and is flagged as failed."""

import re
from math import inf

from station_agent.config.schema import Config
from station_agent.errors import InputError
from station_agent.quality.derived.kinds import Counter
from station_agent.quality.flags import Span
from station_agent.units import conversion, split_basis

_ANY: Span = (-inf, inf)
_RAIN = re.compile(r"(?<![a-z])(rain|precip|prcp|neerslag|niederschlag|pluie|lluvia|chuva|pioggia)|雨|降水")
# Names of what may be negative, such as net or effective rain. Effluent, a network or a water works (净水厂) is none.
_BALANCE = re.compile(
    r"(?<![a-z])(net(?!w)|eff(?!l))|eff(?![a-z])|excess|surplus|deficit|anomal|diff(?!us)|(?<!ex)change|净(?![水化])|距平"
)
# How far under zero a probe may drift, where no standard gives a scale.
_DRIFT = {"mg/L": 1.0, "NTU": 10.0, "uS/cm": 100.0}
_PH: Span = (0.0, 14.0)


def possible_span(config: Config, name: str) -> Span | None:
    """The channel's `valid` span, or else what its kind allows; and no more than its standards can grade."""
    spans = [config.channels[name].valid or _of_its_kind(config, name)]
    for binding in config.bindings.values():
        spans += [feed.possible for feed in binding.feeds if feed.channel == name]
    span = max(low for low, _ in spans), min(high for _, high in spans)
    return None if span == _ANY else span


def _of_its_kind(config: Config, name: str) -> Span:
    channel, called = config.channels[name], f"{name} {config.label(name)}".lower()
    if channel.derive and not isinstance(channel.derive, Counter):
        return _ANY  # a formula may give a difference
    if _BALANCE.search(called):
        return _ANY
    if _RAIN.search(called) and (channel.aggregate == "sum" or _size("mm", channel.unit)):
        return 0.0, inf
    if channel.unit.lower() == "ph" or (name.lower() == "ph" and not channel.unit):
        return _PH
    sizes = (drift * _size(unit, split_basis(channel.unit)[0]) for unit, drift in _DRIFT.items())
    return next(((-size, inf) for size in sizes if size), _ANY)


def _size(unit: str, in_unit: str) -> float:
    """How much one `unit` is in the other, or 0 if they measure different things."""
    try:
        return conversion(unit, in_unit)[0] if in_unit else 0.0
    except InputError:
        return 0.0
