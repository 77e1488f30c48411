"""Giving a trained forecaster its hydrological model, and saying how far that can be trusted."""

import msgspec
import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from station_agent.errors import InputError
from station_agent.forecasting.from_files.tables import AHEAD, Remark
from station_agent.forecasting.glitches import screen_drivers
from station_agent.forecasting.long_range import way_up
from station_agent.forecasting.long_range.doubts import doubts_about
from station_agent.forecasting.long_range.fitted import (
    LONGEST_RECORD_YEARS,
    LongRange,
    may_have_long_range,
    without_gaps,
)
from station_agent.forecasting.long_range.hydrology import Hydrology, Sign, simulate
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.roles import Role, infer_roles
from station_agent.forecasting.series import Floats, PeriodSeries
from station_agent.models.bundle import Bundle
from station_training.forecasting.long_range.calibration import STRETCHES, calibrate, linear_error
from station_training.forecasting.long_range.forcing import Site
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import Trained
from station_training.listing import Listing

_FEWEST_LEVELS = 10
_WARM_UP_YEARS = 3  # of the weather before the first level
_CONTRADICTED_BELOW = 0.8  # a heading is doubted if the other way up leaves less than this share of its error
_NO_EFFECT_BELOW = 0.002  # of the level's standard deviation
_LONGEST_BRIDGE_YEARS = 0.2  # validation's errors are joined by straight lines across gaps up to this long


def with_long_range(
    trained: Trained, series: PeriodSeries, settings: Settings, tell: Remark = lambda _: None
) -> Trained:
    """The forecaster with a hydrological model, or else with the reason why it has none. `tell` is given the warnings.

    `series` may begin before the data that the forecaster was trained on.
    """
    if not may_have_long_range(settings.method, series.period):
        return trained
    model = trained.model
    site = site_of(trained, series)
    try:
        with threadpool_limits(1):
            up, reason = _way_up(site, settings)
            calibrated = calibrate(site, up, settings.seed)
    except InputError as error:
        tell(f"The model forecasts, but cannot answer --scenario, --solve or outlook: {error}")
        return structs.replace(trained, model=_amended(model, {}, no_long_range=str(error)))
    level, rows = site.series.values[site.rows, 0], site.rows
    errors = level - calibrated.held_out[rows]
    effects = _effects(site, calibrated.hydrology)
    fitted = LongRange(
        hydrology=calibrated.hydrology,
        roles=site.roles,
        without_effect=[name for name, (_, effect) in effects.items() if effect is None],
        nse=float(1 - np.mean(errors**2) / level.var()),
        coverage=_coverage(errors),
        years=float((np.ptp(site.series.observed()) + 1) / PER_YEAR[series.period]),
    )
    for doubt in doubts_about(fitted):
        tell(doubt.text().removeprefix("Warning: "))
    summary = (
        f"Months and years ahead: simulated from the drivers alone, stretches of the record that were held back have "
        f"an NSE of {fitted.nse:.2f}, and {fitted.coverage:.0%} of their levels lie inside the 90% interval."
    )
    listing = Listing(
        f"Lasting effect of each driver on '{series.names[0]}'",
        ("driver", "change", "mean effect"),
        [
            (name, change, "none could be learnt" if effect is None else effect)
            for name, (change, effect) in effects.items()
        ],
    )
    fit = structs.replace(
        trained.fit,
        notes=[*trained.fit.notes, reason, summary],
        tables=[*trained.fit.tables, *([listing] if effects else [])],
    )
    arrays = {"record": site.series.values, "errors": _a_period_apart(errors, site)}
    details = msgspec.to_builtins(fitted, str_keys=True)
    return structs.replace(trained, model=_amended(model, arrays, long_range=details), fit=fit)


def site_of(trained: Trained, series: PeriodSeries) -> Site:
    """The training data, after whatever `series` has before them."""
    model, year = trained.model, PER_YEAR[series.period]
    earlier, _ = screen_drivers(model, series.between(series.start, trained.series.start), ())
    lowest, highest = model.level_limits()
    earlier.values[(earlier.values[:, 0] < lowest) | (earlier.values[:, 0] > highest), 0] = np.nan
    record = trained.series.over(earlier)
    first = max(record.observed()[0] - round(_WARM_UP_YEARS * year), record.end - round(LONGEST_RECORD_YEARS * year))
    record = record.between(max(record.start, int(first)), model.trained_until)
    names = record.names[1:]
    # A driver's forecast adds nothing to its own record.
    roles: list[Role | None] = [
        None if name.endswith(AHEAD) and name.removesuffix(AHEAD) in names else role
        for name, role in zip(names, infer_roles(model.know(trained.series)), strict=True)
    ]
    units = [driver.unit for driver in model.manifest.inputs[1:]]
    return Site(series=record, drivers=without_gaps(model, record), roles=roles, units=units)


