"""How each forecasting method is fitted. A new one is a module and a line in METHODS."""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Any

from msgspec import Struct

from station_agent.errors import InputError, suggestion
from station_agent.forecasting.known import Known
from station_agent.forecasting.series import Floats, PeriodSeries
from station_agent.models.program import Program
from station_training.forecasting.settings import Settings
from station_training.listing import Listing

METHODS = {
    "auto": "station_training.forecasting.auto:AUTO",
    "bp": "station_training.forecasting.papers.network:BP",
    "ga-bp": "station_training.forecasting.papers.network:GA_BP",
    "mlr": "station_training.forecasting.papers.linear:MLR",
    "gm11": "station_training.forecasting.papers.grey:GM11",
    "markov-gm11": "station_training.forecasting.papers.markov:MARKOV_GM11",
}


class Fit(Struct, frozen=True, kw_only=True):
    """What fitting a method gives: the parts of its bundle, and its findings for the printout and the report."""

    programs: dict[str, Program] = {}
    samples: dict[str, Floats] = {}  # realistic inputs of each program, for the bundle's self-test
    details: dict[str, Any] = {}  # comes back as model.details.method
    convergence: dict[str, list[float]] = {}
    notes: list[str] = []
    tables: list[Listing] = []  # for the printout and the report
    iterations: int = 0


class Trainer(Struct, frozen=True):
    fit: Callable[[Known, Settings], Fit]
    # The drivers that the method needs for the period it forecasts, which makes its output a scenario.
    foresees: Callable[[Settings, PeriodSeries], Sequence[str]] | None = None

    def foreseen(self, settings: Settings, series: PeriodSeries) -> list[str]:
        """The drivers whose coming values the model takes: those that the method needs, and those the user knows."""
        return sorted({*settings.known, *(self.foresees(settings, series) if self.foresees else ())})


def trainer(method: str) -> Trainer:
    if method not in METHODS:
        raise InputError(f"Unknown method '{method}'. {suggestion(method, METHODS)}")
    found: Trainer = resolve_name(METHODS[method])
    return found
