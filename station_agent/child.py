"""Run a function in a short-lived process, so that the memory it needs, and any crash or hang, stay outside."""

import ctypes
import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ParamSpec, TypeVar, get_type_hints

import msgspec
from msgspec import Struct

from station_agent.errors import InputError, StationError
from station_agent.languages import Text, os_cause, zh
from station_agent.tasks import Task, awaiting

P = ParamSpec("P")
T = TypeVar("T")

_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_NICENESS = 3  # behind the writer, yet not starved on a busy machine
_REFUSED, _HINDERED = 2, 3  # exit codes
_PR_SET_PDEATHSIG = 1


class ChildFailed(StationError):
    """The function raised an error that is not about its input."""


class ChildHindered(ChildFailed):
    """The function could not import a library, get memory or use a file, so the machine may be at fault."""


class ChildStopped(StationError):
    """The process ran out of time or was killed, which says little about what it was given."""


class Child(Struct, frozen=True):
    """The limits under which a function is run.

    The function is an ordinary one of a module, with its return type stated: the result travels as MessagePack and is
    checked against that type. Whoever calls it imports its module too, so it imports heavy libraries inside itself.
    """

    limit_s: float
    memory_mb: int = 0  # what it may allocate; 0: any amount
    urgent: bool = False  # otherwise it gives way to the writer

    def run(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the function and wait for it. An InputError arrives as one."""
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__, str(0 if self.urgent else _NICENESS), str(self.memory_mb)],
                input=pickle.dumps((function, args, kwargs)),
                capture_output=True,
                timeout=self.limit_s,
                env=os.environ | _ENVIRONMENT,
            )
        except subprocess.TimeoutExpired:
            raise ChildStopped(
                Text(f"it did not finish in {self.limit_s:g} s", f"未能在 {self.limit_s:g} 秒内完成")
            ) from None
        except OSError as error:
            raise ChildStopped(
                Text(f"it could not be started ({error.strerror})", f"无法启动子进程（{os_cause(error).zh}）")
            ) from None
        if done.returncode == 0:
            result: T = msgspec.msgpack.decode(done.stdout, type=get_type_hints(function)["return"])
            return result
        if done.returncode < 0:
            raise ChildStopped(
                Text(f"it was ended by signal {-done.returncode}", f"子进程被信号 {-done.returncode} 终止")
            )
        complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        chinese = done.stdout.decode(errors="replace") or f"程序内部出错（{complaint}）"
        raise {_REFUSED: InputError, _HINDERED: ChildHindered}.get(done.returncode, ChildFailed)(
            Text(complaint, chinese)
        )

    def task(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Task[T]:
        """`result = yield from child.task(function, ...)` lets the writer go on meanwhile."""
        return awaiting(lambda: self.run(function, *args, **kwargs))


def _limit_self(niceness: int, memory_mb: int) -> None:
    os.nice(niceness)
    if memory_mb:
        with suppress(ValueError):  # it is under a lower limit already
            resource.setrlimit(resource.RLIMIT_DATA, (memory_mb << 20, memory_mb << 20))
    if sys.platform == "linux":
        # End with the parent, which keeps the time limit. An orphan could run on beside the next agent's child.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):  # when memory runs out, the kernel is to end this process and not the daemon
            Path("/proc/self/oom_score_adj").write_text("1000")


def _serve() -> None:
    try:
        function, args, kwargs = pickle.load(sys.stdin.buffer)
        sys.stdout.buffer.write(msgspec.msgpack.encode(function(*args, **kwargs)))
    except InputError as error:
        print(" ".join(str(error).splitlines()), file=sys.stderr)
        _give_chinese(zh(error))
        sys.exit(_REFUSED)
    except (ImportError, MemoryError, OSError) as error:
        last_line = (
            str(error).strip().rpartition("\n")[2]
        )  # NumPy's ImportError is a page long, and ends with the cause
        print(f"{type(error).__name__}: {last_line}".rstrip(": "), file=sys.stderr)
        _give_chinese(f"无法加载所需的程序库（{last_line}）" if isinstance(error, ImportError) else zh(error))
        sys.exit(_HINDERED)
    except Exception as error:
        if zh(error) != str(error):
            _give_chinese(zh(error))
        raise


def _give_chinese(complaint: str) -> None:
    """A failure's English is the last line of standard error, and its Chinese takes the place of the result."""
    sys.stdout.buffer.write(" ".join(complaint.splitlines()).encode(errors="backslashreplace"))


if __name__ == "__main__":
    _limit_self(*map(int, sys.argv[1:]))
    _serve()
