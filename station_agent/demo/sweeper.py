"""Ends the demo's processes and removes its folder, however the demo itself ends: `python sweeper.py [FOLDER]`.

It leads the process group that the demo's children join, and acts when its standard input closes, which the kernel
sees to even after SIGKILL. Its standard output closes when the work is done.
"""

import os
import shutil
import signal
import sys
import time
from pathlib import Path


def sweep(folders: list[str]) -> None:
    sys.stdin.buffer.read()
    group = os.getpid()
    if os.fork():
        os.wait()
        return
    os.setsid()  # out of the group that is about to end
    os.killpg(group, signal.SIGKILL)
    for folder in folders:
        for _ in range(20):  # a process in its last system call can still add a file
            shutil.rmtree(folder, ignore_errors=True)
            if not Path(folder).exists():
                break
            time.sleep(0.1)


if __name__ == "__main__":
    sweep(sys.argv[1:])
