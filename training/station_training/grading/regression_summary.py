"""What there is to say about a soft sensor, for the terminal and for its report."""

from statistics import median

from station_training.grading.regression import CONFIDENCE, FittedSensor
from station_training.listing import MISSING, Listing, percent

_WEAK_R2 = 0.5
_LOW_COVERAGE = 0.85


def print_summary(fitted: FittedSensor) -> None:
    print(equation(fitted), *(f"{label}: {value}" for label, value in facts(fitted)), sep="\n")
    terms(fitted).show()
    for sentence in (*findings(fitted), *warnings(fitted)):
        print(f"\n{sentence}")


def equation(fitted: FittedSensor) -> str:
    sensor = fitted.sensor
    products = (
        f"{'-+'[slope >= 0]} {abs(slope):.5g} {name}" for slope, name in zip(sensor.slopes, sensor.inputs, strict=True)
    )
    return f"{sensor.target} = {sensor.intercept:.5g} {' '.join(products)}"


def facts(fitted: FittedSensor) -> list[tuple[str, str]]:
    unit = f" {fitted.sensor.unit}" if fitted.sensor.unit else ""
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
    return found
