"""However an import is cut into windows and batches, and in whatever order its rows come, it stores the same."""

import random
from functools import partial

import pytest

from station_agent.files import sections
from station_agent.importing import stage
from station_agent.importing.incoming import Incoming
from support.importing import WELL, Desk, rows_every

HEADINGS = "time,pressure,baro,temp,ec\n"


def stored_after(folder, files):
    desk = Desk(folder, WELL, '[channels.ec]\nunit = "uS/cm"')
    counts = [desk.load(HEADINGS + "".join(lines)) for lines in files]
    tables = ("raw_readings", "(SELECT time, channel, value, status FROM conflicts)")
    return counts, *(desk.query(f"SELECT * FROM {table} ORDER BY 1, 2, 3") for table in tables)


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
def test_small_windows_store_what_one_window_does(tmp_path, monkeypatch, order):
    chance = random.Random(3)

    def cells(row):
        ec = "" if row % 17 == 0 else "<5" if row == 130 else 500 + chance.randrange(5) + 900 * (row % 45 == 44)
        return f"{12 + chance.random() / 100:.3f},100,{10 + chance.randrange(9) / 100 + 9 * (row % 50 == 49):.2f},{ec}"

    lines = rows_every(10, map(cells, range(300))).splitlines(keepends=True)
    first = lines[100:200:2]
    second = {"rising": lines, "falling": lines[::-1], "shuffled": chance.sample(lines, len(lines))}[order]
    files = [first, [*second, lines[7].replace(",100,", ",101,")], lines]
    expected = stored_after(tmp_path / "whole", files)
    assert expected[0][1]["conflicting"] == 1 and set(expected[0][2]) == {"duplicate"}
    assert sum(status > 0x400 for *_, status in expected[1]) >= 10  # spikes
    monkeypatch.setattr(stage, "Incoming", partial(Incoming, window_readings=61))
    monkeypatch.setattr(sections, "BLOCK_CELLS", 100)
    assert stored_after(tmp_path / "parts", files) == expected
