import pytest
from msgspec import structs

from station_agent.config.load import load_config
from station_agent.errors import InputError
from station_agent.models.manifest import Input, Manifest
from station_agent.writer.model_fit import check_fit
from support.graders import trained
from support.station import write_config

FORECASTER = Manifest(
    kind="forecaster",
    name="spring",
    method="auto",
    period="day",
    inputs=(Input(name="level", unit="m"), Input(name="rain", aggregate="sum"), Input(name="pumping")),
)
GRADING = '[grading.river]\nstandard = "gb3838"\nwater_body = "river"\nmodel = "quality"\n'


def station(folder, *tables, **channels):
    """Each channel is given as its unit and aggregate."""
    text = (f'[channels.{name}]\nunit = "{unit}"\naggregate = "{how}"' for name, (unit, how) in channels.items())
    return load_config(write_config(folder, *text, *tables, fresh=True))


def refusal(manifest, config):
    with pytest.raises(InputError) as refused:
        check_fit(manifest, config)
    return str(refused.value)


def test_what_the_model_leaves_open_fits_any_channel_and_a_unit_may_be_spelled_otherwise(tmp_path):
    config = station(tmp_path, level=("米", "last"), rain=("in", "sum"), pumping=("m3/d", "mean"))
    assert check_fit(FORECASTER, config) is None


def test_each_mismatch_is_named(tmp_path):
    message = refusal(FORECASTER, station(tmp_path, level=("cm", "mean"), rain=("mm", "mean"), pump=("m3/d", "sum")))
    assert "'level' in m, but the channel is in cm" in message
    assert "'rain' as the sum of each day" in message
    assert "Did you mean 'pump'?" in message


def test_a_grader_must_fit_the_table_that_names_it(tmp_path):
    grader, ammonia = trained().bundle.manifest, {"nh3n": ("mg/L", "mean")}
    config = station(tmp_path, GRADING, **ammonia)
    assert "reads ph, do, codmn, tp, for which [grading.river] has no channel" in refusal(grader, config)
    assert "needs a grader, but 'quality' is a soft sensor" in refusal(
        structs.replace(grader, kind="soft_sensor"), config
    )
    watching = station(tmp_path, GRADING, '[alerts.strange]\ngrade = "river"\nunfamiliar = true', **ammonia)
    assert "[alerts.strange] could never fire" in refusal(grader, watching)


def test_a_damaged_soft_sensor_is_refused_before_any_channel_names_it(tmp_path):
    config = station(tmp_path, level=("m", "mean"))
    assert "is damaged" in refusal(structs.replace(FORECASTER, kind="soft_sensor"), config)
