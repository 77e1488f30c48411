"""What to train. A bundle's manifest carries these, so it can be trained again."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from station_agent.errors import InputError, suggestion

HYPERSPHERE = "hypersphere"
# The swarm that chooses each network's starting weights.
SWARMS = {"kha-bp": "kha", "bso-bp": "bso", "ga-bp": "ga", "pso-bp": "pso", "bp": None}
METHODS = (*SWARMS, HYPERSPHERE)

Recipe = Literal["default", "paper"]
Split = Literal["site", "time"]  # what validation holds out
Progress = Callable[[str], None]


class GraderSettings(Struct, frozen=True):
    standard: str  # a built-in name or the path of a table
    indicators: tuple[str, ...]  # none: all that the official assessment counts
    method: str
    water_body: str | None = None
    recipe: Recipe = "default"
    seed: int = 0
    label: str | None = None  # the column of the user's classes; None for a grader made from the limits alone

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"'{self.method}' is not a grading method. {suggestion(self.method, METHODS)}")
