"""A station's channels in PostgreSQL. They are known by name, and a name never holds two units."""

from collections.abc import Mapping

from station_agent.store.queries import StoredChannel
from station_agent.units import keeps_meaning
from station_deploy.office.feeds.postgres.server import Connection, storable

_KNOWN = "SELECT channel, id, unit, label, aggregate FROM channels WHERE station = %s"
_ADD = "INSERT INTO channels (station, channel, unit, label, aggregate) VALUES (%s, %s, %s, %s, %s) RETURNING id"


def register(
    pg: Connection, station: str, channels: list[StoredChannel], labels: Mapping[str, str | None]
) -> dict[int, int]:
    """Bring the server's list up to date, and return its ids by the copy's."""
    known, ids = {row[0]: row[1:] for row in pg.execute(_KNOWN, (station,))}, {}
    for channel in channels:
        number, unit, *_ = known.get(name := storable(channel.name), (None, channel.unit))
        if unit in (channel.unit, storable(channel.unit)) or keeps_meaning(unit, channel.unit):
            continue
        if pg.execute("SELECT FROM reading_rows WHERE channel_id = %s LIMIT 1", (number,)).rowcount:
            # The old readings keep their unit. The copy has renamed them in the same way, unless it was made anew.
            renamed = (each.name for each in channels if each.name.startswith(f"{name} ({unit}"))
            former = next((each for each in renamed if each not in known), f"{name} ({unit}, {number})")
            pg.execute("UPDATE channels SET channel = %s WHERE id = %s", (former, number))
            known[former] = known.pop(name)
    for channel in channels:
        name, details = storable(channel.name), (storable(channel.unit), labels.get(channel.name), channel.aggregate)
        if (old := known.get(name)) is None:
            [old] = pg.execute(_ADD, (station, name, *details))
        elif old[1:] != details:
            pg.execute("UPDATE channels SET unit = %s, label = %s, aggregate = %s WHERE id = %s", (*details, old[0]))
        ids[channel.id] = old[0]
    return ids
