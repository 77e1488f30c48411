"""Which alert messages `watch` takes for news, and how it words them."""

import json

from hypothesis import given
from hypothesis import strategies as st

from station_agent.mqtt.client import Message
from station_agent.times import iso
from station_deploy.alert_news import AlertNews
from station_deploy.health import OpenAlert, Report
from station_deploy.journal import Journal
from station_deploy.notices import as_letter

NOW_MS = 1_800_000_000_000


def watched():
    journal = Journal(None)
    journal.set_surveyed("s1", True)
    return AlertNews(journal, NOW_MS - 1000)


def hear(news, message_id, state, episode, retained=False, **fields):
    content = {"id": message_id, "episode": episode, "rule": "low", "state": state, "sent": iso(NOW_MS)} | fields
    message = Message(b"stations/s1/alerts/low", json.dumps(content).encode(), 1, False, retained)
    return [as_letter(notice) for notice in news.hear("s1", "alerts/low", message, NOW_MS)]


def test_late_episodes_are_told_as_late_and_leave_the_open_one_alone():
    news = watched()
    assert hear(news, "now", "firing", "open")
    for number in range(120):  # more messages than are remembered of one rule
        (began,) = hear(news, f"a{number}", "firing", f"late{number}", late=True)
        (ended,) = hear(news, f"b{number}", "resolved", f"late{number}", late=True)
        assert hear(news, "now", "firing", "open") == []
    assert (began.title, ended.title) == ("s1: low late: firing (warning)", "s1: low late: resolved (warning)")
    assert ended.kind != "success" and "present alert is still open" in ended.body
    assert news.open_rules("s1") == ["low"] and news.take_missed() == []


def test_a_late_episode_that_is_not_over_is_the_present_state():
    news = watched()
    hear(news, "1", "firing", "e", late=True)
    assert news.open_rules("s1") == ["low"] and hear(news, "1", "firing", "e", late=True, retained=True) == []
    (ended,) = hear(news, "2", "resolved", "e", late=True)
    assert ended.kind == "success" and "still open" not in ended.body and news.open_rules("s1") == []


def test_an_alert_that_worsens_is_news_whether_acknowledged_or_not():
    news = watched()
    hear(news, "1", "firing", "e")
    assert "acknowledged" in hear(news, "2", "firing", "e", acknowledged=True, reminder=1)[0].title
    assert "firing again" in hear(news, "3", "firing", "e", reminder=1)[0].title
    assert "still firing" in hear(news, "4", "firing", "e", reminder=2)[0].title
    assert "firing again" in hear(news, "5", "firing", "e")[0].title


def test_an_alert_that_only_the_status_has_is_told_once_and_so_is_its_end():
    news = watched()
    for listed, told in ([OpenAlert("low", "e")], ["firing"]), ([OpenAlert("low", "e")], []), ([], ["resolved"]):
        news.hear_status("s1", Report(online=True, time=iso(NOW_MS), open_alerts=listed), retained=False)
        assert [notice.state for notice in news.only_in_status("s1")] == told


@given(st.integers(1, 4), st.data())
def test_each_delivered_message_is_told_once_and_a_dropped_end_of_the_queue_is_reported(episodes, data):
    sent = [(f"{n}{state}", state, f"e{n}") for n in range(episodes) for state in ("firing", "resolved")]
    news, told, kept = watched(), 0, data.draw(st.integers(0, len(sent)))
    for count in range(1, kept + 1):
        for message in sent[count - data.draw(st.integers(1, count)) : count]:  # repeated from an earlier point
            told += len(hear(news, *message))
    told += len(hear(news, *sent[-1], retained=True))
    assert told == min(kept + 1, len(sent))
    assert news.take_missed() == ([] if kept == len(sent) else ["s1"])
    assert news.open_rules("s1") == []
