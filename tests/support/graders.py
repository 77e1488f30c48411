"""Graders that several tests share, and samples for them that the trainer's own generator did not draw."""

from functools import cache

import numpy as np

from station_training.grading.settings import GraderSettings
from station_training.grading.train import train_grader

RIVER = ("ph", "do", "codmn", "nh3n", "tp")
CLEAN = {"ph": 7.6, "do": 9.0, "codmn": 1.0, "nh3n": 0.05, "tp": 0.01}


@cache
def trained(method="bp", standard="gb3838", keys=RIVER, seed=0, recipe="default"):
    water_body = "river" if standard == "gb3838" else None
    return train_grader(GraderSettings(standard, keys, method, water_body, recipe, seed), "quality")


def one(grader, **changes):
    """The grades of clean river water with these changes; a list gives a sample for each of its values."""
    return grader.grade(CLEAN | changes)


def awkward_values(indicators, rows=1500):
    """A third exactly on a limit, the rest scattered round one, with gaps and non-detects."""
    rng = np.random.default_rng(7)
    limits = [rng.choice([value for side in each.sides for value in side.values], rows) for each in indicators]
    values = np.column_stack(limits)
    values = values * np.where(rng.random(values.shape) < 0.33, 1, rng.lognormal(-0.5, 0.8, values.shape))
    values = np.minimum(values, [each.possible[1] for each in indicators])
    values[rng.random(values.shape) < 0.05] = 0
    values[rng.random(values.shape) < rng.random((rows, 1)) ** 0.5] = np.nan
    return values[~np.isnan(values).all(axis=1)]


def write_rows(path, header, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in [header.split(","), *rows]) + "\n", encoding="utf-8")
    return path
