"""station-agent run"""

import logging
import os

from station_agent.cli.config_option import ConfigPath, load


def run(config: ConfigPath = None) -> None:
    """Be the daemon: read the sensors, store, grade, forecast and alert.

    SIGTERM or Ctrl-C stops it. SIGHUP makes it read the configuration again.

    \b
    Example:
      station-agent run -c /etc/station-agent/station.toml
    """
    from station_agent.agent import daemon

    # The journal adds a time of its own.
    layout = "%(levelname)s %(message)s" if "JOURNAL_STREAM" in os.environ else "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(format=layout, datefmt="%Y-%m-%dT%H:%M:%S%z", force=True)
    logging.getLogger("station_agent").setLevel(logging.INFO)
    daemon.run(load(config))
