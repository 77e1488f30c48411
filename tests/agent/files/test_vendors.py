"""Invented files in each maker's layout. The real ones are in test_real_files.py."""

import pytest

from support.saved_files import measured, read_text, times

TOA5 = (
    '"TOA5","Well","CR300","1","OS","CPU:a.CR300","2","Hourly"\n"TIMESTAMP","RECORD","Lvl_m"\n"TS","RN","{unit}"\n'
    '"","","Smp"\n"2024-03-05 {hour}:00:00",0,{value}\n'
)
XLE = (
    '<?xml version="1.0"?><Body_xle><Location>R&D</Location><Ch1_data_header><Identification>TEMPERATURE'
    '</Identification><Unit>°C</Unit></Ch1_data_header><Data>\n<Log id="1">'
    "<Date>2024/03/05</Date><Time>08:00:00</Time>"
    "<ms>125</ms><ch1>1,5</ch1></Log></Data></Body_xle>"
)
MON = (
    "Data file for DataLogger.\n[Logger settings]\n  Instrument number  =  UTC+1\n[Channel 1]\n"
    "  Identification =LEVEL\n  Reference level =400,0   cm\n[Data]\n2\n"
    "2024/03/05 08:00:00.0   1,5\nEND OF DATA FILE OF DATALOGGER FOR WINDOWS\n"
)


@pytest.mark.parametrize(
    ("text", "column", "time"),
    [
        (TOA5.format(unit="m", hour="08", value=1.5), ("Lvl", "m"), "08:00:00"),
        (XLE, ("TEMPERATURE", "°C"), "08:00:00.125000"),
        (MON, ("LEVEL", "cm"), "08:00:00+01:00"),
        (
            MON.replace("Reference level =400,0   cm", "Unit =ft").replace("1,5", "1.5"),
            ("LEVEL", "ft"),
            "08:00:00+01:00",
        ),
        (
            "Serial_number:,,,\n1,,,\nLEVEL,,,\nUNIT: ft,,,\nOffset: 0 ft,,,\nDate,Time,ms,LEVEL\n"
            "05-Mar-24,08:00:00 am,0,1.5\n",
            ("LEVEL", "ft"),
            "08:00:00",
        ),
        (
            '"Plot Title: a"\n"#","Date Time, GMT+02:00","Temp, °F (LGR S/N: 1, SEN S/N: 1, LBL: x)",'
            '"Stopped (LGR S/N: 1)"\n'
            "1,2024-03-05 08:00:00 AM,1.5,Logged\n",
            ("Temp", "°F"),
            "08:00:00+02:00",
        ),
        (
            "#,Date-Time (EST),Ch: 1 - Temperature   (°C ),End of File\n1,2024-03-05 08:00:00,1.5,Logged\n",
            ("Temperature", "°C"),
            "08:00:00-05:00",
        ),
        (
            '"Report Properties"\n"Time Offset = -07:00:00"\n""\n"Date Time","Resistivity (Ω⋅cm) (914228)"\n'
            '"2024-03-05 08:00:00","1.5"\n',
            ("Resistivity", "Ω⋅cm"),
            "08:00:00-07:00",
        ),
        (
            "sep=,\nKor MEASUREMENT DATA FILE EXPORT\nFILE CREATED:,3/6/2024 1:00:00 PM\n,MEAN VALUE:,1.5\n"
            "TIME (HH:MM:SS),DATE (MM/DD/YYYY),DEPTH M\n8:00:00 AM,3/5/2024,1.5\n",
            ("DEPTH", "M"),
            "08:00:00",
        ),
        (
            "# TS_ID Parameter Description\n#  7  00095  Specific conductance, water, microsiemens per centimeter "
            "at 25 degrees Celsius\nagency_cd\tsite_no\tdatetime\ttz_cd\t7_00095\t7_00095_cd\n"
            "5s\t15s\t20d\t6s\t14n\t10s\n"
            "USGS\t0123\t2024-03-05 08:00\tCST\t1.5\tP\n",
            ("Specific conductance, water", "microsiemens per centimeter at 25 degrees Celsius"),
            "08:00:00-06:00",
        ),
    ],
    ids=["toa5", "xle", "mon", "lev", "solinst", "hoboware", "hoboconnect", "vusitu", "kor", "rdb"],
)
def test_layouts(tmp_path, text, column, time):
    table = read_text(tmp_path, text)
    assert (measured(table), times(table), table.rejected) == ({column: [1.5]}, [f"2024-03-05T{time}"], [])


def test_an_xle_reads_the_same_in_either_encoding(tmp_path):
    assert measured(read_text(tmp_path, XLE, encoding="cp1252")) == measured(read_text(tmp_path, XLE))


def test_an_xle_may_write_its_units_as_character_references(tmp_path):
    assert measured(read_text(tmp_path, XLE.replace("°", "&#176;"))) == {("TEMPERATURE", "°C"): [1.5]}


def test_entities_in_an_xle_are_not_expanded(tmp_path):
    table = read_text(tmp_path, '<!DOCTYPE a [<!ENTITY x "7">]>' + XLE.replace("1,5", "&x;"))
    assert table.columns[0].unreadable == {0: "&x;"}


def test_joined_files_keep_their_own_units(tmp_path):
    parts = [("m", "08", 1.5), ("m", "09", -7999), ("cm", "10", 160)]
    table = read_text(tmp_path, "".join(TOA5.format(unit=unit, hour=hour, value=value) for unit, hour, value in parts))
    assert measured(table) == {("Lvl", "m"): [1.5, None, None], ("Lvl", "cm"): [None, None, 160]}
    assert table.rejected == []


def test_joined_diver_files_keep_their_own_zones(tmp_path):
    table = read_text(tmp_path, MON + MON.replace("UTC+1", "UTC+2"))
    assert (times(table), table.rejected) == (["2024-03-05T08:00:00+01:00", "2024-03-05T08:00:00+02:00"], [])
