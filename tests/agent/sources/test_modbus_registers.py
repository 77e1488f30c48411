import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.sources.modbus.registers import Point, Span, decode, plan_reads


@pytest.mark.parametrize(
    ("wire", "type_", "order", "value"),
    [
        ("41DB7237", "float32", "ABCD", 27.430769),
        ("723741DB", "float32", "CDAB", 27.430769),
        ("DB413772", "float32", "BADC", 27.430769),
        ("3772DB41", "float32", "DCBA", 27.430769),
        ("C395CA43", "float32", "DCBA", 405.17),
        ("FE6C", "int16", "ABCD", -404),
        ("FE6C", "uint16", "ABCD", 65132),
        ("6CFE", "int16", "BADC", -404),
        ("8000", "int16", "CDAB", -32768),
        ("FFFEFFFF", "int32", "CDAB", -2),
        ("FFFFFFFE", "uint32", "ABCD", 4294967294),
        ("2D18544421FB4009", "float64", "CDAB", 3.141592653589793),
        ("182D4454FB210940", "float64", "DCBA", 3.141592653589793),
        ("7F7FFFFF", "float32", "ABCD", 3.4028235e38),
        ("7FC00000", "float32", "ABCD", None),
        ("FF800000", "float32", "ABCD", None),
    ],
)
def test_types_and_orders(wire, type_, order, value):
    assert decode(bytes.fromhex(wire), type_, order) == value


@given(st.integers(-999_999, 999_999), st.integers(-12, 6))
def test_a_float32_gives_back_the_decimal_it_was_made_from(digits, exponent):
    value = float(f"{digits}e{exponent}")
    assert decode(struct.pack(">f", value), "float32", "ABCD") == value


@given(st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_shortening_a_float32_loses_nothing(value):
    wire = struct.pack(">f", value)
    assert struct.pack(">f", decode(wire, "float32", "ABCD")) == wire


@given(
    st.lists(st.tuples(st.sampled_from(["holding", "input"]), st.integers(0, 40), st.integers(1, 4))),
    st.integers(0, 20),
)
def test_planned_reads_cover_every_point_within_the_limit(places, merge):
    spans = [Span(table, start, start + count) for table, start, count in places]
    reads = plan_reads(spans, merge)
    assert all(any(read.holds(span) for read in reads) for span in spans)
    assert all(read in spans or read.end - read.start <= merge for read in reads)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"register": 400001}, "wire address"),
        ({"register": 65535}, "wire address"),
        ({"block": (0, 9)}, "must cover"),
        ({"require": {"quality": 0}}, "register numbers"),
        ({"require": {"500": 0}}, "one read"),
        ({"require": {"10": -1}}, "0 to 65535"),
    ],
)
def test_bad_points_are_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        Point(**{"register": 8, "type": "float32", **keys})
