import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent import units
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


@pytest.mark.parametrize(
    ("source", "target", "factor"),
    [
        ("cm t.o.v. NAP", "m", 0.01),
        ("cm t.o.v NAP", "masl", 0.01),
        ("cm 黄海高程", "m above datum", 0.01),
        ("feet below land surface", "mbgl", 0.3048),
        ("m ü.A.", "m", 1),
        ("psig", "kPa (gauge)", 6.894757293168),
        ("bara", "kPa", 100),
        ("0.1 mm", "mm", 0.1),
        ("10^3 m3", "m3", 1000),
        ("1/10 hPa", "kPa", 0.01),
        ("mg(NO3)/L", "mg/L as NO3", 1),
    ],
)
def test_a_zero_or_a_power_of_ten_beside_a_unit(source, target, factor):
    assert units.conversion(source, target) == (factor, 0)
    assert units.same_unit(units.canonical(source), source)


@pytest.mark.parametrize(
    ("one", "other"),
    [("mbgl", "masl"), ("mbgl", "mbtoc"), ("psig", "psia"), ("m NAP", "m TAW"), ("m 吴淞高程", "m 黄海高程"),
     ("cm t.o.v. MP", "m NAP"), ("kPa abs", "barg"), ("m depth", "m asl")],
)  # fmt: skip
def test_readings_from_different_zeros_never_convert(one, other):
    for pair in ((one, other), (other, one)):
        with pytest.raises(InputError, match="different zeros"):
            units.conversion(*pair)


def test_a_history_cannot_be_relabelled_in_two_steps():
    assert units.keeps_meaning("m", "mbgl")
    assert units.keeps_meaning("masl", "m NAP")
    assert units.keeps_meaning("mbgl", "metres below ground")
    for old, new in [("mbgl", "masl"), ("mbgl", "m"), ("m NAP", "masl"), ("psig", "psi"), ("mg/L as N", "mg/L")]:
        assert not units.keeps_meaning(old, new)
