import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.files import gap_codes, sections
from station_agent.files.reader import read_blocks
from station_agent.files.table import ReadOptions
from support.saved_files import cells, measured, read_text, times

HEADINGS = "site,date,level (m),nh3n\n"
FIRST, SECOND = "A,2024-03-01,1234.5,0.12\n", "B,2024-03-14,-3.25,<0.01\n"
CLEAN = HEADINGS + FIRST + SECOND


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "，"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\xa0234"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("-3.25", "−３.２５"),
        CLEAN.replace("-3.25", "-325 cm"),
        CLEAN.replace(" (m)", "_m").replace(",", "   "),
        "\ufeffsep=,\nQuarterly report\nExported:,2024-04-01\nRows,2\n,,,\n" + CLEAN,
        "# comment, 1, 2\n" + HEADINGS + FIRST + "# another\n" + SECOND,
        ",,Hydrology,Chemistry\n" + CLEAN,
        "site,date,level,nh3n\n,,(m),\n" + FIRST + SECOND,
        HEADINGS + ",,-,-\n" + FIRST + SECOND,
        "site,date,Results,\n,,level (m),nh3n\n" + FIRST + SECOND,
        HEADINGS + FIRST + "\n , ,,\n" + HEADINGS + SECOND,
        HEADINGS + FIRST + "nh3n,level (m),date,site\n<0.01,-3.25,2024-03-14,B\n",
        CLEAN + "Total,,1231.25,\nNote: provisional\nExported by,LIMS\n",
        HEADINGS + FIRST + "\0\0\0" + SECOND,
    ],
)
@pytest.mark.parametrize("need_times", [True, False])
def test_saved_forms_read_like_the_clean_one(tmp_path, text, need_times):
    table = read_text(tmp_path, text, need_times=need_times)
    assert measured(table) == {("level", "m"): [1234.5, -3.25], ("nh3n", None): [0.12, "<0.01"]}
    assert times(table) == ["2024-03-01T00:00:00", "2024-03-14T00:00:00"]
    assert (table.labels[table.site_heading], table.rejected) == (["A", "B"], [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, "<0.01")
            for text in ("<0.01", "< 0.01", "＜0.01", "0.01L", "0.01(L)", "ND<0.01", "ND (0.01)", "0.01 U")
        ),
        *((text, "ND") for text in ("ND", "n.d.", "未检出", "BDL", "<LOD")),
        *((text, None) for text in ("", "NAN", "n/a", "#N/A", "/", "--", "*", "-9999.00", "缺测")),
        (">2400", ">2400"),
        ("1.5E-3", 0.0015),
        *((text, 0.5) for text in (".5", "+0.5", " 0.5 ", "00.50")),
    ],
)
def test_cells(tmp_path, text, expected):
    (column,) = read_text(tmp_path, f"date,x\n2024-01-01,{text}\n2024-01-02,2\n").columns
    assert (cells(column), column.unreadable) == ([expected, 2], {})


@pytest.mark.parametrize("text", ["approx 5", "inf", "1e999", "1_000", "#DIV/0!", "1.2.3", "3-5", "5 kPa", "(3)"])
def test_text_among_numbers_is_reported_and_never_read(tmp_path, text):
    (column,) = read_text(tmp_path, f"date,x (m)\n2024-01-01,{text}\n2024-01-02,2\n").columns
    assert (cells(column), column.unreadable) == ([None, 2], {0: text})


def test_a_mark_that_could_be_either_is_asked_about(tmp_path):
    text = "date\tpumping\n2024-01-01\t950\n2024-01-02\t1,234\n"
    with pytest.raises(InputError, match=r"line 3: '1,234'.*--decimal"):
        read_text(tmp_path, text)
    assert cells(read_text(tmp_path, text, decimal="point").columns[0]) == [950, 1234]
    assert cells(read_text(tmp_path, text, decimal="comma").columns[0]) == [950, 1.234]
    assert cells(read_text(tmp_path, text + "2024-01-03\t0,5\n").columns[0]) == [950, 1.234, 0.5]


def test_one_stray_comma_does_not_turn_decimals_into_thousands(tmp_path):
    with pytest.raises(InputError, match="--decimal"):
        read_text(tmp_path, "date;level\n2024-01-01;1.234\n2024-01-02;1,5\n")


def test_every_row_is_accounted_for(tmp_path):
    text = 'time,level\n"2024-01-01",1\nsoon,2\n,3\n2024-01-04,4,5\n"2024-01-\ngarbled\n"2024-01-06",x\n2024-02-30,7\n'
    table = read_text(tmp_path, text)
    assert (table.lines, table.columns[0].unreadable) == ([2, 8], {1: "x"})
    assert [line for line, _ in table.rejected] == [3, 4, 5, 6, 7, 9]


