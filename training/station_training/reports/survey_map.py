"""The layout of a survey's map. It has no base map, so it needs no network.

Places are percentages of the frame, and dots and words keep their size in pixels. So one map fits a phone, a sheet of
paper and a desk, and the numbers and names are placed where they stay clear at each of those widths.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator
from msgspec import Struct

from station_agent.files.names import name_key
from station_agent.models.program import Floats
from station_training.grading.survey import Site
from station_training.grading.survey_places import Places
from station_training.reports.charts import text_width

NUMBERED = 20  # the worst sites, whose dots are large and show their rank
_MOST_LABELLED = 100  # sites that get a label beside the dot, where there is room
_MOST_NAMED = 40  # on a map of more sites than this, only the numbered ones are named
_LONGEST_NAME = 24  # characters

_FILLED = 0.84  # the share of the frame that the sites span, each way
_NARROWEST, _WIDEST = 0.75, 1.8  # the frame's width over its height
_KM_PER_DEGREE = 111.2

# In pixels, as survey.html draws them.
_TALLEST = 760.0
_PHONE, _PAPER, _DESK = 290.0, 600.0, 890.0  # the frame's width, where its height allows
_BADGE_RADIUS, _DOT_RADIUS = 11.0, 6.0
_LINE_HEIGHT, _LETTER_WIDTH = 14.0, 7.8


class Label(Struct):
    text: str
    side: str  # of its dot: east, west, north or south


class Marker(Struct):
    site: Site
    x: float  # percent from the left
    y: float  # percent from the top
    numbered: bool
    # A numbered dot that would cover another is moved this many pixels, and tied to its place by a line.
    shift: tuple[float, float] = (0.0, 0.0)
    label: Label | None = None

    @property
    def tie(self) -> tuple[float, float]:
        """That line's length in pixels, and its direction from the dot in degrees."""
        across, down = self.shift
        return round(math.hypot(across, down), 1), round(math.degrees(math.atan2(-down, -across)), 1)


class SiteMap(Struct, kw_only=True):
    aspect: float  # width over height
    widest: float  # pixels
    markers: list[Marker]  # worst first
    meridians: list[tuple[float, str]]  # each line's place in percent, and its label
    parallels: list[tuple[float, str]]
    scale_bar: tuple[float, str] | None  # its length in percent of the width, and what that is on the ground


def lay_out(sites: Sequence[Site], places: Places) -> SiteMap | None:
    """Lay out an equirectangular map with the same scale both ways. None if no site has a place."""
    located = [site for site in sites if name_key(site.name) in places.points]
    if not located:
        return None
    degrees = places.in_degrees
    east, north = np.array([places.points[name_key(site.name)] for site in located]).T
    if degrees and np.ptp(east % 360) < np.ptp(east) - 1:  # the survey straddles 180°
        east = east % 360
    middle_east, middle_north = float(east.min() + east.max()) / 2, float(north.min() + north.max()) / 2
    # A degree of longitude is shorter than one of latitude by this factor.
    squeeze = max(math.cos(math.radians(middle_north)), 0.01) if degrees else 1.0
    wide, tall = float(np.ptp(east)) * squeeze, float(np.ptp(north))
    aspect = round(min(max(wide / tall, _NARROWEST), _WIDEST), 3) if tall else _WIDEST
    lone = 0.02 if degrees else 2000.0  # a lone site gets a map of about 2 km
    height = max(wide / aspect, tall) / _FILLED or lone
    width = height * aspect / squeeze

    def x_of(value: float) -> float:
        return round(50 + 100 * (value - middle_east) / width, 2)

    def y_of(value: float) -> float:
        return round(50 - 100 * (value - middle_north) / height, 2)

    markers = [
        Marker(site, x_of(e), y_of(n), numbered=place < NUMBERED)
        for place, (site, e, n) in enumerate(zip(located, east.tolist(), north.tolist(), strict=True))
    ]
    widest = min(_DESK, round(_TALLEST * aspect))
    frames = np.array([(each, each / aspect) for each in np.minimum([_PHONE, 1.2 * _PHONE, _PAPER, _DESK], widest)])
    _spread_numbers(markers, frames)
    _place_labels(markers, frames[-2:])  # a phone has no room for them
    return SiteMap(
        aspect=aspect,
        widest=widest,
        markers=markers,
        meridians=_ticks(middle_east, width, x_of, "EW" if degrees else ""),
        parallels=_ticks(middle_north, height, y_of, "NS" if degrees else ""),
        scale_bar=_scale_bar(height * aspect * _KM_PER_DEGREE) if degrees else None,
    )


