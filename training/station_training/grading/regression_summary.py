"""What there is to say about a soft sensor, for the terminal and for its report."""

from itertools import groupby
from statistics import median

from station_agent.grading.soft_sensor import REACH
from station_training.grading.regression import CONFIDENCE, FittedSensor
from station_training.grading.regression_bands import FEWEST_IN_A_BAND, Band
from station_training.listing import MISSING, Listing, number, percent

# Warnings start below these: the share of the variance explained, and of held-out samples inside the interval.
_WEAK_R2 = 0.5
_LOW_COVERAGE = 0.85


def print_summary(fitted: FittedSensor) -> None:
    print(equation(fitted), *(f"{label}: {value}" for label, value in facts(fitted)), sep="\n")
    terms(fitted).show()
    if fitted.bands:
        bands(fitted).show()
    for sentence in (reach(fitted), *findings(fitted)):
        print(f"\n{sentence}")


def equation(fitted: FittedSensor) -> str:
    sensor = fitted.sensor
    products = (
        f"{'-+'[slope >= 0]} {abs(slope):.5g} {name}" for slope, name in zip(sensor.slopes, sensor.inputs, strict=True)
    )
    return f"{sensor.target} = {sensor.intercept:.5g} {' '.join(products)}"


def facts(fitted: FittedSensor) -> list[tuple[str, str]]:
    unit = _unit(fitted)
    lower, upper = fitted.sensor.interval(fitted.pairs.x.mean(axis=0).tolist())
    return [
        ("R²", f"{fitted.regression.r2:.4f}"),
        ("Adjusted R²", f"{fitted.regression.adjusted_r2:.4f}"),
        ("Samples", str(fitted.regression.rows)),
        ("RMSE", f"{fitted.rmse:.3g}{unit}"),
        (f"{CONFIDENCE:.0%} prediction interval", f"±{(upper - lower) / 2:.3g}{unit}"),
    ]


def terms(fitted: FittedSensor) -> Listing:
    ranges = [MISSING, *(f"{low:g} to {high:g}" for low, high in fitted.sensor.ranges)]
    rows = []
    for term, fitted_on in zip((fitted.regression.intercept, *fitted.regression.terms), ranges, strict=True):
        value, margin = term.coefficient, fitted.t_quantile * term.standard_error
        p = "<0.001" if term.p < 0.001 else f"{term.p:.3f}"
        rows.append((term.name, f"{value:.5g}", f"{value - margin:.4g}", f"{value + margin:.4g}", p, fitted_on))
    caption = f"Coefficients with their {CONFIDENCE:.0%} confidence intervals"
    return Listing(caption, ("Term", "Coefficient", "From", "To", "p", "Fitted on"), rows)


def bands(fitted: FittedSensor) -> Listing:
    rows = [
        (
            f"{number(band.low)} to {number(band.high)}",
            _verdict(band),
            f"{band.coverage:.0%}",
            f"{band.errors[0]:+.3g} to {band.errors[1]:+.3g}",
            f"{band.bias:+.2g}",
            band.samples,
        )
        for band in fitted.bands
    ]
    headings = ("Estimate", "Verdict", "Inside the interval", f"{CONFIDENCE:.0%} of errors", "Mean error", "Samples")
    unit = f", in{_unit(fitted)}" if fitted.sensor.unit else ""
    return Listing(f"Where it holds (an error is measured less estimated {fitted.sensor.target}{unit})", headings, rows)


def reach(fitted: FittedSensor) -> str:
    """The inputs for which the line may be used at all."""
    ranges = [
        f"{each.name} from {low:g} to {high:g}{f' {each.unit}' if each.unit else ''}"
        for each, (low, high) in zip(fitted.pairs.inputs, fitted.sensor.ranges, strict=True)
    ]
    return (
        f"The line was fitted on {' and '.join(ranges)}, and says nothing outside that. A station flags the estimate "
        f"as suspect when an input is further outside than {REACH:.0%} of its range."
    )


def findings(fitted: FittedSensor) -> list[str]:
    found = []
    if held := fitted.validation:
        found.append(
            f"Holding out {held.description} ({held.samples} samples): RMSE {held.rmse:.3g}, against "
            f"{held.rmse_of_mean:.3g} for always answering the mean; {percent(held.coverage)} fell inside the interval."
        )
    if len(fitted.site_r2) > 1:
        found.append(
            f"This is one line for all sites. Fitted one by one, {len(fitted.site_r2)} sites have a median R² of "
            f"{median(fitted.site_r2):.2f}. For one station's own line, add --only-site NAME."
        )
    return found


def warnings(fitted: FittedSensor) -> list[str]:
    held, found = fitted.validation, []
    if fitted.regression.r2 < _WEAK_R2:
        found.append(f"The inputs explain less than half of how {fitted.sensor.target} varies: this is a poor sensor.")
    if held is None:
        found.append("There are too few samples to hold any out, so the line has not been validated.")
    elif held.rmse >= held.rmse_of_mean:
        found.append("On the held-out samples the line does no better than the mean.")
    elif held.coverage < _LOW_COVERAGE:
        found.append(
            "The interval is too narrow for the held-out samples: the relation changes between sites or with time."
        )
    return found + _where_it_fails(fitted)


def _where_it_fails(fitted: FittedSensor) -> list[str]:
    """A sentence for each run of neighbouring bands in which the interval, or the line, does not hold."""
    if not fitted.bands:
        return [
            "There are too few samples to check the line and its interval at low and high values apart. "
            f"That takes {2 * FEWEST_IN_A_BAND} or more, with different inputs."
        ]
    found = []
    for too_narrow, run in groupby(fitted.bands, lambda band: band.too_narrow):
        if too_narrow:
            weak = list(run)
            coverage = sum(band.coverage * band.samples for band in weak) / sum(band.samples for band in weak)
            found.append(
                f"{_where(fitted, weak[0], weak[-1])}, the {CONFIDENCE:.0%} interval holds only {coverage:.0%} of the "
                "samples. There, go by the errors in the table “Where it holds”."
            )
    for band in fitted.bands:
        if band.line_is_off:
            found.append(
                f"{_where(fitted, band, band)}, the line reads {abs(band.bias):.2g}{_unit(fitted)} too "
                f"{'low' if band.bias > 0 else 'high'} on average."
            )
    return found


def _where(fitted: FittedSensor, first: Band, last: Band) -> str:
    return f"Where {fitted.sensor.target} is estimated at {number(first.low)} to {number(last.high)}{_unit(fitted)}"


def _verdict(band: Band) -> str:
    faults = {"line is off": band.line_is_off, "interval too narrow": band.too_narrow}
    return ", ".join(fault for fault, found in faults.items() if found) or "holds"


def _unit(fitted: FittedSensor) -> str:
    return f" {fitted.sensor.unit}" if fitted.sensor.unit else ""
