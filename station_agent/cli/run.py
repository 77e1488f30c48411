"""station-agent run"""

from station_agent.cli.config_option import ConfigPath


def run(config: ConfigPath = None) -> None:
    """Be the daemon: read the sensors, store, grade, forecast and alert.

    SIGTERM or Ctrl-C stops it. SIGHUP makes it read the configuration again.

    \b
    Example:
      station-agent run -c /etc/station-agent/station.toml
    """
    from station_agent.daemon.start import start

    start(config)
