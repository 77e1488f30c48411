"""Opening, running and self-testing a model bundle.

NumPy is imported only by the functions that need it, so that the resident process can read a manifest.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from station_agent.languages import Text
from station_agent.models import archive
from station_agent.models.manifest import Manifest

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from station_agent.models.program import Floats, Program

Runtime = Literal["numpy", "onnxruntime"]

TOLERANCE = 1e-5  # absolute up to 1, relative above
ONNX_LIMIT_S = 5  # for the rows of a self-test, which take milliseconds


@dataclass(frozen=True)
class Bundle:
    """A model in memory. One that the trainer has just built has no sessions and runs on NumPy."""

    manifest: Manifest
    programs: Mapping[str, Program]
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    sessions: Mapping[str, Callable[[Floats], Floats]] = field(default_factory=dict)

    def has_program(self, name: str, width: int, output_width: int) -> bool:
        """Whether it holds the program that its manifest implies."""
        program = self.programs.get(name)
        return program is not None and (program.width, program.output_width) == (width, output_width)

    def run(self, program: str, inputs: ArrayLike) -> Floats:
        """A row of results for each row of `inputs`. A row that holds NaN or infinity gives NaN."""
        return self.programs[program].run(inputs, self.sessions.get(program))


def load(path: Path, runtime: Runtime | None = None) -> Bundle:
    """Open a bundle; by default on onnxruntime where that is installed, else on NumPy.

    Only on NumPy do the limits of a program bound its time and memory. An ONNX graph may do anything, so run it in a
    process that has limits of its own.
    """
    manifest, members = archive.unpack(archive.read_file(path), path)
    try:
        return _assemble(manifest, members, runtime or installed_runtimes()[-1])
    except (ValueError, msgspec.DecodeError) as error:
        raise archive.refusal(path, error) from error


def self_test(path: Path) -> Manifest:
    """Refuse a bundle unless every runtime here gives the answers that the trainer got."""
    return check_answers(archive.read_file(path), path)


def check_answers(content: bytes, origin: Path) -> Manifest:
    """The self-test, for a bundle that is not on disk yet."""
    from station_agent.models.members import read_test_vectors

    manifest, members = archive.unpack(content, origin)
    try:
        for runtime in installed_runtimes():
            bundle = _assemble(manifest, members, runtime, ONNX_LIMIT_S)
            for name, program in bundle.programs.items():
                inputs, expected = read_test_vectors(members, name, program)
                if not _agree(bundle.run(name, inputs), expected):
                    raise ValueError(
                        Text(
                            f"its program '{name}' fails the self-test on {runtime}",
                            f"其程序“{name}”未通过 {runtime} 上的自检",
                        )
                    )
    except (ValueError, msgspec.DecodeError) as error:
        raise archive.refusal(origin, error) from error
    return manifest


def installed_runtimes() -> list[Runtime]:
    try:
        import station_agent.models.onnx_runtime  # noqa: F401
    except ImportError:
        return ["numpy"]
    return ["numpy", "onnxruntime"]


def _assemble(
    manifest: Manifest, members: Mapping[str, bytes], runtime: Runtime, limit_s: float | None = None
) -> Bundle:
    from station_agent.models.members import read_arrays, read_onnx, read_programs

    programs, arrays = read_programs(members), read_arrays(members)
    if runtime == "numpy":
        return Bundle(manifest, programs, arrays)
    from station_agent.models.onnx_runtime import Session

    sessions = {name: Session(read_onnx(members, name, program), limit_s) for name, program in programs.items()}
    return Bundle(manifest, programs, arrays, sessions)


def _agree(found: Floats, expected: Floats) -> bool:
    import numpy as np

    allowed = TOLERANCE * np.maximum(1, abs(expected))
    return bool(np.isfinite(expected).all() and (abs(found - expected) <= allowed).all())
