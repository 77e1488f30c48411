import time

from station_agent.sources.interface import PolledSettings, SourceError
from station_agent.sources.polling import Polling
from station_agent.times import Duration
from support.waiting import wait_until


class OnOneBus(PolledSettings, frozen=True):
    @property
    def bus(self):
        return "rs485"


class Device:
    def __init__(self, takes_s=0.0, error=None):
        self.takes_s, self.error, self.polls, self.problems = takes_s, error, 0, {}

    def poll(self, trace=None):
        self.polls += 1
        time.sleep(self.takes_s)
        if self.error:
            raise self.error
        return {"x": 1.0}

    def close(self):
        pass


def batches(sources, enough):
    polling, found = Polling(sources, lambda: None), []

    def collect():
        if batch := polling.collect():
            found.append(batch)
        return enough(found)

    wait_until(collect)
    polling.stop()
    return found


def test_a_dead_device_backs_off_and_the_others_keep_their_round_times():
    settings, dead, alive = OnOneBus(every=Duration(200)), Device(0.1, SourceError("no answer")), Device()
    found = batches({"dead": (settings, dead), "alive": (settings, alive)}, lambda _: alive.polls >= 10)
    times = [each.sample.time_ms for batch in found for each in batch if each.source == "alive"]
    assert {time_ms % 200 for time_ms in times} == {0} and len(set(times)) == len(times)
    assert dead.polls <= 7
    assert {each.problem for batch in found for each in batch if each.source == "dead"} == {"no answer"}


def test_polls_due_together_arrive_together():
    settings = PolledSettings(every=Duration(500))
    sources = {"quick": (settings, Device()), "slow": (settings, Device(0.06))}
    found = batches(sources, lambda found: any(len(batch) > 1 for batch in found))
    assert {each.source for each in found[-1]} == {"quick", "slow"}


def test_a_driver_s_own_error_does_not_end_the_polling():
    found = batches(
        {"x": (PolledSettings(every=Duration(50)), Device(error=KeyError(3)))}, lambda found: len(found) >= 2
    )
    assert "failed unexpectedly" in found[1][0].problem
