"""An office's folder of simulated copies, written quickly: wells and river sites with their descriptions and roll-ups.

    folder = write_folder(tmp_path, wells=2, rivers=1, days=40)   # well-001, well-002, river-001
    network = network_of(folder)                                  # as if every station were online

A well has `level` (a depth), `temperature`, `rain` and `battery`. A river site has ten channels, graded by GB 3838. In
each, one episode of its first rule is in `alert_log`. `write_copy` makes one copy, from any tables of station.toml.
"""

import json
import math
import shutil
import tomllib
import zlib
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np

from station_agent.config.load import build_config
from station_agent.grading.live import assess
from station_agent.records import Reading
from station_agent.remote.pull.description import DESCRIPTION, describe
from station_agent.remote.pull.messages import PULLED, Holdings, PullProgress
from station_agent.store import logs, outbox
from station_agent.store.placing import place
from station_agent.store.rollups import roll_up
from station_agent.store.state import TARGET_IS, Owner
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, iso, now_ms
from station_agent.uplink import topics
from station_agent.writer.health import stored_status
from station_deploy.office.folder import Folder
from station_deploy.office.network import Network
from support.station import _empty_database

WELL = """
[channels]
level = {unit = "m", label = "Depth to water", measures = "depth"}
temperature = {unit = "degC"}
rain = {unit = "mm", aggregate = "sum"}
battery = {unit = "V"}

[alerts.low_water]
channel = "level"
above = 14.0
"""
RIVER = """
[channels]
level = {unit = "m", label = "Stage", measures = "elevation"}
temperature = {unit = "degC"}
ph = {label = "pH"}
do = {unit = "mg/L", label = "Dissolved oxygen"}
conductivity = {unit = "uS/cm"}
turbidity = {unit = "NTU"}
codmn = {unit = "mg/L"}
nh3n = {unit = "mg/L", label = "Ammonia"}
tp = {unit = "mg/L"}
battery = {unit = "V"}

[grading.water]
standard = "gb3838"
water_body = "river"

[alerts.ammonia]
channel = "nh3n"
above = 1.5
severity = "critical"
"""
# An analyser that is asked every minute, and a channel that is derived from it.
HELD = """
[channels]
raw = {unit = "mg/L", held = true, expect_every = "1m"}
nh3n = {unit = "mg/L", expect_every = "1m", derive = {kind = "expression", expression = "raw * 1"}}
"""
# Mean, the swing over a year, and noise.
_SIGNALS = {
    "level": (12.0, 1.0, 0.005),
    "temperature": (15.0, 8.0, 0.1),
    "ph": (7.6, 0.2, 0.03),
    "do": (7.5, 1.5, 0.1),
    "conductivity": (520.0, 60.0, 3.0),
    "turbidity": (18.0, 6.0, 1.0),
    "codmn": (4.2, 1.0, 0.1),
    "nh3n": (0.7, 0.35, 0.02),
    "tp": (0.12, 0.04, 0.005),
    "battery": (12.8, 0.2, 0.02),
}


def write_folder(path, wells=2, rivers=1, *, clone=False, **options):
    """With `clone`, all stations of a kind share the first one's readings, which makes hundreds in seconds."""
    path = Path(path)
    for kind, tables, count in (("well", WELL, wells), ("river", RIVER, rivers)):
        for number in range(1, count + 1):
            station = f"{kind}-{number:03}"
            if clone and number > 1:
                shutil.copyfile(path / f"{kind}-001.db", path / f"{station}.db")
                with writing(path / f"{station}.db") as store:
                    store.renew_identity()
                    _describe(store, _config(station, tables, **options))
            else:
                write_copy(path, station, tables, **options)
    return Folder(path)


