"""Whether a model can run on this station."""

from station_agent.config.schema import Config
from station_agent.errors import InputError
from station_agent.grading.model_details import grader_details
from station_agent.models.inputs import mismatches
from station_agent.models.manifest import Kind, Manifest
from station_agent.quality.derived.kinds import Model
from station_agent.station.deriving import estimator
from station_agent.units import same_unit


def check_fit(manifest: Manifest, config: Config) -> None:
    """Raise InputError, naming each mismatch, unless it fits the channels and every place that names it."""
    if manifest.kind == "forecaster" and (found := mismatches(manifest, config.units_and_aggregates, same_unit)):
        raise InputError(" ".join(found))
    for name, forecast in config.forecasts.items():
        if forecast.model == manifest.name:
            _require(manifest, "forecaster", f"[forecasts.{name}]")
    for name, grading in config.grading.items():
        if grading.model == manifest.name:
            _require(manifest, "grader", f"[grading.{name}]")
            binding = config.bindings[name]
            grader_details(manifest, binding.standard)
            watching = [rule for rule, each in config.alerts.items() if each.grade == name and each.unfamiliar]
            if watching and manifest.method != "hypersphere":
                raise InputError(f"[alerts.{watching[0]}] could never fire: only a hypersphere finds water unfamiliar.")
            measured = {feed.indicator.key for feed in binding.feeds}
            if absent := [each.name for each in manifest.inputs if each.name not in measured]:
                raise InputError(
                    f"Model '{manifest.name}' reads {', '.join(absent)}, for which [grading.{name}] has no channel. "
                    f"Train it with --indicators {','.join(sorted(measured))}."
                )
    for name, channel in config.channels.items():
        if isinstance(channel.derive, Model) and channel.derive.model == manifest.name:
            estimator(manifest, channel.derive.inputs, name, config.units)


def _require(manifest: Manifest, kind: Kind, place: str) -> None:
    if manifest.kind != kind:
        raise InputError(f"{place} needs a {kind}, but '{manifest.name}' is a {manifest.kind}. Give it another --name.")
