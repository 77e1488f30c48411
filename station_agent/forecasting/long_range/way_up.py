"""Which way is up: whether a higher number of the target is more water (a height) or less (a depth). No NumPy."""

import re
from typing import Literal

TargetIs = Literal["height", "depth"]

MEANINGS: dict[TargetIs, str] = {
    "height": "a higher number is more water",
    "depth": "a higher number is less water",
}
QUESTION = (
    "Train with --target-is height if a higher number is more water, as in an elevation or a flow, "
    "or with --target-is depth if it is less."
)

# The first that matches decides: "water level below ground" is a depth, and "water depth" may be either.
_WORDS: tuple[tuple[str, TargetIs | None], ...] = (
    (
        r"\b(m|ft|cm)?(bgl|bgs|bls|btoc|bmp)\b|\b(dtw|swl|below|abstich)\b|depth to|drawdown|flurabstand|埋深|降深",
        "depth",
    ),
    (r"water ?depth|水深", None),
    (r"depth|diepte|tiefe|profondeur|profundidad", "depth"),
    (
        r"level|elev|height|stage|flow|discharge|column|stand\b|hoogte|pegel|abfluss|niveau|nivel|水位|标高|高程|流量"
        r"|\b(m?(asl|amsl|aod|nap)|heads?|gwl|wl|above)\b",
        "height",
    ),
)


def from_heading(heading: str) -> TargetIs | None:
    """What a column's heading or a channel's name and unit say, if anything."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\W\d]+", " ", heading).lower()
    return next((meaning for pattern, meaning in _WORDS if re.search(pattern, words)), None)
