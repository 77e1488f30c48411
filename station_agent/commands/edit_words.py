"""What an operator is told of a correction, a rejection or a dip, on the station and in the office alike."""

import shlex
import sqlite3

from station_agent.commands.corrections import Corrected, Dipped
from station_agent.config.schema import Config
from station_agent.languages import Text
from station_agent.quality.derived.kinds import Barometric, Depth, Elevation
from station_agent.store import queries
from station_agent.store.changes import PRUNED_MS
from station_agent.store.corrections import Correction
from station_agent.store.maintenance import Period
from station_agent.times import iso
from station_agent.units import conversion, without_zero

_OFFICE_FOLLOWS = Text(
    "Their hourly summaries stay as they are. The office's copy follows in full.",
    "站点上的小时汇总保持不变，中心的副本会完整更新。",
)


def of_correction(config: Config, result: Corrected) -> list[Text]:
    correction, what = result.correction, _in_words(config, result.correction)
    if correction.undone:
        lines = [Text(f"Took back correction {correction.id}: {what}.", f"已撤销修正 {correction.id}：{what.zh}。")]
    else:
        lines = [Text(f"Correction {correction.id}: {what}.", f"修正 {correction.id}：{what.zh}。")]
        lines += [_following(name, slope) for name, slope in result.slopes.items()]
    lines += [Text(f"{name} is derived again.", f"{name} 已重新计算。") for name in result.derived_again]
    if result.kept:
        lines.append(
            Text(
                f"Derived readings that were made with other settings than today's, and stay: {result.kept:,}.",
                f"有 {result.kept:,} 个计算值是按以往的设置得出的，保持不变。",
            )
        )
    if result.pruned_ms is not None:
        lines.append(_past_retention(config, result.pruned_ms, _left_out(result)))
    return lines


def _in_words(config: Config, correction: Correction) -> Text:
    unit = f" {config.units.get(correction.channel, '')}".rstrip()
    offset, drift = f"{correction.offset:+g}{unit}", f"{correction.drift:+g}{unit}"
    parts = [Text(offset, f"加 {offset}")] if correction.offset else []
    parts += [Text(f"a drift that grows to {drift}", f"漂移逐渐增至 {drift}")] if correction.drift else []
    start = iso(correction.start_ms, config.zone)
    stop = None if correction.stop_ms is None else iso(correction.stop_ms, config.zone)
    return Text(
        f"{correction.channel} gets {' and '.join(parts)} from {start} {f'until {stop}' if stop else 'on'}",
        f"{correction.channel} 自 {start} {f'至 {stop}' if stop else '起'}，{'，'.join(part.zh for part in parts)}",
    )


def _following(name: str, slope: float) -> Text:
    size = "as much" if abs(slope) == 1 else f"{abs(slope):g} times as much"
    return Text(
        f"{name} follows, by {size}{' the other way' if slope < 0 else ''}.", f"{name} 随之修正，倍数为 {slope:g}。"
    )


def _left_out(result: Corrected) -> Text:
    if result.remainder:
        return Text(
            f"They cannot be derived again, so for that time it stays in force as correction {result.remainder}.",
            f"这些读数无法重新计算，因此该时段的修正作为修正 {result.remainder} 继续有效。",
        )
    if result.derived_again:
        return Text(
            "They cannot be derived again, so the correction starts there, in the office's copy too.",
            "这些读数无法重新计算，因此修正从该时刻开始，中心的副本也是如此。",
        )
    return _OFFICE_FOLLOWS


def _past_retention(config: Config, pruned_ms: int, outcome: Text) -> Text:
    time = iso(pruned_ms, config.zone)
    return Text(
        f"Retention has deleted the readings before {time}. {outcome}",
        f"站点已按保留期限删除 {time} 之前的读数。{outcome.zh}",
    )


def of_rejection(config: Config, db: sqlite3.Connection, period: Period, *, undone: bool) -> list[Text]:
    """With the number of readings in the period, which shows a mistyped time."""
    name, pruned_ms = period.channels[0], PRUNED_MS.read(db)
    start, stop = iso(period.start_ms, config.zone), iso(period.stop_ms, config.zone)
    lines = [
        Text(
            f"{'Took back rejection' if undone else 'Rejection'} {period.id}: {period.describe(config.zone)}.",
            f"{'已撤销剔除' if undone else '剔除'} {period.id}：{period.subject} 自 {start} 至 {stop}。",
        )
    ]
    if period.stop_ms > pruned_ms:
        count = queries.count(db, queries.channels(db)[name].id, period.start_ms, period.stop_ms)
        lines.append(
            Text(
                f"Readings of {name} in that time: {count:,}.{'' if count else ' Check the times.'}",
                f"该时段内 {name} 有 {count:,} 个读数。{'' if count else '请核对时间。'}",
            )
        )
    if period.start_ms < pruned_ms:
        lines.append(_past_retention(config, pruned_ms, _OFFICE_FOLLOWS))
    return lines


def of_dip(config: Config, result: Dipped, program: str, options: str) -> list[str]:
    """With the commands that would remove the difference: `program correct CHANNEL options ...`."""
    taken, zone = result.dip, config.zone
    name, channel, amount = taken.channel, config.channels[taken.channel], taken.difference
    unit = f" {channel.unit}".rstrip()
    recorded = f"Recorded a dip of {name} at {iso(taken.time_ms, zone)}: {taken.value:.9g}{unit}."
    if amount is None and result.past_retention:
        return [recorded, "Retention has deleted the readings of that time, so it is not compared with the sensor."]
    if amount is None or result.compared_ms is None:
        return [recorded, "The sensor has no usable reading near that time. Once it is imported, enter the dip again."]
    lines = [recorded, f"The sensor reads {taken.sensor_value:.7g}{unit}. Tape minus sensor: {amount:+g}{unit}."]
    if not amount:
        return lines
    if channel.measures or isinstance(channel.derive, Barometric | Depth | Elevation):  # else up and down are unknown
        side = "lower" if (amount > 0) == channel.is_depth else "higher"
        lines.append(f"The water stands {side} than the sensor says.")
    if isinstance(channel.derive, Elevation) and channel.derive.depth:  # correct the depth, and both are right
        name = channel.derive.depth
        amount = round(-amount * conversion(without_zero(channel.unit), config.units[name])[0], 6)
    command, since = f"  {program} correct {shlex.quote(name)}{options}", iso(result.compared_ms, zone)
    lines += ["To remove the difference from then on:", f"{command} --offset {amount:g} --from {since}"]
    if result.previous_ms is not None and result.previous_ms < result.compared_ms:
        lines += [
            "If it crept in since the last dip, also:",
            f"{command} --drift {amount:g} --from {iso(result.previous_ms, zone)} --until {since}",
        ]
    return lines
