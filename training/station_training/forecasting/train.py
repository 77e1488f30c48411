"""From a series to a validated forecaster, for every method."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import ceil
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct, structs
from threadpoolctl import threadpool_limits

from station_agent.errors import InputError
from station_agent.forecasting.archive import Expected
from station_agent.forecasting.from_files.tables import Remark
from station_agent.forecasting.glitches import left_out
from station_agent.forecasting.hours import BLOCK
from station_agent.forecasting.known import climate_of, know
from station_agent.forecasting.model import Details, Model
from station_agent.forecasting.periods import counted, first_day
from station_agent.forecasting.plausible import driver_limits, level_limits
from station_agent.forecasting.replay import Replay, joined, replay
from station_agent.forecasting.roles import infer_roles
from station_agent.forecasting.series import Floats, PeriodSeries
from station_agent.models.bundle import Bundle
from station_agent.models.manifest import Input, Manifest, Period
from station_training.export import write_bundle
from station_training.forecasting import archive
from station_training.forecasting.methods import Fit, trainer
from station_training.forecasting.settings import Settings

_FOLDS = 3  # parts of the validation, each replayed by a model trained only on what came before it
_WARM_UP, _WARM_UP_HOURS = 1100, BLOCK  # periods that the bundle carries
_MOST_VALIDATED, _MOST_VALIDATED_HOURS = 1100, 8760
_VALIDATED_SHARE = 0.6  # of the record, at its end
_FEWEST_VALUES = 4
_LONGEST_PERIOD_DAYS: dict[Period, float] = {"hour": 1 / 24, "day": 1, "month": 31, "year": 366}


class Trained(Struct, frozen=True, kw_only=True):
    model: Model
    fit: Fit
    series: PeriodSeries  # what it was trained on
    validation: Replay  # no rows when the record is too short to hold any back

    def save(self, path: Path) -> Manifest:
        return write_bundle(path, self.model.bundle, self.fit.samples)


def train(
    series: PeriodSeries,
    settings: Settings,
    name: str,
    tell: Remark = lambda _: None,
    progress: Remark = lambda _: None,
) -> Trained:
    """Validate by rolling origin, then fit on everything before `settings.until`. `tell` is given the warnings."""
    series = usable(without_glitches(usable(series, settings), tell, settings.units), settings)
    observed = series.observed()
    held_back = min(
        int(len(observed) * _VALIDATED_SHARE), _MOST_VALIDATED_HOURS if series.period == "hour" else _MOST_VALIDATED
    )
    origins = sorted({int(observed[-held_back * fold // _FOLDS]) for fold in range(1, _FOLDS + 1)})
    folds: list[Replay] = []
    # The matrices are small: more threads only slow them down.
    with threadpool_limits(1):
        for number, (origin, end) in enumerate(pairwise([*origins, series.end]), 1):
            progress(f"[{number}/{len(origins) + 1}] Validating from {first_day(origin, series.period)}")
            try:
                model, _ = fit_once(usable(series.between(series.start, origin), settings), settings, name, folds)
            except InputError:
                continue
            so_far = series.between(series.start, end + settings.horizon)
            folds.append(replay(model, so_far, first_day(origin - 1, series.period)).between(origin - 1, end - 1))
        progress(f"[{len(origins) + 1}/{len(origins) + 1}] Fitting on {counted(len(observed), series.period)}")
        model, fit = fit_once(series, settings, name, folds)
        validation = joined(folds) if folds else replay(model, series).between(series.end)
    backtest = {"from": str(validation.dates()[0]) if len(validation.issued) else None, "horizons": validation.scores()}
    manifest = structs.replace(model.manifest, backtest=msgspec.to_builtins(backtest))
    model = Model(Bundle(manifest, model.bundle.programs, model.bundle.arrays), model.details)
    return Trained(model=model, fit=fit, series=series, validation=validation)


def usable(series: PeriodSeries, settings: Settings) -> PeriodSeries:
    """The series before `until`, from the target's first value to its last."""
    series = series.until(settings.until) if settings.until else series
    observed = series.observed()
    if len(observed) < _FEWEST_VALUES:
        where = f" before {settings.until}. Give a later --until" if settings.until else ". Give it a longer record"
        raise InputError(f"too little data: '{settings.target}' has {counted(len(observed), series.period)}{where}.")
    series = series.between(int(observed[0]), int(observed[-1]) + 1)
    level = series.values[:, 0]
    if np.nanmin(level) == np.nanmax(level):
        raise InputError(
            f"'{settings.target}' is constant at {level[0]:g}, so there is nothing to learn. "
            "Check the sensor, or name another column with --target."
        )
    return series


