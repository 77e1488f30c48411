import msgspec
from hypothesis import given
from hypothesis import strategies as st

from station_agent.files import growing
from station_agent.files.growing import Position, read_new
from station_agent.files.table import ReadOptions
from support.saved_files import cells

MARKED = ("utf-8", "utf-16-le", "utf-16-be")


class Watcher:
    """Keeps its position as JSON, as a station does across restarts."""

    def __init__(self, path, **options):
        self.path, self.options, self.stored = path, ReadOptions(**options), msgspec.json.encode(Position())
        self.notes, self.rejected = [], []

    def poll(self, **arguments):
        readings = []
        for table, position in read_new(
            self.path, self.options, msgspec.json.decode(self.stored, type=Position), **arguments
        ):
            self.stored = msgspec.json.encode(position)
            self.notes += table.notes
            self.rejected += table.rejected
            for column in table.columns:
                rows = zip(table.times, cells(column), strict=True)
                readings += [(f"{time:%H:%M%z}", column.name, value) for time, value in rows if value is not None]
        return sorted(readings)

    def append(self, more):
        with self.path.open("ab") as stream:
            stream.write(more if isinstance(more, bytes) else more.encode())
        return self.poll()


def test_a_half_written_line_waits(tmp_path):
    watcher = Watcher(tmp_path / "log.csv")
    assert watcher.append("") == watcher.append("time,level\n") == []
    assert watcher.append("2024-01-01 00:00,1\n2024-01-01 01:00,2") == [("00:00", "level", 1)]
    assert watcher.poll() == []
    assert watcher.append("5\nnoise\n2024-01-01 02:00,3") == [("01:00", "level", 25)]
    assert watcher.poll(finished=True) == [("02:00", "level", 3)]
    assert [line for line, _ in watcher.rejected] == [4]


def test_a_replaced_file_is_read_from_the_top(tmp_path):
    watcher = Watcher(tmp_path / "log.csv", columns=("level=stage",))
    watcher.append("time,level\n2024-01-01 00:00,1\n")
    watcher.path.write_text("time,depth\n2024-01-01 05:00,7\n2024-01-01 06:00,8\n")
    assert watcher.poll() == [("05:00", "depth", 7), ("06:00", "depth", 8)]
    assert watcher.notes == ["There is no column 'level'."]
    watcher.path.write_text("time,level\n2024-01-01 07:00,9\n")
    assert watcher.poll() == [("07:00", "stage", 9)]


def test_a_transposed_file_is_read_whole_when_it_changes(tmp_path):
    watcher = Watcher(tmp_path / "lab.csv")
    assert len(watcher.append("site,A,B\ndate,2024-01-01,2024-01-02\npH,7,8\nZinc,5,6\n")) == 4
    assert watcher.poll() == []
    assert len(watcher.append("Iron,1,2\n")) == 6


def test_a_large_file_resumes_after_any_block(tmp_path, monkeypatch):
    monkeypatch.setattr(growing, "PIECE_CHARACTERS", 200)
    path = tmp_path / "log.csv"
    path.write_text("time,level\n" + "".join(f"2024-01-01 00:{n:02},{n}\n" for n in range(60)))
    (first, position), *_ = read_new(path, ReadOptions(), Position())
    rest = [line for table, _ in read_new(path, ReadOptions(), position) for line in table.lines]
    assert len(first.lines) < 20
    assert first.lines + rest == list(range(2, 62))


LOG = (
    '"TOA5","井"\r\n"TIMESTAMP","level"\r\n"TS","m"\r\n"","Smp"\r\n'
    '"2024-10-27 02:30:00",1.25\r\n"2024-10-27 02:45:00",2\r\n'
    '"TOA5","井"\r\n"TIMESTAMP","temp","level"\r\n"TS","C","m"\r\n"","Smp","Smp"\r\n"2024-10-27 02:00:00",9,3\r\n'
)
SAVED_LOGS = [
    *(LOG.encode(encoding) for encoding in ("utf-8", "gbk")),
    *(f"\ufeff{log}".encode(encoding) for log in (LOG, LOG.replace("井", "w")) for encoding in MARKED),
]


@given(st.lists(st.integers(0, 2 * len(LOG)), max_size=6), st.sampled_from(SAVED_LOGS))
def test_where_the_writes_fall_makes_no_difference(tmp_path_factory, cuts, data):
    watcher = Watcher(tmp_path_factory.mktemp("log") / "log.dat", timezone="Europe/Berlin")
    edges = [0, *sorted(cuts), None]
    readings = [each for n in range(len(edges) - 1) for each in watcher.append(data[edges[n] : edges[n + 1]])]
    expected = [
        ("02:00+0100", "level", 3),
        ("02:00+0100", "temp", 9),
        ("02:30+0200", "level", 1.25),
        ("02:45+0200", "level", 2),
    ]
    assert (sorted(readings), watcher.rejected) == (expected, [])
