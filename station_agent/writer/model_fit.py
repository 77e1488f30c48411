"""Whether a model can run on this station."""

from collections.abc import Iterator

from station_agent.config.schema import Config
from station_agent.errors import InputError, suggestion
from station_agent.grading.model_details import grader_details
from station_agent.grading.soft_sensor import soft_sensor
from station_agent.languages import Text, joined
from station_agent.models.manifest import Kind, Manifest
from station_agent.quality.derived.kinds import Model
from station_agent.units import same_unit
from station_agent.writer.deriving import estimator


def check_fit(manifest: Manifest, config: Config) -> None:
    """Raise InputError, naming each mismatch, unless it fits the channels and every place that names it."""
    if manifest.kind in ("forecaster", "detector") and (found := list(_channel_mismatches(manifest, config))):
        raise InputError(joined(found, Text(" ", "")))
    for name, forecast in config.forecasts.items():
        if forecast.model == manifest.name:
            _require(manifest, "forecaster", f"[forecasts.{name}]")
    for name, events in config.events.items():
        if events.model == manifest.name:
            _require(manifest, "detector", f"[events.{name}]")
    for name, grading in config.grading.items():
        if grading.model == manifest.name:
            _check_grader(manifest, config, name)
    for name, channel in config.channels.items():
        if isinstance(channel.derive, Model) and channel.derive.model == manifest.name:
            estimator(manifest, channel.derive.inputs, name, config.units)
    if manifest.kind == "soft_sensor":  # it has no program for the self-test to try
        soft_sensor(manifest)


def _channel_mismatches(manifest: Manifest, config: Config) -> Iterator[Text]:
    channels = config.units_and_aggregates
    for wanted in manifest.inputs:
        reads = Text(f"Model '{manifest.name}' reads '{wanted.name}'", f"模型“{manifest.name}”需要“{wanted.name}”")
        if wanted.name not in channels:
            hint = suggestion(wanted.name, channels)
            yield Text(
                f"{reads}, but the station has no such channel. {hint}", f"{reads.zh}，但本站没有该通道。{hint.zh}"
            )
            continue
        unit, aggregate = channels[wanted.name]
        if wanted.unit is not None and not same_unit(wanted.unit, unit):
            yield Text(
                f"{reads} in {wanted.unit}, but the channel is in {unit}. Train it on values in {unit}.",
                f"{reads.zh}以 {wanted.unit} 为单位，而该通道的单位是 {unit}。请用以 {unit} 为单位的数据训练。",
            )
        if wanted.aggregate not in (None, aggregate):
            yield (
                Text(
                    f"{reads} as the {wanted.aggregate} of each {manifest.period or 'period'}, but the channel has "
                    f'aggregate = "{aggregate}". Change whichever is wrong.',
                    f'{reads.zh}按 {wanted.aggregate} 汇总，而通道设为 aggregate = "{aggregate}"。请更正有误的一方。',
                )
            )


def _check_grader(manifest: Manifest, config: Config, grading: str) -> None:
    _require(manifest, "grader", f"[grading.{grading}]")
    binding = config.bindings[grading]
    details = grader_details(manifest, binding.standard)
    watching = [rule for rule, each in config.alerts.items() if each.grade == grading and each.unfamiliar]
    if watching and not details.spheres:
        raise InputError(
            Text(
                f"[alerts.{watching[0]}] could never fire: only a hypersphere finds water unfamiliar.",
                f"[alerts.{watching[0]}] 永远不会触发：只有超球模型能识别陌生水样。",
            )
        )
    measured = {feed.indicator.key for feed in binding.feeds}
    if absent := [key for key in details.standard.indicators if key not in measured]:
        raise InputError(
            Text(
                f"Model '{manifest.name}' reads {', '.join(absent)}, for which [grading.{grading}] has no channel. "
                f"Train it with --indicators {','.join(sorted(measured))}.",
                f"模型“{manifest.name}”需要 {'、'.join(absent)}，但 [grading.{grading}] 没有对应的通道。"
                f"请用 --indicators {','.join(sorted(measured))} 重新训练。",
            )
        )


def _require(manifest: Manifest, kind: Kind, place: str) -> None:
    if manifest.kind != kind:
        needed, found = kind.replace("_", " "), manifest.kind.replace("_", " ")
        raise InputError(
            Text(
                f"{place} needs a {needed}, but '{manifest.name}' is a {found}. Give it another --name.",
                f"{place} 需要 {kind} 类型的模型，而“{manifest.name}”是 {manifest.kind} 类型。"
                "请用 --name 为它另取名称。",
            )
        )
