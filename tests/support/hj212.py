"""An HJ 212 platform on a loopback port. It is strict, and shares no code with the sender."""

import re
import socket
import socketserver
import threading
from contextlib import suppress

PASSWORD = "654321"
_SEGMENT = re.compile(
    r"QN=(?P<QN>\d{17});ST=(?P<ST>\d\d);CN=(?P<CN>\d{4});PW=(?P<PW>\w+);MN=(?P<MN>\w+);Flag=(?P<Flag>\d+);"
    r"(?:PNUM=(?P<PNUM>\d+);PNO=(?P<PNO>\d+);)?CP=&&(?P<CP>.{0,950})&&"
)


def framed(segment):
    register = 0xFFFF
    for byte in segment.encode():
        register = (register >> 8) ^ byte
        for _ in range(8):
            register = (register >> 1) ^ 0xA001 if register & 1 else register >> 1
    return f"##{len(segment.encode()):04}{segment}{register:04X}\r\n".encode()


class Platform:
    """`mishap(frame)` may return "deaf" to lose a frame, "mute" to lose its reply, or "hang up" after taking it."""

    def __init__(self):
        self.frames = []  # each as a dict of its heading, its fields, and the whole `line`
        self.malformed = []
        self.newest = None
        self.mishap = lambda frame: None
        platform = self

        class Handler(socketserver.StreamRequestHandler):
            disable_nagle_algorithm = True

            def handle(self):
                platform.newest = self.connection
                with suppress(OSError):
                    for line in self.rfile:
                        if not platform._take(line, self.connection):
                            return

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads = True
        self.url = f"tcp://127.0.0.1:{self._server.server_address[1]}"

    def _take(self, line, connection):
        segment = line[6:-6].decode()
        if framed(segment) != line or len(segment) > 1024 or not (found := _SEGMENT.fullmatch(segment)):
            self.malformed.append(line)
            return True
        fields = dict(each.split("=") for each in re.split("[;,]", found["CP"]) if each)
        frame = found.groupdict() | {"fields": fields, "line": line}
        mishap = self.mishap(frame)
        if mishap != "deaf":
            self.frames.append(frame)
        if int(frame["Flag"]) & 1 and not mishap and frame["PW"] == PASSWORD:
            connection.sendall(framed(f"QN={frame['QN']};ST=91;CN=9014;PW={PASSWORD};MN={frame['MN']};Flag=4;CP=&&&&"))
        return mishap != "hang up"

    def periods(self, command):
        """The fields by DataTime. A later upload of a factor replaces the earlier, as on a platform."""
        found = {}
        for frame in list(self.frames):
            if frame["CN"] == command and (fields := dict(frame["fields"])):
                old, codes = found.get(time := fields.pop("DataTime"), {}), {name.split("-")[0] for name in fields}
                found[time] = {name: value for name, value in old.items() if name.split("-")[0] not in codes} | fields
        return found

    def hang_up(self):
        self.newest.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.malformed
