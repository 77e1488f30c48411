"""Choosing rows to validate on: whole sites or the latest samples. Rows drawn at random would resemble the rest."""

from functools import cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.errors import InputError
from station_agent.files.names import name_key
from station_agent.files.table import Table
from station_agent.grading.model import Booleans, Integers
from station_training.grading.settings import Split

_HELD_SHARE = 0.25
_ENOUGH_SITES = 4


class Holdout(Struct, frozen=True):
    held: Booleans  # for each of the rows given
    description: str  # of the held rows


def hold_out(table: Table, rows: Integers, by: Split | None, seed: int) -> Holdout:
    """Choose about a quarter of `rows`. By default whole sites if there are enough, else the latest or last rows."""
    sites, site_of = np.unique(site_keys(table)[rows], return_inverse=True)
    site_count = len(sites)
    if by == "site" and site_count < 2:
        raise InputError(f"{table.path}: validating by site needs two sites or more. Name their column with --site.")
    if by == "site" or (by is None and site_count >= _ENOUGH_SITES):
        site_of = np.random.default_rng(seed).permutation(site_count)[site_of]
        held = _last_groups(site_of)
        return Holdout(held, f"{len(np.unique(site_of[held]))} of the {site_count} sites")
    times = [table.times[row] for row in rows]
    moments = sorted({time for time in times if time is not None})
    if len(moments) > 1:
        rank = {moment: at for at, moment in enumerate(moments)}
        held = _last_groups(np.array([0 if time is None else rank[time] for time in times]))
        first = min(time for time, is_held in zip(times, held, strict=True) if is_held and time is not None)
        return Holdout(held, f"the samples from {first.isoformat().removesuffix('T00:00:00')} on")
    if by == "time":
        raise InputError(
            f"{table.path}: validating by time needs samples from two times or more. Name their column with --time, "
            "and give --dayfirst or --monthfirst if the dates could be read either way."
        )
    return Holdout(_last_groups(np.arange(len(rows))), "the last rows of the file, which has no usable sites or times")


def site_keys(table: Table) -> NDArray[np.object_]:
    """Each row's site, the same however it is spelled. Empty where the row or the file names none."""
    names = table.labels[table.site_heading] if table.site_heading else [""] * len(table.lines)
    return np.array(list(map(cache(name_key), names)), dtype=object)


def _last_groups(group_of: Integers) -> Booleans:
    """Mark the rows of the highest-numbered groups, as near to the held share as can be. Never all, never none."""
    shares_before = np.bincount(group_of).cumsum()[:-1] / len(group_of)
    held: Booleans = group_of > abs(shares_before - (1 - _HELD_SHARE)).argmin()
    return held
