"""Starts ThingsBoard Gateway so that it reaches nothing but the benchmark's broker. Runs in the gateway's environment.

Left alone it reports to its maker's update service at each start, which no setting prevents. It also runs pip for a
package that it misses, and takes its server and proxy from environment variables.
"""

import os
import shutil
import socket
import sys
from importlib.metadata import version
from pathlib import Path

folder, broker = Path(sys.argv[1]), ("127.0.0.1", int(sys.argv[2]))
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_NEVER = ("socket.gethostby", "socket.getnameinfo", "subprocess.", "os.system", "os.exec", "os.posix_spawn", "os.fork")


def confine(event, arguments):
    """Called before the deed. It ends the process, since the gateway would catch an exception and try again."""
    if (
        event.startswith(_NEVER)
        or (event in _SENDS and arguments[1] != broker)
        or (event == "socket.getaddrinfo" and arguments[:2] != broker)
    ):
        print(f"The gateway was stopped before {event} {arguments}", file=sys.stderr, flush=True)
        os._exit(1)


class NoUpdater:
    def get_version(self):
        return dict.fromkeys(("current_version", "latest_version"), version("thingsboard-gateway"))


def unix_socket_pair():
    """paho wakes its own thread through a TCP connection to itself, which `confine` would not allow."""
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(False)
    return pair


def main():
    os.environ.clear()
    os.environ.update(HOME=str(folder), USER="bench")  # or the C library would ask its name service
    sys.addaudithook(confine)
    import paho.mqtt.client
    from thingsboard_gateway.gateway import tb_gateway_service as service

    paho.mqtt.client._socketpair_compat = unix_socket_pair
    service.TBUpdater = NoUpdater
    os.chdir(folder)
    Path("logs").mkdir(exist_ok=True)
    shutil.copy(Path(service.__file__).parents[1] / "config" / "logs.json", folder)
    service.TBGatewayService(str(folder / "tb_gateway.json"))


if __name__ == "__main__":
    main()
