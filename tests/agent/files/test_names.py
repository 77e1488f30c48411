import io
from array import array

import pytest

from station_agent.files.headings import split_unit
from station_agent.files.indicators import indicator_key, match_column, unclear_basis
from station_agent.files.spreadsheet import write_csv
from station_agent.files.table import Column


def column(heading):
    name, unit = split_unit(heading)
    return Column(heading=heading, name=name, unit=unit, values=array("d"), qualifiers=bytearray())


@pytest.mark.parametrize(
    ("heading", "key", "unit"),
    [
        ("氨氮（mg/L）", "nh3n", "mg/L as N"),
        ("氨氮(NH3-N)/(mg/L)", "nh3n", "mg/L as N"),
        ("NH₃-N mg/l", "nh3n", "mg/L as N"),
        ("硝酸盐(以N计)(mg/L)", "no3n", "mg/L as N"),
        ("硝酸盐（以N计，mg/L）", "no3n", "mg/L as N"),
        ("Nitrate as NO3 (mg/L)", "no3n", "mg/L as NO3"),
        ("Nitrate (mg/L as N)", "no3n", "mg/L as N"),
        ("Nitrate as N", "no3n", None),
        ("总硬度(以CaCO3计)/(mg/L)", "hardness", "mg/L as CaCO3"),
        ("耗氧量(CODMn法，以O2计)(mg/L)", "codmn", "mg/L as O2"),
        ("  As\n (μg/L)", "as", "ug/L"),
        ("Total As (ug/L)", "as", "ug/L"),
        ("Iron (Dissolved) [µg/l]", "fe", "ug/L"),
        ("铬(六价)mg/L", "cr6", "mg/L"),
        ("色度(度)", "colour", "Pt-Co"),
        ("TP_mg_L", "tp", "mg/L as P"),
        ("Temp_F", "temp", "degF"),
        ("level_m", "level", "m"),
        ("Fluoride (F)", "f", None),
        ("비소(As)", "as", None),
    ],
)
def test_headings(heading, key, unit):
    match = match_column(column(heading))
    assert (match.key, match.unit, match.unclear) == (key, unit, False)


@pytest.mark.parametrize("heading", ["NO3", "NO3- ", "Nitrate (mg/L)", "硝酸盐", "Ammonia", "PO4", "Nitrate as NO3"])
def test_a_heading_that_leaves_the_basis_open_is_unclear(heading):
    match = match_column(column(heading))
    assert match.unclear
    assert f"--column '{heading}={match.key}:mg/L as" in str(unclear_basis("lab.csv", column(heading), match))


@pytest.mark.parametrize("heading", ["Temperature (air)", "pump_in", "Vitamin C", "N/P", "Total", "Mg"])
def test_other_things_are_not_taken_for_indicators(heading):
    assert match_column(column(heading)) is None
    assert column(heading).unit is None


def test_cod_depends_on_the_water():
    assert [indicator_key("COD"), indicator_key("化学需氧量", seawater=True)] == ["codcr", "codmn"]
    assert indicator_key("化学需氧量(CODMn)") == "codmn"


def test_text_is_never_a_formula_and_numbers_stay_numbers():
    out = io.StringIO()
    write_csv(out, [["=1+1", "@a", " +cmd", "-2+3", "-3.2", "-1e-3", -4.5, None, "井"]])
    assert out.getvalue() == "'=1+1,'@a,' +cmd,'-2+3,-3.2,-1e-3,-4.5,,井\n"
