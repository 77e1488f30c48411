"""Which rows of a file belong to one site."""

from station_agent.files.names import name_key
from station_agent.files.table import Table


def rows_by_site(table: Table) -> dict[str, list[int]]:
    """The rows of each site, under its first spelling. Rows that name no site are under the empty name."""
    names = table.labels[table.site_heading] if table.site_heading else [""] * len(table.lines)
    first_spellings: dict[str, str] = {}
    spelled = {name: first_spellings.setdefault(name_key(name), name.strip()) for name in dict.fromkeys(names)}
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        rows.setdefault(spelled[name], []).append(row)
    return rows
