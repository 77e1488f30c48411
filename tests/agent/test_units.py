import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.units import canonical, conversion, same_unit, symbol


@pytest.mark.parametrize(
    ("spelling", "unit"),
    [
        ("µg/l", "ug/L"),
        ("μg/L", "ug/L"),
        ("℃", "degC"),
        ("Deg C", "degC"),
        ("m³/s", "m3/s"),
        ("mg L-1", "mg/L"),
        ("ms/cm", "mS/cm"),
        ("mg N/l", "mg/L as N"),
        ("mg/L NO3-N", "mg/L as N"),
        ("mg/l as no3-", "mg/L as NO3"),
        ("mg/L（以碳酸钙计）", "mg/L as CaCO3"),
        (" furlongs ", "furlongs"),
    ],
)
def test_spellings(spelling, unit):
    assert canonical(spelling) == unit


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (10, "ft", "m", 3.048),
        (212, "°F", "degC", 100),
        (0, "degC", "K", 273.15),
        (1, "psi", "cmH2O", 70.307),
        (1, "cfs", "m3/d", 2446.58),
        (50, "mg/L as NO3", "mg/L as N", 11.295),
        (1000, "ug/L as PO4", "mg/L as P", 0.32614),
        (1, "mg/L as NH4", "mg/L as N", 0.77648),
        (20, "MPN/100mL", "count/L", 200),
        (2, "mg/L", "mg/L as N", 2),
    ],
)
def test_conversions(value, source, target, expected):
    factor, offset = conversion(source, target)
    assert value * factor + offset == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("a", "b"), [("m", "kPa"), ("mg/L as N", "mg/L as P"), ("furlongs", "m"), ("%", "mg/L")])
def test_different_quantities_do_not_convert(a, b):
    assert not same_unit(a, b)
    with pytest.raises(InputError, match="cannot be converted"):
        conversion(a, b)


def test_symbols():
    written = ["degC", "ug/l as N", "10^4 m3/d", "cmH2O", "pH", "degrees north"]
    assert list(map(symbol, written)) == ["°C", "µg/L as N", "10⁴ m³/d", "cmH₂O", "pH", "degrees north"]


def test_same_unit_means_the_same_numbers():
    assert same_unit("ppm", "mg/l")
    assert not same_unit("ug/L", "mg/L")


@given(st.text(max_size=20))
def test_any_unit_equals_itself(unit):
    assert same_unit(unit, unit)
