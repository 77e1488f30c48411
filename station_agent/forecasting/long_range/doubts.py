"""What a user must know before trusting a hydrological model. Training and every answer repeat it."""

from collections.abc import Iterator

from station_agent.forecasting.long_range.fitted import LongRange
from station_agent.forecasting.notes import Note, note

_SHORT_YEARS = 3
_LEAST_COVERAGE = 0.7


def doubts_about(fitted: LongRange) -> Iterator[Note]:
    if not fitted.explains:
        yield note("unexplained", nse=fitted.nse)
    elif fitted.coverage < _LEAST_COVERAGE:
        yield note("narrow_intervals", coverage=fitted.coverage)
    if fitted.years < _SHORT_YEARS:
        yield note("short_record", years=fitted.years)
