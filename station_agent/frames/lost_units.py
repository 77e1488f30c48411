"""Columns that may have lost their unit: pandas drops `attrs` in a join, and keeps the old names in a rename."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from station_agent.errors import InputError
from station_agent.files.indicators import indicator_key

if TYPE_CHECKING:
    from station_agent.forecasting.from_files.tables import TimedTable
    from station_agent.forecasting.model import Model
    from station_agent.grading.from_files.samples import Samples
    from station_agent.grading.standards import Indicator

# The name and unit of each column that `readings` has returned. Nothing on a frame itself outlasts every operation.
_returned: set[tuple[str, str]] = set()


def remember(channels: Iterable[tuple[str, str]]) -> None:
    _returned.update(channels)


def check_for_model(table: TimedTable, model: Model) -> None:
    for wanted in model.manifest.inputs:
        if wanted.unit and (column := table.find(wanted.name)) and not column.unit:
            raise _refusal(column.heading, f"the model's is {wanted.unit}", wanted.name, wanted.unit)


def check_for_grades(samples: Samples, stated: Mapping[object, str]) -> None:
    """A bare key is read in the standard's unit, unless it may be a column that is known to have had another.

    `stated` is the frame's `attrs["units"]`.
    """
    known = {*_returned, *((str(name), unit) for name, unit in stated.items())}
    in_place = {column.name for column in samples.table.columns if column.unit}
    for indicator, column in samples.assumed:
        for name, unit in sorted(each for each in known if each[1] and each[0] not in in_place):
            if _would_be_misread(name, unit, indicator):
                doubt = f"it may be '{name}', which was in {unit} where the standard has {indicator.unit}"
                raise _refusal(column.heading, doubt, indicator.key, unit)


def _would_be_misread(name: str, unit: str, indicator: Indicator) -> bool:
    """A channel whose name is no indicator's may have been renamed to any that its unit fits."""
    key = indicator_key(name)
    is_own = name.lower() == indicator.key or key == indicator.key
    try:
        return (is_own or key is None) and indicator.conversion_from(unit) != (1, 0)
    except InputError:
        return is_own


def _refusal(heading: str, doubt: str, name: str, unit: str) -> InputError:
    return InputError(
        f"The frame's column '{heading}' states no unit, and {doubt}. Put the column's own unit in its name, as in "
        f"'{name} ({unit})', or in frame.attrs['units']."
    )
