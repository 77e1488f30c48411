"""How a feed stands, in words: its problems, and its line on the page."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from station_agent.languages import NOTHING, Text, joined, text_of, zh_span
from station_agent.times import from_ms, rough_age
from station_deploy.office.feeds.follow import Unreachable
from station_deploy.office.feeds.worker import Worker

BEHIND_S = 600.0  # a track that takes longer to catch up is a problem
_CATCHING_UP_S = 10.0  # and after this long, the page no longer calls it up to date
_SPACE = Text(" ", "")


def summary(workers: list[Worker]) -> tuple[Literal["ok", "behind", "failing"], Text]:
    """Unlike a problem, it shows a fault at once."""
    healths = [
        each for worker in workers for each in (worker.connection, *(turn.health for turn in worker.all_turns()))
    ]
    if fault := next((health.fault for health in healths if health.fault), None):
        return "failing", text_of(fault)
    if behind := _behind(workers, _CATCHING_UP_S):
        return "behind", behind
    if any(turn.track.remark for worker in workers for turn in worker.all_turns()):
        return "behind", Text("Some changes could not be passed on.", "部分修改未能同步。")
    return "ok", NOTHING


def problems(name: str, workers: list[Worker]) -> Iterator[tuple[str, Text]]:
    """One feed's problems, each with its key. What stops the whole feed is one problem, not one for each station."""
    causes: dict[str | None, dict[Text, None]] = defaultdict(dict)  # by station, in order and without repeats
    remarks: dict[str, list[Text]] = defaultdict(list)
    for worker in workers:
        if fault := worker.connection.told:
            own = worker.feed.stations if len(workers) > 1 and not isinstance(fault, Unreachable) else None
            causes[own[0] if own else None][text_of(fault)] = None
        for turn in worker.all_turns():
            if fault := turn.health.told:
                causes[None if isinstance(fault, Unreachable) else turn.track.station][text_of(fault)] = None
            if remark := turn.track.remark:
                remarks[turn.track.station].append(remark)
    for station, texts in causes.items():
        cause = joined(list(texts)[:3], _SPACE)
        if station is None:
            yield f"{name}.failing", Text(f"The feed '{name}' is failing. {cause}", f"数据转发“{name}”失败。{cause.zh}")
        else:
            english, chinese = (
                f"The feed '{name}' is failing for {station}.",
                f"数据转发“{name}”无法发送 {station} 的数据。",
            )
            yield f"{name}.failing.{station}", Text(f"{english} {cause}", chinese + cause.zh)
    for station, listed in remarks.items():
        remark = joined(listed, _SPACE)
        english, chinese = (
            f"The feed '{name}' could not pass on changes of {station}.",
            f"数据转发“{name}”未能同步 {station} 的修改。",
        )
        yield f"{name}.stale.{station}", Text(f"{english} {remark}", chinese + remark.zh)
    if None not in causes and (behind := _behind(workers, BEHIND_S)):
        yield f"{name}.behind", Text(f"The feed '{name}' is behind. {behind}", f"数据转发“{name}”滞后。{behind.zh}")


def _behind(workers: list[Worker], after_s: float) -> Text | None:
    now_s = time.monotonic()
    if (waited_s := now_s - min(worker.active_s for worker in workers)) > after_s:
        age = rough_age(1000 * waited_s)
        return Text(f"It has waited {age} for the platform to finish a step.", f"已等待平台 {zh_span(age)}，仍未完成。")
    slow = [
        turn.track
        for worker in workers
        for turn in worker.all_turns()
        if now_s - (turn.busy_since_s or now_s) > after_s and not (turn.health.told or worker.connection.told)
    ]
    if not slow:
        return None
    last = min(slow, key=lambda track: track.reached_ms or 0)
    count = len({track.station for track in slow})
    english, chinese = f"Stations that are catching up: {count}.", f"{count} 个站点正在补发。"
    if last.reached_ms is None:
        return Text(english, chinese)
    day = from_ms(last.reached_ms).date()
    return Text(f"{english} {last.station} has reached {day}.", f"{chinese}{last.station} 已发送至 {day}。")
