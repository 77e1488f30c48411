"""Finding a record's outages: the pauses that are far longer than those around them."""

from itertools import pairwise
from statistics import median_low

from station_agent.alerts.cadence import STALE_AFTER
from station_agent.store.channel_record import ChannelRecord, Range

_NEIGHBOURS = 4  # pauses on each side, which give the pace of that time


def gaps(record: ChannelRecord, period: Range, filled: list[Range], shortest_ms: float, now_ms: int) -> list[Range]:
    """The outages that cost the period a reading, each from the reading before it to the one after it, or to now.

    `filled` are the first and last reading of each of the period's intervals. The readings on both sides of the period
    count too, so a pause is judged the same wherever the period's edges fall.
    """
    earlier = record.before(filled[0][0] if filled else period[0], _NEIGHBOURS + 1)
    later = record.after(filled[-1][1] + 1 if filled else period[0], _NEIGHBOURS + 1)
    stretches = [*earlier, *filled, *later]
    pauses = [(one[1], following[0]) for one, following in pairwise(stretches)]
    lengths = [stop - start for start, stop in pauses]
    if stretches and not later:
        pauses.append((stretches[-1][1], now_ms))

    def is_gap(at: int, start: int, stop: int) -> bool:
        usual = median_low(lengths[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1] or [0])
        missed_in_period = start + usual < period[1] and stop - usual >= period[0] and stop > period[0]
        return missed_in_period and stop - start > max(shortest_ms, STALE_AFTER * usual)

    return [pause for at, pause in enumerate(pauses) if is_gap(at, *pause)]
