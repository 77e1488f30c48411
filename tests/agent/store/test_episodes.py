"""Episodes read from the alert log are those that were played into it, however they interleave."""

import json
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from station_agent.store.episodes import episodes
from station_agent.store.logs import log_alert
from station_agent.store.store import Store

EVENTS = st.lists(
    st.tuples(st.sampled_from("abc"), st.sampled_from(["fire", "ack", "remind", "end", "late"])), max_size=60
)


def play(store, events):
    """Returns the episodes in the order of their starts, and their ids in the order of their messages."""
    played, order, current = {}, [], {}

    def log(alert, now, **changes):
        alert |= changes | {"sent": now}
        log_alert(store, 0, alert["rule"], json.dumps(alert).encode())
        order.append(alert["episode"])

    for number, (rule, event) in enumerate(events):
        now, alert = str(number), current.get(rule)
        if event == "late" or (event == "fire" and not alert):
            alert = {"episode": now, "rule": rule, "severity": "warning", "late": event == "late", "time": now}
            log(alert, now, state="firing", message=f"at {now}", acknowledged=False, reminder=0)
            played[now] = {"worsened": [], "reminders": 0, "acknowledged": None, "end": None}
            if event == "fire":
                current[rule] = alert
                continue
        if not alert:
            continue
        episode = played[alert["episode"]]
        if event in ("end", "late"):
            log(alert, now, state="resolved", time=now, reminder=0)
            episode["end"] = now
            if event == "end":
                del current[rule]
        elif event == "fire":
            log(alert, now, time=now, message=f"worse at {now}", acknowledged=False, reminder=0)
            episode["worsened"].append(now)
        elif not alert["acknowledged"] and event == "ack":
            log(alert, now, acknowledged=True)
            episode["acknowledged"] = now
        elif not alert["acknowledged"]:
            log(alert, now, reminder=alert["reminder"] + 1, message=f"still at {now}")
            episode["reminders"] += 1
    return played, order


@given(EVENTS, st.integers(1, 8))
def test_each_episode_is_whole(events, count):
    with closing(Store(None)) as store:
        played, order = play(store, events)
        found = episodes(store.db, count, "", "", None)
    newest = list(dict.fromkeys(reversed(order)))[:count]
    assert [each.start.time for each in found] == [episode for episode in reversed(played) if episode in newest]
    for each in found:
        assert played[each.episode] == {
            "worsened": [said.time for said in each.worsened],
            "reminders": each.reminders,
            "acknowledged": each.acknowledged,
            "end": each.end and each.end.time,
        }