def _way_up(site: Site, settings: Settings) -> tuple[Sign, str]:
    """Which way is up, and a sentence that says so. The data can cast doubt on a heading, but never decide."""
    name = site.series.names[0]
    if len(site.series.observed()) < _FEWEST_LEVELS:
        raise InputError(f"'{name}' has fewer than {_FEWEST_LEVELS} values. Train on a longer record.")
    meaning = settings.target_is or way_up.from_heading(f"{name} {settings.units.get(name, '')}")
    if meaning is None:
        raise InputError(f"it is not clear which way is up in '{name}'. {way_up.QUESTION}")
    up: Sign = 1 if meaning == "height" else -1
    source = settings.target_is_by if settings.target_is else "its name"
    if source == "its name" and _is_contradicted(site, up):
        raise InputError(
            f"'{name}' is a {meaning} by its name, but answers its drivers the other way. " + way_up.QUESTION
        )
    return up, f"'{name}' is taken as a {meaning}, by {source}: {way_up.MEANINGS[meaning]}."


def _is_contradicted(site: Site, up: Sign) -> bool:
    """Whether the other way up explains the level, and clearly better."""
    other, variance = linear_error(site, -1 if up > 0 else 1), site.series.values[site.rows, 0].var()
    return bool(other < _CONTRADICTED_BELOW * min(variance, linear_error(site, up)))


def _effects(site: Site, hydrology: Hydrology) -> dict[str, tuple[str, float | None]]:
    """For each driver a change, and the mean effect on the level once that has lasted. None means no effect."""
    used = [column for column, role in enumerate(site.roles) if role]
    runs, changes = np.repeat(site.drivers[:, None], 1 + len(used), axis=1), []
    for run, column in enumerate(used, 1):
        if site.roles[column] in ("rain", "evaporation"):
            runs[:, run, column] *= 1.1
            changes.append("10% more")
        else:
            step = 1.0 if site.roles[column] == "temperature" else float(f"{site.drivers[:, column].std():.1g}")
            runs[:, run, column] += step
            changes.append(f"{step:g} {site.units[column] or ''}".strip() + " more")
    levels = simulate(hydrology, site.series.period, site.series.start, runs)[len(runs) // 2 :]
    least = _NO_EFFECT_BELOW * np.nanstd(site.series.values[:, 0])
    return {
        site.series.names[1 + column]: (change, float(f"{moved.mean():.3g}") if abs(moved).max() > least else None)
        for column, change, moved in zip(used, changes, (levels[:, 1:] - levels[:, :1]).T, strict=True)
    }


def _coverage(errors: Floats) -> float:
    """The share of each stretch's errors that lie inside the middle 90% of the other stretches'."""
    inside = 0
    for stretch in np.array_split(np.arange(len(errors)), STRETCHES):
        lower, upper = np.quantile(np.delete(errors, stretch), (0.05, 0.95))
        inside += int(np.sum((lower <= errors[stretch]) & (errors[stretch] <= upper)))
    return float(inside / len(errors))


def _a_period_apart(errors: Floats, site: Site) -> Floats:
    """The errors of consecutive periods. Short gaps between levels are bridged, and long ones are closed up."""
    longest = max(1, round(_LONGEST_BRIDGE_YEARS * PER_YEAR[site.series.period]))
    positions = np.concatenate([[0], np.cumsum(np.minimum(np.diff(site.rows), longest))])
    return np.interp(np.arange(positions[-1] + 1), positions, errors).astype(np.float32).astype(np.float64)


def _amended(model: Model, arrays: dict[str, Floats], **details: object) -> Model:
    amended = structs.replace(model.details, **details)
    manifest = structs.replace(model.manifest, details=msgspec.to_builtins(amended))
    return Model(Bundle(manifest, model.bundle.programs, {**model.bundle.arrays, **arrays}), amended)
