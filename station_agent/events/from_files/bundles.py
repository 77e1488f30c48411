"""Opening a detector's bundle, and refusing one whose program is not the sphere that the daemon would run."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from station_agent.errors import InputError
from station_agent.events.detector import Detector, Readings
from station_agent.events.model import ALARMS_PER_MONTH, PROGRAM, Details, details_of
from station_agent.models.bundle import Bundle, Runtime, load
from station_agent.times import DAY_MS

_TOLERANCE = 1e-6  # of a squared distance


class Model(NamedTuple):
    bundle: Bundle
    details: Details

    def distances(self, columns: Sequence[Sequence[float]]) -> list[float]:
        found: list[float] = self.bundle.run(PROGRAM, np.array(columns).T)[:, 0].tolist()
        return found


def load_model(path: Path, runtime: Runtime | None = None) -> Model:
    bundle = load(path, runtime)
    try:
        model = Model(bundle, details_of(bundle.manifest))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    try:
        check_model(model)
    except (ValueError, LookupError, ArithmeticError) as error:
        raise InputError(f"{path} is not a detector that this version can run ({error}). Train it again.") from None
    return model


def check_model(model: Model) -> None:
    """Compare the program with the plain arithmetic, near the sphere and far from it, and judge two readings."""
    details, width = model.details, len(model.details.sphere.axes)
    if not model.bundle.has_program(PROGRAM, width, 1):
        raise ValueError("its program does not match its channels")
    columns = (np.random.default_rng(0).normal(size=(width, 16)) * np.geomspace(0.1, 100, 16)).tolist()
    quick, plain = np.square(model.distances(columns)), np.square(details.sphere.distances(columns))
    if not np.allclose(quick, plain, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise ValueError("its program and its sphere disagree")
    trial = Readings([details.until_ms + 1, details.until_ms + DAY_MS], [0.0, 1.0])
    Detector(details, ALARMS_PER_MONTH, carries_on=True).judge(dict.fromkeys(details.names, trial))
