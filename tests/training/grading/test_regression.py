import numpy as np
import pytest
from msgspec import structs

from station_agent.errors import InputError
from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from station_agent.grading.soft_sensor import soft_sensor
from station_training.grading.regression import fit_soft_sensor
from station_training.grading.regression_data import read_pairs
from station_training.grading.regression_summary import print_summary, warnings
from support.graders import write_rows

LINE = [(toc, 1 + 2 * toc) for toc in range(1, 9)]


def fit_file(path, target="codmn", inputs=("toc",), only_site=None):
    table = read_table(path, ReadOptions(), need_times=False)
    return fit_soft_sensor(read_pairs(table, target, inputs, only_site), "cod")


def fit(tmp_path, header, rows, **options):
    return fit_file(write_rows(tmp_path / "lab.csv", header, rows), **options)


def test_the_fit_and_its_intervals_equal_statsmodels(tmp_path, capsys):
    from statsmodels.regression.linear_model import OLS

    rng = np.random.default_rng(0)
    x = rng.uniform([1, 5000], [9, 5010], (15, 2))
    y = x @ [1.3, -0.2] + 1100 + rng.normal(size=15)
    fitted = fit(tmp_path, "toc,ec,codmn", np.column_stack([x, y]), inputs=("toc", "ec"))
    oracle = OLS(y, np.column_stack([np.ones(15), x])).fit()
    sensor = soft_sensor(fitted.bundle.manifest)
    assert [sensor.intercept, *sensor.slopes] == pytest.approx(oracle.params)
    assert fitted.regression.r2 == pytest.approx(oracle.rsquared)
    assert sensor.interval([20, 5003]) == pytest.approx(oracle.get_prediction([1, 20, 5003]).conf_int(obs=True)[0])
    print_summary(fitted)
    assert f"{oracle.conf_int()[1, 0]:.4g}" in capsys.readouterr().out


def test_non_detects_gaps_and_placeholders_are_left_out_and_counted(tmp_path):
    fitted = fit(tmp_path, "toc,codmn", [*LINE, ("<5", 90), (4, "ND"), (3, ""), (-9999, 4), (2, "broken")])
    assert (fitted.sensor.intercept, *fitted.sensor.slopes) == pytest.approx((1, 2))
    assert [note[-2] for note in fitted.pairs.notes[:2]] == ["2", "3"]


def test_chinese_headings_and_units_go_into_the_bundle_under_the_names_typed(tmp_path):
    manifest = fit(tmp_path, "总有机碳(μg/L),高锰酸盐指数(mg/L)", LINE).bundle.manifest
    assert [(each.name, each.unit) for each in manifest.inputs] == [("toc", "ug/L")]
    assert (soft_sensor(manifest).target, soft_sensor(manifest).unit) == ("codmn", "mg/L")


@pytest.mark.parametrize(
    ("codmn", "complaint"),
    [
        (lambda toc, noise: 2 * toc + noise, None),
        (lambda toc, noise: 2 * toc + noise * toc**2 / 50, "interval holds only"),
        (lambda toc, noise: toc**2 + noise, "too low on average"),
    ],
    ids=["even errors", "errors that grow", "a curve"],
)
def test_it_says_where_the_line_and_the_interval_do_not_hold(tmp_path, codmn, complaint):
    rng = np.random.default_rng(0)
    toc = rng.uniform(1, 10, 600)
    fitted = fit(tmp_path, "toc,codmn", zip(toc, codmn(toc, rng.normal(size=600)), strict=True))
    assert sum(band.samples for band in fitted.bands) == 600
    if complaint:
        assert not fitted.bands[-1].holds
        assert complaint in warnings(fitted)[-1]
    else:
        assert warnings(fitted) == []


def test_a_few_samples_cannot_show_where_it_holds(tmp_path):
    assert "too few samples to check the line" in warnings(fit(tmp_path, "toc,codmn", LINE))[-1]


def test_one_site_gets_its_own_line(tmp_path):
    rows = [("上游", *row) for row in LINE] + [("下游", toc, 30 - toc) for toc, _ in LINE]
    assert "poor sensor" in warnings(fit(tmp_path, "site,toc,codmn", rows))[0]
    assert fit(tmp_path, "site,toc,codmn", rows, only_site="下游").sensor.slopes == pytest.approx([-1])


def test_a_site_is_one_site_however_it_is_spelled(tmp_path):
    rows = [(name, *row) for site in "ABCD" for name in (f"Weir {site}", f"weir  {site}.") for row in LINE[:4]]
    fitted = fit(tmp_path, "site,toc,codmn", rows)
    assert (fitted.validation.description, fitted.validation.samples) == ("1 of the 4 sites", 8)
    assert len(fitted.site_r2) == 4
    assert len(fit(tmp_path, "site,toc,codmn", rows, only_site="WEIR A").pairs.y) == 8


def test_it_covers_its_inputs_ranges_and_a_tenth_more(tmp_path):
    rows = [(toc, 100 * (toc % 2), codmn) for toc, codmn in LINE]
    sensor = fit(tmp_path, "toc,ec,codmn", rows, inputs=("toc", "ec")).sensor
    assert all(map(sensor.covers, [(0.31, 50), (8.69, -9.9), (4, 109.9)]))
    assert not any(map(sensor.covers, [(0.29, 50), (8.71, 50), (4, 110.1), (4, -10.1)]))


@pytest.mark.parametrize(
    ("header", "rows", "options", "message"),
    [
        ("toc,codmn", LINE[:3], {}, "needs 4 rows"),
        ("toc,codmn", [(2, y) for _, y in LINE], {}, "toc is constant"),
        ("toc,codmn", [(x, 2) for x, _ in LINE], {}, "nothing to fit"),
        ("toc,codmn", LINE, {"inputs": ["tok"]}, "Did you mean 'toc'"),
        ("toc,codmn", LINE, {"inputs": ["CODMn"]}, "different columns"),
        ("toc,codmn", LINE, {"only_site": "A"}, "needs a column of sites"),
        ("nitrate (mg/L),codmn", LINE, {"inputs": ["no3n"]}, "as N or as NO3"),
    ],
)
def test_what_cannot_be_fitted_is_refused(tmp_path, header, rows, options, message):
    with pytest.raises(InputError, match=message):
        fit(tmp_path, header, rows, **options)


def test_a_manifest_that_is_not_a_whole_soft_sensor_is_refused(tmp_path):
    manifest = fit(tmp_path, "toc,codmn", LINE).bundle.manifest
    with pytest.raises(InputError, match="not a soft sensor"):
        soft_sensor(structs.replace(manifest, kind="grader"))
    with pytest.raises(InputError, match="damaged"):
        soft_sensor(structs.replace(manifest, details=manifest.details | {"slopes": []}))


def test_the_interval_holds_at_real_sites_it_has_not_seen(shared_data):
    fitted = fit_file(shared_data / "quality" / "cod_toc_korea.csv")
    assert fitted.regression.r2 > 0.8
    assert fitted.validation.rmse < fitted.validation.rmse_of_mean / 2
    assert 0.93 < fitted.validation.coverage < 0.97