def _ticks(middle: float, span: float, place: Callable[[float], float], hemispheres: str) -> list[tuple[float, str]]:
    low, high = middle - span / 2, middle + span / 2
    ticks = []
    for value in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high):
        if low + span / 20 < value < high - span / 12:
            angle = round((value + 180) % 360 - 180, 8)
            text = f"{abs(angle):.10g}°{hemispheres[int(angle < 0)]}" if hemispheres else f"{round(value, 8):.10g}"
            ticks.append((place(float(value)), text))
    return ticks


def _scale_bar(width_km: float) -> tuple[float, str]:
    longest_km = width_km / 5
    power = 10.0 ** math.floor(math.log10(longest_km))
    km = max(step * power for step in (1, 2, 5) if step * power <= longest_km)
    return round(100 * km / width_km, 2), f"{km:g} km" if km >= 1 else f"{km * 1000:g} m"


def _centres(markers: Sequence[Marker], frames: Floats) -> Floats:
    """Each dot's centre in pixels, indexed by marker, frame and axis."""
    places, shifts = np.array([(m.x, m.y) for m in markers]), np.array([m.shift for m in markers])
    centres: Floats = places[:, None] / 100 * frames + shifts[:, None]
    return centres


def _spread_numbers(markers: list[Marker], frames: Floats) -> None:
    """Move each numbered dot, worst first, by the least that keeps it off the worse ones in every frame.

    Of equally short moves, the one that covers the fewest other sites is taken.
    """
    centres = _centres(markers, frames)
    for at, marker in enumerate(markers[:NUMBERED]):
        for ring in _shifts():
            tried = centres[at] + ring[:, None]  # by shift, frame and axis
            inside = ((tried >= _BADGE_RADIUS) & (tried <= frames - _BADGE_RADIUS)).all(axis=(1, 2))
            near = (np.linalg.norm(tried[:, None] - centres[:_MOST_LABELLED], axis=-1) < 2 * _BADGE_RADIUS).sum(axis=-1)
            if (free := np.flatnonzero(inside & ~near[:, :at].any(axis=1))).size:
                best = free[near[free, at + 1 :].sum(axis=1).argmin()]
                marker.shift, centres[at] = tuple(ring[best].tolist()), tried[best]
                break


def _shifts() -> Iterator[Floats]:
    """No move, then rings of ever longer ones, in pixels. Each is long enough to uncover the true place."""
    yield np.zeros((1, 2))
    angles = np.linspace(0, 2 * math.pi, 16, endpoint=False)
    for distance in range(18, 130, 8):
        yield (distance * np.column_stack([np.cos(angles), np.sin(angles)])).round(1)


def _place_labels(markers: list[Marker], frames: Floats) -> None:
    """Label the worst sites first, each where its label covers no dot and no other label in any frame."""
    centres = _centres(markers, frames)
    radii = np.array([_BADGE_RADIUS if marker.numbered else _DOT_RADIUS for marker in markers])[:, None, None]
    lows, highs = centres - radii, centres + radii  # the corners of everything drawn so far
    for marker, centre, radius in zip(markers[:_MOST_LABELLED], centres, radii, strict=False):
        for label, direction in _labels_for(marker, crowded=len(markers) > _MOST_NAMED):
            half = np.array([text_width(label.text) * _LETTER_WIDTH, _LINE_HEIGHT]) / 2
            middle = centre + direction * (radius + 2 + half)
            low, high = middle - half, middle + half
            if ((low > 0) & (high < frames)).all() and not ((low < highs) & (high > lows)).all(axis=-1).any():
                marker.label = label
                lows, highs = np.vstack([lows, low[None]]), np.vstack([highs, high[None]])
                break


def _labels_for(marker: Marker, *, crowded: bool) -> Iterator[tuple[Label, Floats]]:
    """The labels to try, best first, each with its direction from the dot."""
    name, rank = marker.site.name, marker.site.rank
    name = name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :]
    ranks = [str(rank)] if crowded else [f"{rank} {name}", str(rank)]
    for text in [name] if marker.numbered else ranks:
        for side, direction in {"east": (1, 0), "west": (-1, 0), "north": (0, -1), "south": (0, 1)}.items():
            yield Label(text, side), np.array(direction, float)
