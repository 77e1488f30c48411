import pytest

from station_agent.config.load import load_config
from station_agent.config.spans import possible_span
from support.station import write_config


@pytest.mark.parametrize(
    ("label", "unit", "lowest"),
    [
        ("effluent COD", "mg/L", -1),
        ("network chlorine", "mg/L", -1),
        ("exchanger outlet", "uS/cm", -100),
        ("净水厂浊度", "NTU", -10),
        ("rain", "mm", 0),
        ("effective rain", "mm", None),
        ("rain_eff", "mm", None),
        ("net rain", "mm", None),
        ("净雨", "mm", None),
        ("oxygen change", "mg/L", None),
    ],
)
def test_only_a_balance_may_be_far_under_zero(tmp_path, label, unit, lowest):
    config = load_config(write_config(tmp_path, f'[channels.x]\nlabel = "{label}"\nunit = "{unit}"'))
    assert (possible_span(config, "x") or [None])[0] == lowest
