"""A part of the service that hangs."""

import threading

from station_deploy.office import threads
from station_deploy.office.duty import Duty
from station_deploy.office.folder import Folder
from station_deploy.office.network import Network
from support.waiting import wait_until


def test_a_duty_that_hangs_is_a_problem_until_it_moves_again(tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "STEADY_S", 0.01)
    monkeypatch.setattr(threads, "HUNG_S", 0.05)
    network, stop, stuck = Network(), threading.Event(), threading.Event()
    network.set_connected(True)
    hung, idle = (Duty(name, Folder(tmp_path), network, stop) for name in ("hung", "idle"))
    running = [
        threads.keep_running("idle", lambda: idle.wait_for_change(600), idle.pulse, network, stop),
        threads.keep_running("hung", lambda: stuck.wait() and hung.pause(600), hung.pulse, network, stop),
    ]
    try:
        wait_until(lambda: list(network.problems()) == ["hung"])
        assert "'hung' has made no progress" in network.problems()["hung"]
        stuck.set()
        wait_until(lambda: not network.problems())
    finally:
        stop.set()
        stuck.set()
        idle.wake()
        for thread in running:
            thread.join()