def test_a_quoted_cell_may_span_lines(tmp_path):
    table = read_text(tmp_path, 'date,"level\n(m)",note\n2024-01-01,1,"a\nb"\n2024-01-02,2,6" pipe\n2024-01-03,3,\n')
    assert (table.lines, measured(table)) == ([3, 5, 6], {("level", "m"): [1, 2, 3]})
    assert table.labels["note"] == ["a\nb", '6" pipe', ""]


def test_identifying_numbers_stay_as_written(tmp_path):
    table = read_text(tmp_path, "No,Station,year,gauge,Lat,Cd,well 2\n1,0217,2018,007,36.60,0.1,4\n")
    assert table.labels == {"No": ["1"], "Station": ["0217"], "year": ["2018"], "gauge": ["007"], "Lat": ["36.60"]}
    assert measured(table) == {("Cd", None): [0.1], ("well 2", None): [4]}


def test_headings_may_be_well_numbers(tmp_path):
    assert measured(read_text(tmp_path, "date,101\n2024-01-01,1.5\n")) == {("101", None): [1.5]}


def test_a_file_without_times_keeps_every_sample_for_grading(tmp_path):
    text = "水质报告  单位：mg/L\n点位,pH,氨氮,嗅和味\n"
    text += "A,/,/,\nB,7.5,0.2,无\nC,,,\nD,7,ND,有\nE,,,\n平均值,7.2,0.1,\n注：略,,,\n"
    table = read_text(tmp_path, text, need_times=False)
    assert table.labels == {"点位": list("ABCDE")}
    assert measured(table)["氨氮", "mg/L"] == [None, 0.2, None, "ND", None]
    assert measured(table)["嗅和味", None] == [None, 0, None, 1, None]
    with pytest.raises(InputError, match="--time"):
        read_text(tmp_path, text)


@pytest.mark.parametrize("text", ["site,nh3n\nA,0.5\nB,ND\n", "nh3n\n0.5\nND\n", "x\n0.5\nND\n"])
def test_the_smallest_tables(tmp_path, text):
    assert cells(read_text(tmp_path, text, need_times=False).columns[0]) == [0.5, "ND"]


def test_columns_can_be_named(tmp_path):
    text = "when,where,NO3- ,id\n2024-01-01,A,5,7\n"
    table = read_text(tmp_path, text, time="WHEN", site="where", columns=("NO3-=no3n:mg/L as NO3", "id=count"))
    assert measured(table) == {("no3n", "mg/L as NO3"): [5], ("count", None): [7]}
    assert (table.time_heading, table.site_heading) == ("when", "where")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "dat"}, "--time names 'dat'.*'date'"),
        ({"site": "sight"}, "--site names 'sight'"),
        ({"columns": ("nh4=nh3n",)}, "--column names 'nh4'"),
        ({"columns": ("nh3n",)}, "HEADING=NAME"),
        ({"timezone": "Mars"}, "not a time zone"),
    ],
)
def test_wrong_options_are_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, CLEAN, **options)


def test_a_long_table_becomes_a_row_per_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "BLOCK_CELLS", 12)
    table = read_text(
        tmp_path,
        "Well,Date,Analyte,Qualifier,Result,Units\nA,2024-01-01,Zinc,,5,ug/l\nB,2024-01-01,ZINC,<,2,µg/L\n"
        "A,never,Zinc,,1,ug/l\nB,2024-01-01,Nitrate,,9,mg/l\nA,2024-01-01,Nitrate,ND,,\n",
        columns=("nitrate=no3n:mg/L as N",),
    )
    assert measured(table) == {("Zinc", "ug/l"): [5, "<2"], ("no3n", "mg/L as N"): ["ND", 9]}
    assert (table.labels["Well"], table.rejected) == (["A", "B"], [(4, "'never' is not a time")])


def test_a_sample_stays_whole_however_its_site_and_number_are_spelled(tmp_path):
    table = read_text(
        tmp_path,
        "Site,Sample ID,Date,Analyte,Result,Units\nOld Weir,s-1,2024-01-01,Zinc,5,ug/l\n"
        "OLD  WEIR,S-1,2024-01-01,Nitrate,9,mg/l\n"
        "Bridge,s-2,2024-01-01,Zinc,1,ug/l\nbridge.,s-2,2024-01-01,Nitrate,2,mg/l\n",
    )
    assert measured(table) == {("Zinc", "ug/l"): [5, 1], ("Nitrate", "mg/l"): [9, 2]}
    assert table.labels["Site"] == ["Old Weir", "Bridge"]


@pytest.mark.parametrize("block_cells", [4, 8, 1000])
def test_cells_merged_beside_a_long_tables_results_reach_across_blocks(tmp_path, monkeypatch, block_cells):
    monkeypatch.setattr(sections, "BLOCK_CELLS", block_cells)
    whole = read_text(tmp_path, "site,date,parameter,value\nA,2024-01-01,pH,7\n,,DO,8\n,,Zinc,9\n")
    assert measured(whole) == {("pH", None): [7], ("DO", None): [8], ("Zinc", None): [9]}
    blocks = list(read_blocks(whole.path, ReadOptions()))
    assert [block.rejected for block in blocks if block.rejected] == []
    assert {(*block.labels["site"], *times(block)) for block in blocks} == {("A", "2024-01-01T00:00:00")}


