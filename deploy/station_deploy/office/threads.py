"""Keeping the service's threads at work. One that ends is a problem, and is started again."""

import logging
import threading
from concurrent.futures import wait

from station_agent.errors import StationError
from station_agent.languages import Text, clause
from station_agent.tasks import in_background
from station_deploy.office.duty import Work
from station_deploy.office.network import Network

log = logging.getLogger(__name__)

FIRST_WAIT_S, LONGEST_WAIT_S = 5.0, 600.0
STEADY_S = 90.0  # work that has run for this long again has recovered


def keep_running(name: str, work: Work, network: Network, stop: threading.Event) -> threading.Thread:
    def attempt() -> None:
        try:
            work()
        except SystemExit as error:
            raise RuntimeError(error) from error

    def supervise() -> None:
        wait_s = FIRST_WAIT_S
        while not stop.is_set():
            running = in_background(attempt)
            if not wait([running], STEADY_S).done:
                wait_s = FIRST_WAIT_S
                network.set_problem(name, None)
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


def _stopped(name: str, error: BaseException | None) -> Text:
    why = clause(error if isinstance(error, StationError) else repr(error) if error else Text("it ended", "自行结束"))
    return Text(
        f"The service's part '{name}' has stopped, and is being started again: {why}.",
        f"服务的“{name}”部分已停止，正在重新启动：{why.zh}。",
    )
