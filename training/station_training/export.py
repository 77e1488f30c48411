"""Writing a bundle, once it has passed the checks that a station will make."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from station_agent.durable import write_durably
from station_agent.errors import InputError
from station_agent.models import archive
from station_agent.models.bundle import Bundle, check_answers
from station_agent.models.manifest import Manifest, check_name
from station_agent.models.members import MAX_TEST_ROWS, array_members, program_members
from station_agent.models.program import Floats, Program


def write_bundle(path: Path, bundle: Bundle, samples: Mapping[str, ArrayLike] | None = None) -> Manifest:
    """Write `bundle` if it passes the station's own self-test, and return its manifest with the version.

    `samples` are realistic inputs for each program, from which its self-test vectors are taken.
    """
    check_name(bundle.manifest.name)
    members = array_members(bundle.arrays)
    for name, program in bundle.programs.items():
        members |= program_members(name, program, _test_inputs(program, (samples or {}).get(name)))
    content = archive.pack(bundle.manifest, members)
    manifest = check_answers(content, path)
    write_output(path, content)
    return manifest


def write_output(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, content)
    except OSError as error:
        raise InputError(f"{path}: cannot write the file: {error.strerror}. Choose another path.") from error


def _test_inputs(program: Program, samples: ArrayLike | None) -> Floats:
    if samples is None:
        samples = np.random.default_rng(0).normal(size=(8 * MAX_TEST_ROWS, program.width))
    rows = np.asarray(samples, dtype=np.float64)
    rows = rows[np.isfinite(program.run(rows)).all(axis=1)]
    if not len(rows):
        raise ValueError("the program gives a finite result for none of its samples")
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_TEST_ROWS), dtype=int)]
