"""Run a function in a short-lived process, so that the memory it needs, and any crash or hang, stay outside."""

import ctypes
import importlib
import inspect
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from station_agent.errors import InputError, StationError

T = TypeVar("T")

_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_NICENESS = 3  # behind the writer, yet not starved on a busy machine
_REFUSED = 2
_PR_SET_PDEATHSIG = 1


class ChildFailed(StationError):
    """The function raised an error that is not about its input."""


class ChildStopped(StationError):
    """The process ran out of time or was killed, which says little about what it was given."""


def run_child(
    function: str, result: type[T], *, limit_s: float, memory_mb: int = 0, urgent: bool = False, **arguments: Any
) -> T:
    """Call "module:function". Arguments and result travel as JSON; an InputError arrives as one.

    `memory_mb` limits what it may allocate. Unless it is `urgent`, the process gives way to the writer.
    """
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, function, str(0 if urgent else _NICENESS), str(memory_mb)],
            input=msgspec.json.encode(arguments, enc_hook=os.fspath),
            capture_output=True,
            timeout=limit_s,
            env=os.environ | _ENVIRONMENT,
        )
    except subprocess.TimeoutExpired:
        raise ChildStopped(f"it did not finish in {limit_s:g} s") from None
    except OSError as error:
        raise ChildStopped(f"it could not be started ({error.strerror})") from None
    if done.returncode == 0:
        return msgspec.json.decode(done.stdout, type=result)
    if done.returncode < 0:
        raise ChildStopped(f"it was ended by signal {-done.returncode}")
    complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise InputError(complaint) if done.returncode == _REFUSED else ChildFailed(complaint)


def _stand_back(niceness: int, memory_mb: int) -> None:
    os.nice(niceness)
    if memory_mb:
        with suppress(ValueError):  # it is under a lower limit already
            resource.setrlimit(resource.RLIMIT_DATA, (memory_mb << 20, memory_mb << 20))
    if sys.platform == "linux":  # left alone it would have no time limit, and might meet the next agent's child
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):  # when memory runs out, the kernel is to end this process and not the daemon
            Path("/proc/self/oom_score_adj").write_text("1000")


def _serve(target: str) -> None:
    module, name = target.split(":")
    function = getattr(importlib.import_module(module), name)
    parameters = inspect.signature(function, eval_str=True).parameters
    arguments = {
        key: msgspec.convert(value, parameters[key].annotation, dec_hook=lambda _, text: Path(text), str_keys=True)
        for key, value in msgspec.json.decode(sys.stdin.buffer.read()).items()
    }
    try:
        sys.stdout.buffer.write(msgspec.json.encode(function(**arguments)))
    except InputError as error:
        print(" ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(_REFUSED)


if __name__ == "__main__":
    _stand_back(*map(int, sys.argv[2:]))
    _serve(sys.argv[1])
