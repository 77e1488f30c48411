import secrets
import socket
import time
from contextlib import suppress


def wait_until(condition, timeout_s=30, what=None):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out: {what() if what else condition}"
        time.sleep(0.03)
    return result


def free_port():
    """Below the range from which the kernel numbers connections, which could take it before its server starts."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 12_000 + secrets.randbelow(20_000)))
            return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
