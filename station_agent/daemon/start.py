"""The daemon's entry point."""

import logging
import os
from pathlib import Path

from station_agent.commands.preflight import check_files
from station_agent.config.load import load_config
from station_agent.daemon import heap
from station_agent.daemon.log_limit import LogLimit
from station_agent.daemon.loop import Daemon
from station_agent.store.database import writers_lock

log = logging.getLogger(__name__)


def start(path: Path | None) -> None:
    _set_up_log()
    config = load_config(path)
    check_files(config)
    heap.share_one_heap()
    with writers_lock(config.station.data_dir):
        daemon = Daemon(config)
        try:
            daemon.run()
        except OSError:  # which a command reports in one line, but here nobody could tell where it came from
            log.exception("The agent has failed")
            raise


def _set_up_log() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(LogLimit())
    # The journal adds a time of its own.
    layout = "%(levelname)s %(message)s" if "JOURNAL_STREAM" in os.environ else "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(format=layout, datefmt="%Y-%m-%dT%H:%M:%S%z", handlers=[handler], force=True)
    logging.getLogger("station_agent").setLevel(logging.INFO)