def write_copy(path, station, tables=WELL, *, days=40, every_ms=15 * MINUTE_MS, until_ms=None, values=None, **options):
    """`values(channel, times_ms)` gives a channel's values, in place of the simulated ones. Other options: `zone`,
    `language`, `name`, and `described=False` for a station of version 0.1.0. Returns the copy's path."""
    config, until_ms = _config(station, tables, every_ms=every_ms, **options), until_ms or now_ms()
    Path(path).mkdir(parents=True, exist_ok=True)
    (copy := Path(path, f"{station}.db")).write_bytes(_empty_database())
    times_ms = np.arange(-(-(until_ms - days * DAY_MS) // every_ms) * every_ms, until_ms, every_ms)
    with writing(copy) as store:
        ids = store.register_channels(config.units_and_aggregates)
        _describe(store, config, options.get("described", True))
        series = {name: values(name, times_ms) if values else _simulate(station, name, times_ms) for name in ids}
        series = {name: np.asarray(each, float).tolist() for name, each in series.items()}
        rows = ((time, ids[name], series[name][at], 1) for at, time in enumerate(times_ms.tolist()) for name in ids)
        store.write_many("INSERT INTO raw_readings VALUES (?, ?, ?, ?)", rows)
        if len(times_ms):
            _log_grades(store, config, times_ms.tolist(), series)
            for rule in list(config.alerts)[:1]:
                log_episode(store, config, rule, int(times_ms[len(times_ms) // 2]))
        store.put(PULLED, PullProgress(Holdings(store_id="simulated"), True, until_ms, until_ms))
    return copy


@contextmanager
def writing(copy):
    """The copy as a Store. What is written behind its settled time is logged and rolled up, as after a pull."""
    with closing(Store(copy)) as store:
        yield store
        run_to_end(roll_up(store), lambda: None)
        run_to_end(place(store), store.commit)


def alert_message(config, rule, time_ms, state="firing", episode=None, **more):
    time = iso(time_ms, config.zone)
    fields = {
        "id": f"{rule}-{state}-{time_ms}",
        "episode": episode or f"{rule}-{time_ms}",
        "station": config.station.id,
        "rule": rule,
        "state": state,
        "severity": config.alerts[rule].severity if rule in config.alerts else "warning",
        "time": time,
        "sent": time,
        "value": None,
        "threshold": None,
        "unit": None,
        "message": f"{rule} is {state}.",
        "acknowledged": False,
        "reminder": 0,
        "late": False,
    }
    return json.dumps(fields | more).encode()


def log_episode(store, config, rule, start_ms, lasting_ms=3 * HOUR_MS):
    """With `lasting_ms=None` it is still open."""
    steps = [("firing", start_ms)] + ([("resolved", start_ms + lasting_ms)] if lasting_ms else [])
    for state, time_ms in steps:
        payload = alert_message(config, rule, time_ms, state, f"{rule}-{start_ms}")
        logs.log_alert(store, time_ms, rule, payload)
        outbox.retain(store, topics.named(topics.ALERTS, rule), payload)


def network_of(folder, signer=None):
    """The view that the service would have if the broker could be reached and every station were online."""
    network = Network(signer)
    network.set_connected(True)
    network.has_surveyed = True
    for station in folder.stations():
        copy = folder.copy(station)
        with copy.snapshot() as db:
            status = stored_status(msgspec.structs.replace(copy.config, station=_at(copy)), db)
            messages = outbox.retained(db)
        status.online, status.next_s, status.clock_verified, status.problems = True, 900, True, []
        for topic, payload in (messages | {topics.STATUS: msgspec.json.encode(status)}).items():
            network.hear(station, topic, payload)
        network.set_copy(station, current_to_ms=copy.current_to_ms, may_write=signer is not None)
    return network


def _at(copy):
    return msgspec.structs.replace(copy.config.station, data_dir=copy.path.parent)


def _config(station, tables, *, every_ms=15 * MINUTE_MS, zone="Asia/Shanghai", language="en", name=None, **_):
    seed, document = zlib.crc32(station.encode()), tomllib.loads(tables)
    place = {"latitude": round(36.2 + seed % 997 / 997, 4), "longitude": round(116.4 + seed % 991 / 700, 4)}
    about = {"id": station, "name": name or station.replace("-", " ").title(), "timezone": zone, "language": language}
    document["station"] = about | place | document.get("station", {})
    for channel in document["channels"].values():
        channel.setdefault("expect_every", f"{every_ms // 1000}s")
    return build_config(document, Path("station.toml"))


def _describe(store, config, described=True):
    store.set_owner(Owner(config.station.id, config.station.timezone))
    if described and (DESCRIPTION.find(store.db) or not PULLED.find(store.db)):
        store.put(DESCRIPTION, describe(config))
        store.put(TARGET_IS, {name: each.way_up for name, each in config.channels.items() if each.way_up})


def _simulate(station, channel, times_ms):
    rng = np.random.default_rng(zlib.crc32(f"{station} {channel}".encode()))
    if channel == "rain":
        return np.round(rng.exponential(1.5, len(times_ms)) * (rng.random(len(times_ms)) < 0.02), 1)
    mean, swing, noise = _SIGNALS.get(channel, (10.0, 1.0, 0.05))
    days = times_ms / DAY_MS
    slow = np.sin(2 * math.pi * days / 365.25 + rng.random()) + 0.2 * np.sin(days / 3.1 + 6 * rng.random())
    return np.round(mean + swing * slow + rng.normal(0, noise, len(days)), 3)


def _log_grades(store, config, times_ms, series):
    """A grade a day, and the last one as the retained message."""
    step = max(1, DAY_MS // (times_ms[-1] - times_ms[-2])) if len(times_ms) > 1 else 1
    for name, binding in config.bindings.items():
        for at in range((len(times_ms) - 1) % step, len(times_ms), step):
            readings = {each: [Reading(times_ms[at], series[each][at], 1)] for each in binding.channels}
            grade = assess(binding, readings, readings, times_ms[at], config.zone)
            decided_by = " ".join(grade.decided_by)
            logs.log_grade(store, times_ms[at], name, grade.water_class, grade.score, decided_by, grade.complete)
        outbox.retain(store, topics.named(topics.GRADES, name), msgspec.json.encode(grade))
