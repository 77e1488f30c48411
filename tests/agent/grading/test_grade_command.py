import csv
from decimal import Decimal

import pytest

from station_agent.cli.grade import grade
from station_agent.errors import InputError
from station_agent.grading.from_files import sheet as grade_sheet
from station_agent.grading.limit_tables import load_standard
from support.grading import GROUND, LAKE, RIVER, SEA, column, output_of, rows_of, sheet
from support.programs import run

STATION = """
    site,time,ph,do,nh3n,tp,tn,temp
    泉水,2026-05-01,7.5,9,0.75,0.1,9,12
    =B1,2026-05-02,7.5,,<1.2,0.3,9,12
    C,2026-05-03,,,,,9,12
"""


def test_the_installed_command(tmp_path):
    done = run("station-agent", "grade", sheet(tmp_path, STATION), *RIVER)
    assert done.stdout.splitlines() == [
        "site,time,class,label,class_at_worst,decided_by,missing,score",
        "泉水,2026-05-01,3,III,3,nh3n,,2.5000",
        "'=B1,2026-05-02,4,IV,4,tp,do,4.0000",
        "C,2026-05-03,,,,,ph;do;nh3n;tp,",
    ]
    assert "nh3n in mg/L as N" in done.stderr
    assert "Columns not used: tn, temp." in done.stderr
    assert "river or lake" in run("station-agent", "grade", tmp_path / "samples.csv", *RIVER[:2], expect=2).stderr


def test_a_lake_has_stricter_phosphorus_limits(tmp_path):
    assert column(rows_of(grade, sheet(tmp_path, STATION), *LAKE), "label") == ["IV", "worse than V", ""]


def test_total_nitrogen_counts_only_when_named_and_is_then_unofficial(tmp_path):
    path = sheet(tmp_path, STATION)
    first = rows_of(grade, path, *RIVER, "--indicators", "nh3n, TN,codmn")[0]
    assert (first["class"], first["decided_by"], first["assessment"]) == ("6", "tn", "unofficial")
    assert first["missing"] == "codmn"
    with pytest.raises(InputError, match="sets no class limits for 'temp'"):
        rows_of(grade, path, *RIVER, "--indicators", "temp")


def test_non_detects_and_results_over_range(tmp_path):
    path = sheet(tmp_path, "site,砷(μg/L),总大肠菌群(MPN/100mL)\nA,<6,2\nB,未检出,2\nC,60L,2\nD,0.5,>3\n")
    rows = rows_of(grade, path, *GROUND)
    assert column(rows, "class") == ["1", "1", "1", "4"]
    assert column(rows, "class_at_worst") == ["3", "1", "5", "5"]


@pytest.mark.parametrize(("unit", "per_mg"), [("ug/L", "1000"), ("ng/L", "1000000"), ("g/L", "0.001")])
@pytest.mark.parametrize("options", [GROUND, SEA, RIVER], ids=["ground", "sea", "river"])
def test_conversion_never_moves_a_value_across_its_limit(tmp_path, options, unit, per_mg):
    standard = load_standard(*options[1::2])
    indicators = [each for each in standard.official() if each.unit.startswith("mg/L")]

    def graded(unit, factor):
        lines = [["site", *(f"{each.key} ({unit})" for each in indicators)]]
        for at, indicator in enumerate(indicators):
            for limit in indicator.sides[0].values:
                lines.append(["A", *[""] * len(indicators)])
                lines[-1][at + 1] = f"{Decimal(str(limit)) * Decimal(factor):f}"
        return rows_of(grade, sheet(tmp_path, "\n".join(map(",".join, lines))), *options)

    expected = graded("mg/L", 1)
    assert all(column(expected, "class"))
    assert column(graded(unit, per_mg), "class") == column(expected, "class")


