"""Waitress on threads beside the writer, with limits that fit a small computer."""

import logging
import os
import socket
import sys
import threading
import time
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from station_agent.config.schema import Config
from station_agent.config.web import Web
from station_agent.errors import StationError
from station_agent.web.api import Execute, LiveApi
from station_agent.web.app import make_app
from station_agent.web.reader import Reader

log = logging.getLogger(__name__)

STALLED_S = 60
LOOK_EVERY_S = 15
_NOBODY_THERE_S = 86_400  # how long to sleep while nobody is connected
_SWITCH_AFTER_S = 0.001  # how long the writer waits for the GIL, each time, while a page's thread has it. Python: 5 ms
_LIMITS: dict[str, Any] = {
    "threads": 3,
    "connection_limit": 64,
    "backlog": 64,
    "max_request_header_size": 16_384,
    "max_request_body_size": 1024,
    "outbuf_high_watermark": 65_536,  # a large answer is handed over no faster than it leaves
}


class Page:
    def __init__(self, app: Any, listener: socket.socket, **limits: Any) -> None:
        """Serve the app until it is closed. `limits` are settings of Waitress, in place of the station's."""
        logging.getLogger("waitress").setLevel(logging.ERROR)  # it warns of every request that waits for a thread
        sys.setswitchinterval(_SWITCH_AFTER_S)
        self._sockets: dict[int, Any] = {}
        self._server: Any = create_server(
            app, self._sockets, sockets=[listener], ident="station-agent", log_socket_errors=False, **_LIMITS | limits
        )
        self._closing = False
        self._port_free = threading.Event()
        self._trigger_in_use = threading.Lock()
        threading.Thread(target=self._run, name="page", daemon=True).start()

    def close(self) -> None:
        """Free the port. Requests under way end by themselves: they may be waiting for the caller, the writer."""
        with self._trigger_in_use:
            if not self._port_free.is_set():
                self._closing = True
                self._server.trigger.pull_trigger()
        self._port_free.wait()

    def _run(self) -> None:
        """Serve until closed. Waitress's own loop would wake every second, and keep a client that stops reading."""
        server = self._server
        try:
            while not self._closing:
                wasyncore.poll(LOOK_EVERY_S if server.active_channels else _NOBODY_THERE_S, self._sockets)
                self._drop(quiet_since=time.time() - STALLED_S)
        finally:
            wasyncore.dispatcher.close(server)
            self._port_free.set()
        self._drop(quiet_since=float("inf"))
        # The trigger goes last. A thread still at work writes to it, and its descriptor could by then be another file.
        server.task_dispatcher.shutdown(timeout=_NOBODY_THERE_S)
        with self._trigger_in_use:
            server.trigger.close()

    def _drop(self, quiet_since: float) -> None:
        for channel in list(self._server.active_channels.values()):
            if channel.last_activity < quiet_since:
                channel.handle_close()


def serve(config: Config, execute: Execute, writer_rests: threading.Event) -> Page:
    assert config.web
    api = LiveApi(config, execute, Reader(config.database, writer_rests))
    app = make_app(api, config.web.password(), config.station.language)
    listener = listen(config.web, "`listen` in [web]")
    log.info("The station page is at %s", config.web.url)
    return Page(app, listener)


def listen(web: Web, setting: str) -> socket.socket:
    """`setting` names the place where another address can be given."""
    host, port = web.address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise StationError(f"cannot listen on {web.listen} ({cause}). Change {setting}") from None
