"""Which interval of a chart a total, such as rain, counts for. The rule is that of forecasting/daily.py."""

from datetime import time, tzinfo

from station_agent.forecasting.daily import ALONE_MS, LATEST_STAMP_MS, counted_at_ms
from station_agent.records import WHOLE_DAY
from station_agent.store.channel_record import ChannelRecord
from station_agent.times import from_ms


def cut_ms(record: ChannelRecord, edge_ms: int, zone: tzinfo, room_ms: int = LATEST_STAMP_MS) -> int:
    """The stamp from which totals count for the interval that begins at this edge. It is within `room_ms` of it.

    A total is stamped at the end of its own interval or a little later, so the first one at or after an edge may close
    the interval before. A row of a daily table does not: it is the value of the date that it bears.
    """
    sql = "SELECT time, status FROM raw_readings WHERE time BETWEEN ? AND ? AND +channel = ? ORDER BY time LIMIT 1"
    first = record.db.execute(sql, (edge_ms, edge_ms + min(room_ms, LATEST_STAMP_MS), record.channel)).fetchone()
    if first is None or first[1] & WHOLE_DAY:
        return edge_ms
    time_ms: int = first[0]
    at_midnight = from_ms(time_ms, zone).time() == time()
    if time_ms == edge_ms and not at_midnight:
        return time_ms + 1
    earlier = record.before(time_ms, 1, ALONE_MS - 1)
    if at_midnight and not earlier and not record.after(time_ms + 1, 1, ALONE_MS - 1):
        return edge_ms  # a daily table's row that was stored without its mark
    pause_ms = time_ms - earlier[0][1] if earlier else ALONE_MS
    return time_ms + 1 if counted_at_ms(time_ms, pause_ms) < edge_ms else edge_ms
