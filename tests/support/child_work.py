"""Functions for a child process to run."""

import time
from pathlib import Path

from station_agent.errors import InputError


def allocate(megabytes) -> int:
    return len(bytearray(megabytes << 20))


def wait() -> None:
    time.sleep(60)


def refuse(file) -> None:
    raise InputError(f"{file.name}:\nno")


def expendable() -> int:
    return int(Path("/proc/self/oom_score_adj").read_text())


def use_model(bundle, bad_versions) -> str:
    """A model's job: returns the version that it ran."""
    from station_agent.models.bundle import load

    if bundle.stem in bad_versions:
        raise KeyError("weights")
    return load(bundle, "numpy").manifest.version
