"""A month of days as a small SVG: each day's value, its range of readings, and the limits."""

from collections.abc import Iterable, Sequence
from math import ceil, floor, log10

from station_deploy.office.report.words import number

Daily = Sequence[float | None]

_WIDTH, _HEIGHT = 340, 112
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 336, 6, 97
_NEAR = 3  # an alert's limit further off than this many times the range of the readings would flatten them


def near(limits: Iterable[float], lows: Daily, highs: Daily) -> list[float]:
    values = [each for each in (*lows, *highs) if each is not None]
    low, high = min(values, default=0), max(values, default=0)
    return [limit for limit in limits if low - _NEAR * (high - low) <= limit <= high + _NEAR * (high - low)]


def plot(
    values: Daily, lows: Daily, highs: Daily, limits: Sequence[float], *, bars: bool = False, downward: bool = False
) -> str:
    """`bars` draws totals, and `downward` a depth, so that up is always more water. It holds no text but numbers."""
    drawn = [each for each in (*values, *lows, *highs, *limits, 0.0 if bars else None) if each is not None]
    ticks = _ticks(min(drawn, default=0.0), max(drawn, default=1.0))
    day_width = (_RIGHT - _LEFT) / len(values)

    def x(day: int) -> str:
        return f"{_LEFT + (day + 0.5) * day_width:.1f}"

    def y(value: float) -> str:
        share = (value - ticks[0]) / (ticks[-1] - ticks[0])
        return f"{_TOP + (_BOTTOM - _TOP) * (share if downward else 1 - share):.1f}"

    def across(heights: Iterable[float]) -> str:
        return "".join(f"M{_LEFT} {y(height)}H{_RIGHT}" for height in heights)

    known = [(day, value) for day, value in enumerate(values) if value is not None]
    spans = [(day, low, high) for day, (low, high) in enumerate(zip(lows, highs, strict=True))]
    paths = {
        "gap": "".join(f"M{x(day)} {_TOP}V{_BOTTOM}" for day, value in enumerate(values) if value is None),
        "grid": across(ticks),
        "range": "".join(
            f"M{x(day)} {y(low)}V{y(high)}" for day, low, high in spans if low is not None and high is not None
        ),
    }
    if bars:
        paths["bars"] = "".join(f"M{x(day)} {y(0)}V{y(value)}" for day, value in known)
    else:
        paths["line"] = "".join(
            f"{'L' if day and values[day - 1] is not None else 'M'}{x(day)} {y(value)}" for day, value in known
        )
        paths["dots"] = "".join(f"M{x(day)} {y(value)}h0" for day, value in known)
    paths["limit"] = across(limits)
    parts = [f'<path class="{kind}" d="{path}"/>' for kind, path in paths.items() if path]
    parts += [f'<text class="y" x="{_LEFT - 4}" y="{y(tick)}" dy="3">{number(tick, 9)}</text>' for tick in ticks]
    parts += [f'<text x="{x(day - 1)}" y="{_HEIGHT - 4}">{day}</text>' for day in (1, *range(5, len(values) + 1, 5))]
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(parts)}</svg>'


def _ticks(low: float, high: float) -> list[float]:
    """Round values, from just under the lowest to just over the highest."""
    span = max(high - low, 1e-4 * abs(high), 1e-9) if low or high else 1.0
    size = 10.0 ** floor(log10(span / 4))
    step = next(size * times for times in (1, 2, 5, 10, 20) if size * times >= span / 4)
    first = floor((low - (0.02 * span if low else 0)) / step)
    return [step * count for count in range(first, max(first + 1, ceil((high + 0.02 * span) / step)) + 1)]