def test_columns_that_end_up_alike_stay_apart(tmp_path):
    table = read_text(tmp_path, "date,a,a,a #2\n2024-01-01,1,2,3\n")
    assert [cells(column) for column in table.columns] == [[1], [2], [3]]


def test_a_parameter_that_comes_again_starts_another_sample(tmp_path):
    table = read_text(tmp_path, "date,parameter,value\n2024-01-01,pH,7\n2024-01-01,pH,8\n2024-01-01,DO,9\n")
    assert measured(table) == {("pH", None): [7, 8], ("DO", None): [9, None]}


@pytest.mark.parametrize(
    "text",
    [
        "Parameter,Unit,LOD,A,B\nDate,,,2024-01-01,2024-01-02\npH,,,7,8\nZinc,ug/L,2,5,<2\n",
        "序号,检测项目,单位,A,B,标准限值\n,采样日期,,2024-01-01,2024-01-02,\n1,pH,,7,8,\n2,Zinc,ug/L,5,<2,1000\n",
        "site,A,B\ndate,2024-01-01,2024-01-02\npH,7,8\nZinc (ug/L),5,<2\n",
        ",2024-01-01,2024-01-02\nsite,A,B\npH,7,8\nZinc (ug/L),5,<2\n",
    ],
)
def test_a_transposed_table_is_turned_upright(tmp_path, text):
    table = read_text(tmp_path, text)
    assert measured(table) == {("pH", None): [7, 8], ("Zinc", "ug/L"): [5, "<2"]}
    assert (times(table), table.labels[table.site_heading]) == (
        ["2024-01-01T00:00:00", "2024-01-02T00:00:00"],
        ["A", "B"],
    )


def test_blocks_are_bounded_and_join_up(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "BLOCK_CELLS", 40)
    rows = "".join(f"2024-01-01,{n},{'ok' * (n > 50)},{n if n > 50 else 'ERR'}\n" for n in range(100))
    table = read_text(tmp_path, "date,level,note,late\n" + rows)
    assert max(len(block.lines) for block in read_blocks(table.path, ReadOptions())) == 10
    assert measured(table) == {("level", None): list(range(100)), ("late", None): [None] * 51 + list(range(51, 100))}
    assert list(table.labels) == ["date", "note"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADINGS, "only one row"),
        ("1,1\n2,2\n", "row of headings"),
        ("date,level\n2024-01-01,1,5\n", "Line 2: it has 3 cells"),
        ("x" * 100_001, "100,000 characters"),
        ("a," * 6000, "5,000 columns"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=f"saved.csv: .*{message}"):
        read_text(tmp_path, text)


PIECES = ["date", "time", "site", "pH", "value", "parameter", "unit", "2024-01-01", "1/2/24", "12:00", "1,5", "7", "ND"]


@given(st.lists(st.lists(st.sampled_from([*PIECES, "", '"', "TOA5", "[Data]", "m"]), max_size=5), max_size=8))
def test_any_jumble_is_read_whole_or_refused(tmp_path_factory, rows):
    try:
        table = read_text(tmp_path_factory.getbasetemp(), "\n".join(map(";".join, rows)), need_times=False)
    except InputError:
        return
    lengths = {*(len(column.values) for column in table.columns), *map(len, table.labels.values()), len(table.times)}
    assert lengths == {len(table.lines)}


HUNDREDTHS = st.integers(0, 10**9).filter(lambda n: not gap_codes.suspected(f"{n / 100:.12g}"))


@given(st.lists(HUNDREDTHS, min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_survive_any_marks(tmp_path_factory, hundredths, marks):
    written = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in hundredths]
    table = read_text(tmp_path_factory.getbasetemp(), "date;x\n" + "".join(f"2024-01-01;{n}\n" for n in written))
    assert cells(table.columns[0]) == [n / 100 for n in hundredths]


def test_a_heading_merged_across_the_samples_is_not_their_name(tmp_path):
    text = "检测项目,单位,检测结果,\n,,1#井,2#井\npH,无量纲,7.1,7.2\n氨氮,mg/L,0.6,0.1\n"
    assert read_text(tmp_path, text, need_times=False).labels == {"site": ["1#井", "2#井"]}


def test_a_web_page_saved_as_a_workbook_is_named_for_what_it_is(tmp_path):
    with pytest.raises(InputError, match="web page"):
        read_text(tmp_path, "<html><table><tr><td>time</td><td>level</td></tr></table></html>")


def test_comments_between_the_headings_and_the_data(tmp_path):
    text = "time,level,rain\n" + "# Hesse, Germany, 2014\n#\n" * 4 + "2014-01-01,1.5,0\n"
    assert measured(read_text(tmp_path, text)) == {("level", None): [1.5], ("rain", None): [0]}
