import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_deploy.office.feeds.hj212.frames import Frame, Reader, crc, split
from support.hj212 import framed

# Appendix A of the standard, and a real frame of a surface-water program, whose CRC is in lower case.
APPENDIX = (
    b"##0101QN=20160801085857223;ST=32;CN=1062;PW=100000;MN=010000A8900016F000169DC0;Flag=5;"
    b"CP=&&RtdInterval=30&&1C80\r\n"
)
REAL = (
    b"##0435QN=20210301111100112;ST=21;CN=2011;PW=123456;MN=ZLDSZ20210127;Flag=8;CP=&&DataTime=20210301111100;"
    b"w01001-Rtd=8.33,w01001-Flag=N;w01009-Rtd=10.15,w01009-Flag=N;w01010-Rtd=9.7,w01010-Flag=N;w01014-Rtd=1425,"
    b"w01014-Flag=N;w01003-Rtd=13.10,w01003-Flag=N;w21011-Rtd=0,w21011-Flag=N;w21001-Rtd=3.563168,w21001-Flag=N;"
    b"w21003-Rtd=0.09055002,w21003-Flag=N;w01019-Rtd=4.102818,w01019-Flag=N;w01008-Rtd=0,w01008-Flag=N;"
    b"w23002-Rtd=0,w23002-Flag=N&&7d00\r\n"
)
HEADING = "ST=21;CN={};PW=123456;MN=010000A8900016F000169DC0;Flag={};"
OTHERS = [
    f"##0172QN=20260502000000001;{HEADING.format(2031, 5)}CP=&&DataTime=20260501000000;"
    "w21003-Min=0.11,w21003-Avg=0.16,w21003-Max=0.24,w21003-Flag=N&&2940\r\n",
    f"##0087QN=20260501130100000;{HEADING.format(9015, 9)}CP=&&&&A781\r\n",
    f"##0153QN=20260501120000101;{HEADING.format(2061, 7)}PNUM=2;PNO=1;CP=&&DataTime=20260501080000;"
    "w01010-Avg=18.4,w01010-Flag=N&&1040\r\n",
]

words = st.text("ABCabc0123456789_", min_size=1, max_size=24)
frames = st.builds(
    Frame,
    qn=words,
    st=words,
    cn=words,
    pw=words,
    mn=words,
    flag=st.integers(0, 255),
    part=st.none() | st.tuples(st.integers(1, 99), st.integers(1, 99)),
    cp=st.text("w0-=,;.#&水", max_size=60),
)
noise = st.binary(max_size=30) | st.sampled_from([b"#", b"##", b"##99", b"##9999", b"##0003", b"\r\n", APPENDIX[:50]])


def test_the_check_value():
    assert crc(b"123456789") == 0x2F80


@pytest.mark.parametrize("line", [APPENDIX, REAL, *(each.encode() for each in OTHERS)])
def test_known_frames_are_read_and_written_again_as_they_were(line):
    [frame] = Reader().feed(line)
    assert frame.encode() == line[:-6] + line[-6:].upper()
    assert frame.pw not in repr(frame)


def test_stray_spaces_and_a_comma_for_a_semicolon():
    [frame] = Reader().feed(framed("QN=1; ST=21,CN=2061 ;PW=2;MN=3;Flag= 5;CP=&& BeginTime=4, EndTime=5 && "))
    assert (frame.cn, frame.flag, frame.fields) == ("2061", 5, {"BeginTime": "4", "EndTime": "5"})


def test_a_damaged_frame_is_ignored_and_does_not_hold_up_the_next():
    for damaged in (APPENDIX.replace(b"1C80", b"1C08"), APPENDIX.replace(b"##0101", b"##9101"), framed("Flag=x")):
        assert [frame.cn for frame in Reader().feed(damaged + REAL)] == ["2011"]


@given(st.lists(st.tuples(noise, frames), max_size=5), st.data())
def test_frames_come_through_any_noise_however_the_stream_is_cut(sent, data):
    stream = b"".join(before + frame.encode() for before, frame in sent)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=20)))
    reader = Reader()
    pieces = [stream[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
    assert [frame for piece in pieces for frame in reader.feed(piece)] == [frame for _, frame in sent]
    assert all(frame.encode() == framed(frame.segment().decode()) for _, frame in sent)


@given(st.lists(noise | st.text(max_size=40).map(framed), max_size=8), st.sampled_from([1, 2, 400]))
def test_rubbish_raises_nothing_and_is_not_hoarded(pieces, repeats):
    reader = Reader()
    for piece in pieces:
        assert reader.feed(piece * repeats) == []
        assert len(reader.held) < 6 + 9999 + 6


@given(st.lists(st.text("w0-=,.", min_size=1, max_size=120), min_size=1, max_size=40), st.integers(200, 950))
def test_parts_fit_repeat_the_time_and_keep_every_factor_whole(groups, room):
    parts = split("20260501080000", groups, room)
    assert all(len(part) <= room and part.startswith("DataTime=20260501080000;") for part in parts)
    assert [group for part in parts for group in part.split(";")[1:]] == groups