def test_nitrate_is_refused_until_its_basis_is_known(tmp_path):
    path = sheet(tmp_path, "site,NO3- (mg/L)\nA,80\n")
    with pytest.raises(InputError, match="as N or as NO3"):
        rows_of(grade, path, *GROUND)
    for basis, label in (("NO3", "III"), ("N", "V")):
        assert rows_of(grade, path, *GROUND, "--column", f"NO3- (mg/L)=no3n:mg/L as {basis}")[0]["label"] == label


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("site,arsenic\nA,5\n", "'arsenic' has no unit"),
        ("site,arsenic,ammonia (mg/L)\nA,5,1\n", "(?s)'ammonia .* as N or as NH4.*'arsenic' has no unit"),
        ("site,DO (%)\nA,95\n", "is in '%', which cannot be converted"),
        ("site,depth (m)\nA,5\n", "no column holds an indicator"),
        ("site,氨氮(mg/L),NH3-N (mg/L)\nA,1,1\nB,1,2\n", "line 3: columns .* give different values for nh3n"),
    ],
)
def test_nothing_is_assumed(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        rows_of(grade, sheet(tmp_path, text), *RIVER)


def test_oxygen_saturation_may_stand_beside_its_concentration(tmp_path):
    printed, noted = output_of(grade, sheet(tmp_path, "site,DO (%),DO (mg/L)\nA,45,4\n"), *RIVER)
    assert ",IV," in printed
    assert "Columns not used: DO (%)" in noted


def test_impossible_and_unreadable_values_are_missing_not_class_one(tmp_path):
    path = sheet(tmp_path, "site,ph,do,nh3n\nA,7,8,0.1\nB,72,850,-3\nC,7,8,broken\nD,7,8,0.1\n")
    rows = rows_of(grade, path, *RIVER)
    assert column(rows, "class") == ["1", "", "1", "1"]
    assert column(rows, "missing") == ["", "ph;do;nh3n", "nh3n", ""]
    noted = output_of(grade, path, *RIVER)[1]
    assert "1 impossible, counted as missing (first on line 3: -3)" in noted
    assert "line 4: 'broken'" in noted


def test_odour_in_words(tmp_path):
    rows = rows_of(grade, sheet(tmp_path, "井号,嗅和味,pH\nA,无,7\nB,有,7\n"), *GROUND)
    assert [(row["class"], row["missing"]) for row in rows] == [("1", ""), ("5", "")]


def test_a_files_own_class_column_does_not_shadow_the_result(tmp_path):
    row = rows_of(grade, sheet(tmp_path, "site,class,fe\nA,good,5\n"), *GROUND)[0]
    assert (row["input_class"], row["class"]) == ("good", "5")


def test_names_come_out_as_they_went_in(tmp_path):
    rows = rows_of(grade, sheet(tmp_path, 'site,fe\n"Well, ""old""",1\n"two\nlines",1\n'), *GROUND)
    assert column(rows, "site") == ['Well, "old"', "two\nlines"]


def test_a_users_table_with_its_own_names(tmp_path):
    table = sheet(tmp_path, "key,name_zh,unit,direction,I,II\nboron,硼,mg/L,le,0.5,1\n", "irrigation.csv")
    rows = rows_of(grade, sheet(tmp_path, "site,硼(μg/L)\nA,500\nB,1001\n"), "--standard", table)
    assert column(rows, "label") == ["I", "worse than II"]


def test_blocks_join_without_a_seam(tmp_path, monkeypatch):
    path = sheet(tmp_path, STATION)
    whole = rows_of(grade, path, *RIVER, "--index", "fuzzy")
    monkeypatch.setattr(grade_sheet, "BLOCK_ROWS", 2)
    assert rows_of(grade, path, *RIVER, "--index", "fuzzy") == whole


@pytest.mark.parametrize(("name", "least"), [("seawater.csv", 0.998), ("surface_4h.csv", 0.97)])
def test_agreement_with_the_published_classes(shared_data, name, least):
    path = shared_data / "quality" / name
    samples = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
    choices = {None: SEA} if name == "seawater.csv" else {"river": RIVER, "lake": LAKE}
    graded = {body: column(rows_of(grade, path, *options), "class") for body, options in choices.items()}
    agrees = [
        graded[sample.get("water_body_guess")][at] == sample["official_class"]
        for at, sample in enumerate(samples)
        if sample["official_class"]
    ]
    assert len(agrees) > 4000
    assert sum(agrees) / len(agrees) >= least


def test_a_sheet_with_the_standards_own_headings_and_a_laboratorys_words(tmp_path):
    text = """
        井号,挥发性酚类(以苯酚计)(mg/L),氟化物(以F-计)(mg/L),总大肠菌群/(MPN/100mL或CFU/100mL),嗅和味,肉眼可见物,pH(现场)
        J1,0.002,0.5,2,无任何臭和味,无,7.1(15.2℃)
        J2,0.001,2.5↑,2,无,无,7
        J3,0.001,0.5,2.4×10³,无,无,7
        J4,0.001,0.5,2,无,黄色沉淀,7
        J5,0.001,0.5,2,无,无,9.5*
        Ⅲ类标准,≤0.002,≤1.0,≤3.0,无,无,6.5~8.5
    """
    rows = rows_of(grade, sheet(tmp_path, text), *GROUND)
    assert column(rows, "class") == ["3", "5", "5", "5", "5"]
    assert column(rows, "decided_by") == ["phenols", "f", "total_coliform", "visible", "ph"]
    assert not any(column(rows, "missing"))


def test_sulfate_given_as_sulfur_is_converted(tmp_path):
    assert column(rows_of(grade, sheet(tmp_path, "site,sulfate (mg/L as S)\nA,100\n"), *GROUND), "class") == ["4"]


@pytest.mark.parametrize(
    "text",
    [
        "点位,检测项目,检测结果,单位,检出限\nA,pH,7,,/\n,砷,ND,mg/L,0.005\nB,pH,7,,/\n,砷,0.02,mg/L,0.005\n",
        "检测项目,单位,检出限,A,B\npH,无量纲,/,7(15℃),7(15℃)\n砷,mg/L,5×10-3,ND,0.02\n",
    ],
)
def test_a_column_of_detection_limits_gives_a_bare_non_detect_its_limit(tmp_path, text):
    rows = rows_of(grade, sheet(tmp_path, text), *GROUND)
    assert [(row["class"], row["class_at_worst"], row["missing"]) for row in rows] == [("1", "3", ""), ("4", "4", "")]


def test_inorganic_nitrogen_is_the_sum_of_its_species(tmp_path):
    text = "site,NO3-N(mg/L),NO2-N(μg/L),氨氮(mg/L)\nA,0.1,100,0.1\nB,0.19,<20,ND\nC,0.35,,\nD,,,\n"
    rows = rows_of(grade, sheet(tmp_path, text), *SEA)
    assert column(rows, "class") == ["2", "1", "3", ""]
    assert column(rows, "class_at_worst") == ["2", "2", "5", ""]


def test_a_sheet_without_results_still_gives_a_row_for_each_sample(tmp_path):
    rows = rows_of(grade, sheet(tmp_path, "site,nh3n,tp\nA,,\nB,-,\n"), *RIVER)
    assert [(row["site"], row["class"]) for row in rows] == [("A", ""), ("B", "")]


def test_a_loggers_variables_are_known_by_their_names_but_never_given_a_unit(tmp_path):
    text = "TOA5,buoy\nTIMESTAMP,RECORD,PB,ODO_mgL_Avg\nTS,RN,,mg/L\n,,Smp,Avg\n2026-05-01 00:00:00,1,407,5.3\n"
    with pytest.raises(InputError, match="'PB' has no unit"):
        rows_of(grade, sheet(tmp_path, text), *SEA)
    row = rows_of(grade, sheet(tmp_path, text), *SEA, "--column", "PB=-")[0]
    assert (row["class"], row["decided_by"]) == ("2", "do")


def test_a_titles_unit_is_not_used_when_it_has_exceptions(tmp_path):
    with pytest.raises(InputError, match="'砷' has no unit"):
        rows_of(grade, sheet(tmp_path, "单位：mg/L（砷为μg/L）\n点位,氨氮,砷\nA,0.1,2\n"), *GROUND)


def test_rows_of_a_long_table_that_do_not_convert_are_reported(tmp_path):
    text = "site,parameter,value,unit\nA,Nitrate,3,mg/l as N\nB,Nitrate,100,mg/l asNO3\nC,Nitrate,9,mg/kg as N\n"
    printed, noted = output_of(grade, sheet(tmp_path, text), *GROUND)
    assert column(list(csv.DictReader(printed.splitlines())), "class") == ["2", "4", ""]
    assert "'Nitrate' in 'mg/kg as N' cannot be converted" in noted


@pytest.mark.parametrize(
    ("heading", "key"),
    [
        ("底层溶解氧(mg/L)", "do"),
        ("Disolved oxygen (mg/L)", "do"),
        ("Phosphorus (mg/L)", "tp"),
        ("TP_out (mg/L)", "tp"),
    ],
)
def test_a_heading_like_a_missing_indicator_is_refused_until_it_is_settled(tmp_path, heading, key):
    path = sheet(tmp_path, f"date,pH,{heading}\n2024-07-01,7.4,1.6\n")
    with pytest.raises(InputError, match=f"looks like {key}"):
        rows_of(grade, path, *RIVER)
    assert column(rows_of(grade, path, *RIVER, "--column", f"{heading}={key}"), "decided_by") == [key]
    assert column(rows_of(grade, path, *RIVER, "--column", f"{heading}=-"), "class") == ["1"]


def test_other_quantities_are_not_taken_for_indicators(tmp_path):
    others = "DO sat,溶解氧饱和度(%),Vinyl chloride (ug/L),二甲苯,Lead (mg/kg) in sediment,氧化还原电位,Nitrogen (mV)"
    path = sheet(tmp_path, f"date,溶氧量(mg/L),ODO%,pH,{others}\n2024-07-01,3.6,40,7{',1' * 7}\n")
    assert column(rows_of(grade, path, *RIVER), "label") == ["IV"]
    assert column(rows_of(grade, path, *GROUND), "label") == ["I"]
