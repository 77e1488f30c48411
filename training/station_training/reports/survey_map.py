"""The layout of a survey's map, in the units of its SVG. It has no base map, so it needs no network."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator
from msgspec import Struct

from station_agent.grading.sites import name_key
from station_training.grading.survey import Site
from station_training.grading.survey_places import Places

_WIDTH, _TALLEST, _SHORTEST = 940.0, 760.0, 340.0
_LEFT, _RIGHT, _TOP, _BOTTOM = 72.0, 10.0, 10.0, 30.0  # room for the axes' numbers
_PADDING = 48.0
_KM_PER_DEGREE = 111.2
_LABEL_HEIGHT = 14.0
_MOST_LABELS = 60
_LONGEST_LABEL = 24

Box = tuple[float, float, float, float]  # left, top, right, bottom


class Marker(Struct):
    site: Site
    x: float
    y: float
    label: tuple[str, float, float, str] | None = None  # the text, its x and y, and its text-anchor


class SiteMap(Struct, kw_only=True):
    width: float
    height: float
    frame: Box
    radius: float
    markers: list[Marker]  # worst first
    meridians: list[tuple[float, str]]
    parallels: list[tuple[float, str]]
    scale_bar: tuple[float, str] | None  # its length, and what that is on the ground


def lay_out(sites: Sequence[Site], places: Places) -> SiteMap | None:
    """An equirectangular map with the same scale both ways. None if no site has a place."""
    located = [site for site in sites if name_key(site.name) in places.points]
    if not located:
        return None
    east, north = np.array([places.points[name_key(site.name)] for site in located]).T
    if places.in_degrees and np.ptp(east % 360) < np.ptp(east) - 1:  # the survey straddles 180°
        east = east % 360
    middle_east, middle_north = float(east.min() + east.max()) / 2, float(north.min() + north.max()) / 2
    squeeze = max(math.cos(math.radians(middle_north)), 0.01) if places.in_degrees else 1.0
    wide, tall = float(np.ptp(east)) * squeeze, float(np.ptp(north))
    inner_width = _WIDTH - _LEFT - _RIGHT
    # Map units to a degree of latitude. A lone site gets a map of a few hundredths of a degree.
    scale = 1 / (max(wide / (inner_width - 2 * _PADDING), tall / (_TALLEST - 2 * _PADDING)) or 5e-5)
    inner_height = round(max(tall * scale + 2 * _PADDING, _SHORTEST))
    frame = (_LEFT, _TOP, _LEFT + inner_width, _TOP + inner_height)

    def x_of(value: float) -> float:
        return round(_LEFT + inner_width / 2 + (value - middle_east) * squeeze * scale, 1)

    def y_of(value: float) -> float:
        return round(_TOP + inner_height / 2 - (value - middle_north) * scale, 1)

    radius = 11.0 if len(located) <= 60 else 6.5 if len(located) <= 300 else 4.5
    markers = [
        Marker(site, x_of(e), y_of(n)) for site, e, n in zip(located, east.tolist(), north.tolist(), strict=True)
    ]
    _place_labels(markers, radius, frame)
    degrees = places.in_degrees
    return SiteMap(
        width=_WIDTH,
        height=frame[3] + _BOTTOM,
        frame=frame,
        radius=radius,
        markers=markers,
        meridians=_ticks(middle_east, inner_width / scale / squeeze, x_of, "EW" if degrees else ""),
        parallels=_ticks(middle_north, inner_height / scale, y_of, "NS" if degrees else ""),
        scale_bar=_scale_bar(scale / _KM_PER_DEGREE) if degrees else None,
    )


def _ticks(middle: float, span: float, place: Callable[[float], float], hemispheres: str) -> list[tuple[float, str]]:
    low, high = middle - span / 2, middle + span / 2
    ticks = []
    for value in MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high):
        if low + span / 50 < value < high - span / 50:
            angle = round((value + 180) % 360 - 180, 8)
            text = f"{abs(angle):.10g}°{hemispheres[int(angle < 0)]}" if hemispheres else f"{round(value, 8):.10g}"
            ticks.append((place(float(value)), text))
    return ticks


def _scale_bar(units_per_km: float) -> tuple[float, str]:
    longest_km = 160 / units_per_km
    power = 10.0 ** math.floor(math.log10(longest_km))
    km = max(step * power for step in (1, 2, 5) if step * power <= longest_km)
    return round(km * units_per_km, 1), f"{km:g} km" if km >= 1 else f"{km * 1000:g} m"


def _place_labels(markers: list[Marker], radius: float, frame: Box) -> None:
    """Name the worst sites first, each where its name covers no marker and no other name."""
    taken = np.array([(m.x - radius, m.y - radius, m.x + radius, m.y + radius) for m in markers])
    for marker in markers[:_MOST_LABELS]:
        name = marker.site.name
        text = name if len(name) <= _LONGEST_LABEL else "…" + name[1 - _LONGEST_LABEL :]
        width = sum(12.0 if ord(letter) > 0x1100 else 8.2 if letter.isupper() else 7.0 for letter in text)
        gap, half = radius + 3, _LABEL_HEIGHT / 2
        for anchor, x, top in (
            ("start", marker.x + gap, marker.y - half),
            ("end", marker.x - gap, marker.y - half),
            ("middle", marker.x, marker.y - gap - _LABEL_HEIGHT),
            ("middle", marker.x, marker.y + gap),
        ):
            left = x - width * {"start": 0, "middle": 0.5, "end": 1}[anchor]
            right, bottom = left + width, top + _LABEL_HEIGHT
            inside = left > frame[0] and top > frame[1] and right < frame[2] and bottom < frame[3]
            covers = (left < taken[:, 2]) & (right > taken[:, 0]) & (top < taken[:, 3]) & (bottom > taken[:, 1])
            if inside and not covers.any():
                marker.label = (text, round(x, 1), round(bottom - 3, 1), anchor)
                taken = np.vstack([taken, (left, top, right, bottom)])
                break
