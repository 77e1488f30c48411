"""The daemon's entry point."""

import logging
import os
from pathlib import Path

from station_agent.agent import daemon
from station_agent.config.load import load_config


def start(config: Path | None) -> None:
    # The journal adds a time of its own.
    layout = "%(levelname)s %(message)s" if "JOURNAL_STREAM" in os.environ else "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(format=layout, datefmt="%Y-%m-%dT%H:%M:%S%z", force=True)
    logging.getLogger("station_agent").setLevel(logging.INFO)
    daemon.run(load_config(config))
