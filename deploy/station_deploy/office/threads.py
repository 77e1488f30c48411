"""Keeping the service's threads at work. One that ends is a problem, and is started again.

One that hangs is a problem too, but a thread cannot be ended from outside.
"""

import logging
import threading
from concurrent.futures import wait

from station_agent.errors import StationError
from station_agent.languages import Text, clause
from station_agent.tasks import in_background
from station_deploy.office.duty import Pulse, Work
from station_deploy.office.network import Network

log = logging.getLogger(__name__)

FIRST_WAIT_S, LONGEST_WAIT_S = 5.0, 600.0
STEADY_S = 90.0  # work that has run for this long again has recovered
HUNG_S = 900.0  # without a beat. The longest single step, the workbook of a large network, takes a few minutes


def keep_running(name: str, work: Work, pulse: Pulse, network: Network, stop: threading.Event) -> threading.Thread:
    def attempt() -> None:
        try:
            work()
        except SystemExit as error:
            raise RuntimeError(error) from error

    def supervise() -> None:
        wait_s = FIRST_WAIT_S
        while not stop.is_set():
            pulse.beat()
            running = in_background(attempt)
            while not wait([running], STEADY_S).done:
                wait_s = FIRST_WAIT_S
                network.set_problem(name, _hung(name) if pulse.overdue_s > HUNG_S else None)
            error = running.exception()
            if stop.is_set():
                return
            if error and not isinstance(error, StationError):
                log.error("'%s' has failed", name, exc_info=error)
            network.set_problem(name, _stopped(name, error))
            stop.wait(wait_s)
            wait_s = min(2 * wait_s, LONGEST_WAIT_S)

    thread = threading.Thread(target=supervise, name=name, daemon=True)
    thread.start()
    return thread


def _hung(name: str) -> Text:
    minutes = round(HUNG_S / 60)
    return Text(
        f"The service's part '{name}' has made no progress for over {minutes} minutes. Restart the service.",
        f"服务的“{name}”部分已超过 {minutes} 分钟没有进展。请重启服务。",
    )


def _stopped(name: str, error: BaseException | None) -> Text:
    why = clause(error if isinstance(error, StationError) else repr(error) if error else Text("it ended", "自行结束"))
    return Text(
        f"The service's part '{name}' has stopped, and is being started again: {why}.",
        f"服务的“{name}”部分已停止，正在重新启动：{why.zh}。",
    )