def fit_once(series: PeriodSeries, settings: Settings, name: str, folds: Sequence[Replay] = ()) -> tuple[Model, Fit]:
    """A model of the whole series. The intervals and the correction start from the forecasts in `folds`."""
    method = trainer(settings.method)
    foreseen = method.foreseen(settings, series)
    inputs = tuple(
        Input(
            name=each,
            unit=settings.units.get(each),
            aggregate=settings.aggregates.get(each),
            delay=ceil(round(settings.late.get(each, 0) / _LONGEST_PERIOD_DAYS[series.period], 6)),
        )
        for each in series.names
    )
    climates = climate_of(series)
    reach, to_fit = archive.reaches(series), archive.for_fitting(series, settings.seed)
    known = know(to_fit, inputs, climates, settings.horizon, foreseen, archived=reach)
    fit = method.fit(known, settings)
    carried = _WARM_UP_HOURS if series.period == "hour" else _WARM_UP
    warm_up = series.between(max(series.start, series.end - carried), series.end)
    level = known.level[~np.isnan(known.level)]
    roles = dict(zip(known.names, infer_roles(known), strict=True))
    means = zip(known.names, roles.values(), known.drivers.mean(axis=0).tolist(), strict=True)
    details = Details(
        horizon=settings.horizon,
        climates=climates,
        foreseen=foreseen,
        warm_up_from=first_day(warm_up.start, series.period).isoformat(),
        usual_change=float(np.sqrt(np.mean(np.diff(level) ** 2))),
        level_range=(float(level.min()), float(level.max())),
        dries_up=_dries_up(level),
        rain={driver: mean for driver, role, mean in means if role == "rain" and mean > 0},
        method=fit.details,
        zone=settings.zone,
        dip_days=settings.dip_days,
        expected=Expected(reach=reach, roles={name: roles[name] for name in reach}, widening=[]) if reach else None,
    )
    manifest = Manifest(
        kind="forecaster",
        name=name,
        method=settings.method,
        inputs=inputs,
        period=series.period,
        day_starts=settings.day_starts,
        trained_until=first_day(series.end, series.period).isoformat(),
        settings=msgspec.to_builtins(settings),
        details=msgspec.to_builtins(details),
    )
    arrays = {"history": warm_up.values, "hindcasts": _hindcasts(warm_up, settings.horizon, folds)}
    if details.expected:
        arrays["forecasts"] = np.array(
            [series.forecasts[each].between(warm_up.start, warm_up.end) for each in sorted(reach)]
        )
        widening = archive.widening(Model(Bundle(manifest, fit.programs, arrays), details), to_fit)
        details = structs.replace(details, expected=structs.replace(details.expected, widening=widening))
        manifest = structs.replace(manifest, details=msgspec.to_builtins(details))
    return Model(Bundle(manifest, fit.programs, arrays), details), fit


def _dries_up(level: Floats) -> bool:
    """Whether the target is a flow or the like, which cannot go below zero.

    A flow often rests on zero, or stays far below its floods. A level that merely lies near its datum does neither.
    """
    return bool(level.min() >= 0 and ((level == 0).mean() > 0.02 or np.median(level) < 0.1 * level.max()))


def without_glitches(series: PeriodSeries, tell: Remark, units: Mapping[str, str]) -> PeriodSeries:
    """The series with gaps for the values that cannot be real, such as a dropout to zero or negative rain."""
    level, *drivers = series.values.T
    limits = [
        driver_limits(values, name, units.get(name), series.period)
        for name, values in zip(series.names[1:], drivers, strict=True)
    ]
    series, notes = left_out(series, [level_limits(level), *limits])
    for each in notes:
        tell(each.text())
    return series


def _hindcasts(warm_up: PeriodSeries, horizon: int, folds: Sequence[Replay]) -> Floats:
    """The changes that validation forecast during the warm-up, before any correction."""
    changes = np.full((len(warm_up), horizon), np.nan)
    for fold in folds:
        part = fold.between(warm_up.start, warm_up.end)
        changes[part.issued - warm_up.start] = part.uncorrected - part.level[:, None]
    if warm_up.period == "hour":  # there are many more, and three figures keep the bundle small
        fraction, exponent = np.frexp(changes)
        changes = np.ldexp(fraction.astype(np.float16).astype(np.float64), exponent)
    # Single precision is plenty, and halves the array once the bundle is compressed.
    return changes.astype(np.float32).astype(np.float64)
