import pytest

from station_agent.quality.channel import InstrumentStatus


@pytest.mark.parametrize("listed", [False, 0, "false", "False", "0"])
@pytest.mark.parametrize(("word", "meaning"), [("false", "fault"), (0.0, "fault"), ("true", None), (None, None)])
def test_every_spelling_of_false_is_one_word(listed, word, meaning):
    assert InstrumentStatus(fault=(listed,)).meaning(word) == meaning


def test_words_are_compared_without_regard_to_case():
    assert InstrumentStatus(maintenance=("cal",)).meaning("CAL ") == "maintenance"


def test_with_good_words_listed_any_other_is_a_fault():
    status = InstrumentStatus(good=(192,), maintenance=(216,))
    assert [status.meaning(word) for word in (192.0, 216.0, 24.0, "?", None)] == [None, "maintenance", *["fault"] * 3]
