"""A station that forecasts the simulated spring and has a model grade its water, with really trained bundles."""

from station_agent.models.registry import Registry
from station_agent.records import Sample
from station_agent.times import DAY_MS, HOUR_MS, now_ms
from station_training.export import write_bundle
from support import graders, springs
from support.bundles import install
from support.station import Writer

# The forecast's inputs and the grader's, with their keys in station.toml.
CHANNELS = {
    "level": 'unit = "m"',
    "rain": 'unit = "mm"\naggregate = "sum"',
    "temp": 'unit = "degC"',
    "pumping": 'unit = "m3/d"',
} | {name: "" if name == "ph" else 'unit = "mg/L"' for name in graders.RIVER}
_SPRING = springs.spring(seed=1).values.tolist()


def jobs(grade_every):
    return f"""
    [forecasts.level]
    model = "level"
    [grading.river]
    standard = "gb3838"
    water_body = "river"
    every = "{grade_every}"
    model = "quality"
    """


def values_at(time_ms, every_ms):
    """What the channels read, if they are read this often."""
    values = dict(zip(springs.NAMES, _SPRING[time_ms // DAY_MS % len(_SPRING)], strict=True))
    return values | {"rain": values["rain"] * every_ms / DAY_MS} | graders.CLEAN


def prepare(agent, source, past_days):
    """Install both models, and store hourly readings up to now."""
    folder, grader = agent.config.parent, graders.trained("hypersphere")
    springs.trained().save(folder / "level.bundle")
    write_bundle(folder / "quality.bundle", grader.bundle, grader.test_inputs)
    writer = Writer(agent.config)
    for name in ("level", "quality"):
        install(Registry(writer.station.config.models_folder), folder / f"{name}.bundle")
    last_ms = now_ms() // HOUR_MS * HOUR_MS
    times_ms = range(last_ms - past_days * DAY_MS, last_ms + 1, HOUR_MS)
    writer.station.take([Sample(source, time_ms, values_at(time_ms, HOUR_MS), True) for time_ms in times_ms])
    writer.station.commit()
    writer.station.store.close()


def days_forecast(agent):
    return [row[0] for row in agent.query("SELECT DISTINCT issued FROM forecast_log ORDER BY issued")]
