from support.programs import run


def test_preview_prints_readings_and_says_what_it_left_out(tmp_path):
    path = tmp_path / "lab.csv"
    path.write_text('date,site,"=cmd, x (m)",氨氮\n2024-03-05,A,-1.5,ND\nsoon,A,1,1\n2024-03-06,B,oops,0.01L\n')
    done = run("station-agent", "preview", path, "--timezone", "+08:00")
    assert done.stdout.splitlines() == [
        "time,column,value,unit,qualifier",
        '2024-03-05T00:00:00+08:00,"\'=cmd, x (m)",-1.5,m,',
        "2024-03-05T00:00:00+08:00,氨氮,,,ND",
        "2024-03-06T00:00:00+08:00,氨氮,0.01,,<",
    ]
    for remark in ("several sites: A, B", "line 3: 'soon' is not a time", "line 4: 'oops'"):
        assert remark in done.stderr


def test_an_ambiguous_file_prints_nothing_but_the_option_to_pass(tmp_path):
    path = tmp_path / "well.csv"
    path.write_text("date,level\n01/02/2024,1\n")
    done = run("station-agent", "preview", path, expect=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert "well.csv: line 2" in done.stderr
    assert "--dayfirst or --monthfirst" in done.stderr
