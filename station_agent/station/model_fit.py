"""Whether a model can run on this station."""

from collections.abc import Iterator

from station_agent.config.schema import Config
from station_agent.errors import InputError, suggestion
from station_agent.grading.model_details import grader_details
from station_agent.grading.soft_sensor import soft_sensor
from station_agent.models.manifest import Kind, Manifest
from station_agent.quality.derived.kinds import Model
from station_agent.station.deriving import estimator
from station_agent.units import same_unit


def check_fit(manifest: Manifest, config: Config) -> None:
    """Raise InputError, naming each mismatch, unless it fits the channels and every place that names it."""
    if manifest.kind == "forecaster" and (found := list(_channel_mismatches(manifest, config))):
        raise InputError(" ".join(found))
    for name, forecast in config.forecasts.items():
        if forecast.model == manifest.name:
            _require(manifest, "forecaster", f"[forecasts.{name}]")
    for name, grading in config.grading.items():
        if grading.model == manifest.name:
            _check_grader(manifest, config, name)
    for name, channel in config.channels.items():
        if isinstance(channel.derive, Model) and channel.derive.model == manifest.name:
            estimator(manifest, channel.derive.inputs, name, config.units)
    if manifest.kind == "soft_sensor":  # it has no program for the self-test to try
        soft_sensor(manifest)


def _channel_mismatches(manifest: Manifest, config: Config) -> Iterator[str]:
    channels = config.units_and_aggregates
    for wanted in manifest.inputs:
        reads = f"Model '{manifest.name}' reads '{wanted.name}'"
        if wanted.name not in channels:
            yield f"{reads}, but the station has no such channel. {suggestion(wanted.name, channels)}"
            continue
        unit, aggregate = channels[wanted.name]
        if wanted.unit is not None and not same_unit(wanted.unit, unit):
            yield f"{reads} in {wanted.unit}, but the channel is in {unit}. Train it on values in {unit}."
        if wanted.aggregate not in (None, aggregate):
            yield (
                f"{reads} as the {wanted.aggregate} of each {manifest.period or 'period'}, but the channel has "
                f'aggregate = "{aggregate}". Change whichever is wrong.'
            )


def _check_grader(manifest: Manifest, config: Config, grading: str) -> None:
    _require(manifest, "grader", f"[grading.{grading}]")
    binding = config.bindings[grading]
    details = grader_details(manifest, binding.standard)
    watching = [rule for rule, each in config.alerts.items() if each.grade == grading and each.unfamiliar]
    if watching and not details.spheres:
        raise InputError(f"[alerts.{watching[0]}] could never fire: only a hypersphere finds water unfamiliar.")
    measured = {feed.indicator.key for feed in binding.feeds}
    if absent := [key for key in details.standard.indicators if key not in measured]:
        raise InputError(
            f"Model '{manifest.name}' reads {', '.join(absent)}, for which [grading.{grading}] has no channel. "
            f"Train it with --indicators {','.join(sorted(measured))}."
        )


def _require(manifest: Manifest, kind: Kind, place: str) -> None:
    if manifest.kind != kind:
        needed, found = kind.replace("_", " "), manifest.kind.replace("_", " ")
        raise InputError(f"{place} needs a {needed}, but '{manifest.name}' is a {found}. Give it another --name.")
