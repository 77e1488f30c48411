from station_agent.models.inputs import mismatches
from station_agent.models.manifest import Input, Manifest

MANIFEST = Manifest(
    kind="forecaster",
    name="spring",
    method="auto",
    period="day",
    inputs=(Input(name="level", unit="m"), Input(name="rain", aggregate="sum"), Input(name="pumping")),
)
FITTING = {"level": ("m", "last"), "rain": ("in", "sum"), "pumping": ("m3/d", "mean"), "spare": ("V", "mean")}


def test_what_the_model_leaves_open_fits_any_channel():
    assert mismatches(MANIFEST, FITTING) == []


def test_each_mismatch_is_named():
    unit, aggregate, name = mismatches(MANIFEST, {"level": ("cm", "mean"), "rain": ("mm", "mean"), "pump": ("", "sum")})
    assert "'level' in m, but the channel is in cm" in unit
    assert "'rain' as the sum of each day" in aggregate
    assert "Did you mean 'pump'?" in name


def test_the_caller_decides_which_spellings_are_one_unit():
    assert mismatches(MANIFEST, FITTING | {"level": ("metre", "mean")}, lambda a, b: a[0] == b[0]) == []
