"""A forecaster's bundle, opened."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from station_agent.errors import InputError
from station_agent.forecasting.known import Climate, Known, know
from station_agent.forecasting.series import Series
from station_agent.models.bundle import Bundle, load
from station_agent.models.manifest import Manifest, Period


class Details(Struct, frozen=True, kw_only=True):
    """The manifest's `details`."""

    horizon: int
    climates: list[Climate]  # per driver
    foreseen: list[str]  # the drivers that are known ahead
    warm_up_from: str  # ISO date of the first row of the arrays `history` and `hindcasts`
    method: dict[str, Any]  # whatever the method needs beside its programs and arrays


class Model(Struct, frozen=True):
    bundle: Bundle
    details: Details

    @property
    def manifest(self) -> Manifest:
        return self.bundle.manifest

    @property
    def period(self) -> Period:
        return self.manifest.period or "day"

    @property
    def horizon(self) -> int:
        return self.details.horizon

    def know(self, series: Series) -> Known:
        return know(series, self.manifest.inputs, self.details.climates, self.horizon, self.details.foreseen)


def load_model(path: Path) -> Model:
    bundle = load(path)
    if bundle.manifest.kind != "forecaster":
        kind = bundle.manifest.kind.replace("_", " ")
        raise InputError(f"{path} is a {kind}, not a forecaster. Make one with: station-train forecast")
    try:
        return Model(bundle, msgspec.convert(bundle.manifest.details, Details))
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is not a forecaster that this version can run ({error}). Train it again.") from None
