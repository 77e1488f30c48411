"""Which of a file's columns hold a standard's indicators, and in what unit."""

from collections.abc import Sequence

from msgspec import Struct, structs

from station_agent.errors import InputError
from station_agent.files.indicators import indicator_key, match_column, unclear_basis
from station_agent.files.measurements import LEFT_OUT
from station_agent.files.resemblance import lookalikes, repeat_of
from station_agent.files.table import Column, Table, column_option, encoding_hint
from station_agent.files.vendors import EXPORT
from station_agent.grading.standards import Indicator, Standard

_WRITTEN_BY_PEOPLE = ("table", "station database", EXPORT)
_SPECIES = ("no3n", "no2n", "nh3n")


class Source(Struct, frozen=True):
    """A column and what turns its numbers into the standard's unit."""

    column: Column
    factor: float = 1.0
    offset: float = 0.0
    unit_from_key: bool = False  # the file states no unit, but heads the column with the standard's own key


def columns_by_key(table: Table, standard: Standard) -> dict[str, list[Column]]:
    """The columns that name each indicator. A long file has one for each unit that it uses."""
    names = _own_names(standard)
    found: dict[str, list[Column]] = {}
    for column in table.columns:
        if key := _key_of(column.name, standard, names):
            found.setdefault(key, []).append(column)
    return {key: [column for column in columns if column.mapped] or columns for key, columns in found.items()}


def nitrogen_species(table: Table, standard: Standard) -> dict[str, list[Column]]:
    """The columns whose sum is inorganic nitrogen, if the standard limits it and the file has all three but no sum."""
    if "din" not in standard.indicators or "din" in columns_by_key(table, standard):
        return {}
    species = {key: structs.replace(standard.indicators["din"], key=key, name_en=key, name_zh="") for key in _SPECIES}
    found = columns_by_key(table, structs.replace(standard, indicators=species))
    return found if len(found) == len(species) else {}


def doubts_about(table: Table, lacking: Sequence[Indicator]) -> list[str]:
    """A refusal for each column that may be one of these indicators: a grade without it could be too good."""
    units = {indicator.key: indicator.unit for indicator in lacking}
    return [
        f"column '{column.heading}' looks like {key}, which the file otherwise lacks. If it is, pass "
        f"{column_option(column.heading, key if column.unit else key + ':' + (units[key] or 'pH'))}; if not, "
        f"{column_option(column.heading, LEFT_OUT)}."
        for column, key in lookalikes(table.columns, units)
    ]


def sources_by_key(
    table: Table,
    standard: Standard,
    indicators: Sequence[Indicator],
    columns: dict[str, list[Column]],
    doubts: Sequence[str],
) -> dict[str, list[Source]]:
    """Each indicator's columns with their conversions. One message names all `doubts` and all that are refused."""
    sources, refusals = {}, list(doubts)
    for indicator in indicators:
        try:
            sources[indicator.key] = _sources_of(table, standard, indicator, columns.get(indicator.key, ()))
        except InputError as refusal:
            refusals.append(" ".join(str(refusal).removeprefix(f"{table.path}: ").split()))
    if refusals:
        raise InputError(f"{table.path}: " + "\n  ".join(refusals))
    return sources


def _sources_of(table: Table, standard: Standard, indicator: Indicator, columns: Sequence[Column]) -> list[Source]:
    """Those of an indicator's columns that can be converted. Oxygen in % may stand beside mg/L, but not alone."""
    sources, refusals = [], []
    for column in columns:
        try:
            sources.append(_source(table, standard, indicator, column))
        except InputError as refusal:
            refusals.append(refusal)
    if refusals and all(source.column.is_empty() for source in sources):
        raise refusals[0]
    return sources


def _source(table: Table, standard: Standard, indicator: Indicator, column: Column) -> Source:
    path = table.path
    if column.is_empty():
        return Source(column)
    if second := repeat_of(table, column):
        raise InputError(
            f"{path}: two columns are headed '{column.heading}'. Take the first with "
            f"{column_option(column.heading, indicator.key)}, or the second with "
            f"{column_option(second.heading, indicator.key)}."
        )
    match = match_column(column, seawater=_is_seawater(standard))
    # Loggers' programs name their variables freely: PB there is as likely a panel's number as lead.
    spelled = column.name.strip()
    is_key = (spelled.lower() if table.file_format in _WRITTEN_BY_PEOPLE else spelled) in _keys_of(indicator, standard)
    if match and match.unclear and not is_key:
        raise unclear_basis(path, column, match)
    unit = match.unit if match else column.unit
    cure = column_option(column.heading, f"{indicator.key}:{indicator.unit or 'pH'}")
    leave_out = f"to leave the column out, pass {column_option(column.heading, LEFT_OUT)}"
    if unit is None:
        if indicator.needs_unit and not is_key:
            raise InputError(f"{path}: column '{column.heading}' has no unit. Give it as in {cure}; {leave_out}.")
        return Source(column, unit_from_key=indicator.needs_unit)
    try:
        return Source(column, *indicator.conversion_from(unit))
    except InputError:
        raise InputError(
            f"{path}: column '{column.heading}' is in '{unit}', which cannot be converted to the "
            f"'{indicator.unit or 'no unit'}' of {standard.title}. If the heading is wrong, correct it as in {cure}; "
            + " ".join([f"{leave_out}.", *encoding_hint(table.encoding, [unit])])
        ) from None


def _key_of(name: str, standard: Standard, own_names: dict[str, str]) -> str | None:
    spelled = name.strip().lower()
    if spelled in standard.indicators:
        return spelled
    common = indicator_key(name, seawater=_is_seawater(standard))
    return common if common in standard.indicators else own_names.get(spelled) or own_names.get(common or "")


def _own_names(standard: Standard) -> dict[str, str]:
    """What the limit table itself calls its indicators, for users' tables with keys that the reader does not know."""
    return {
        name.lower(): key
        for key, indicator in standard.indicators.items()
        for name in (indicator_key(key), indicator.name_en, indicator.name_zh, *_keys_of(indicator, standard))
        if name
    }


def _keys_of(indicator: Indicator, standard: Standard) -> tuple[str, ...]:
    return (indicator.key, f"{indicator.key}_lake") if standard.water_body == "lake" else (indicator.key,)


def _is_seawater(standard: Standard) -> bool:
    return "din" in standard.indicators and "codcr" not in standard.indicators
