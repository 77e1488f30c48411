"""The graders on real samples, from $STATION_TEST_DATA.

python -m benchmarks.grader_accuracy          accuracy: trained on published classes, and scored at held-out sites
python -m benchmarks.grader_accuracy --paper  the papers' recipes, against the rule
python -m benchmarks.grader_accuracy --fit    a check that graders made from the limits give back the rule's class.
                                              They are given that class as an input, so it is no accuracy
python -m benchmarks.grader_accuracy --speed  the whole `station-train grader` command
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median

from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from station_agent.grading.limit_tables import load_standard
from station_training.grading.agreement import Agreement, agreement
from station_training.grading.labelled import LabelledSamples, read_labelled
from station_training.grading.settings import HYPERSPHERE, METHODS, GraderSettings, Recipe
from station_training.grading.train import TrainedGrader, train_grader
from station_training.listing import percent

DATA = Path(os.environ.get("STATION_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")) / "quality"
SEEDS = range(3)
COMMAND_LIMIT_S = 15

Case = tuple[str, str, str | None, str]  # file, standard, water body, indicators

SEA: Case = ("seawater", "gb3097", None, "ph,do,codmn,din,po4p,oil")
RIVER: Case = ("surface_4h", "gb3838", "river", "ph,do,codmn,nh3n,tp")
BANGLADESH: Case = ("groundwater_bangladesh", "gbt14848", None, "hardness,so4,fe,mn,cu,zn,al,na,as")
TELANGANA: Case = ("groundwater_telangana", "gbt14848", None, "ph,tds,hardness,cl,f,no3n,so4,na")
WHOLE_FILES = [SEA, RIVER, BANGLADESH, TELANGANA]
OTHER_CHOICES: list[Case] = [
    (*SEA[:3], "din,po4p,codmn,oil"),
    ("surface_daily", *RIVER[1:]),
    ("surface_daily", "gb3838", "lake", "nh3n,tp,tn"),
    (*BANGLADESH[:3], "fe,as"),
    (*TELANGANA[:3], "f"),
]
ONLINE_SENSORS: list[Case] = [
    (*SEA[:3], "ph,do"),
    (*SEA[:3], "ph,do,din"),
    (*RIVER[:3], "ph,do,nh3n"),
    ("surface_daily", "gb3838", "river", "ph,do"),
]


@cache
def samples_of(case: Case, label: str | None = None) -> LabelledSamples:
    file, standard, water_body, keys = case
    table = read_table(DATA / f"{file}.csv", ReadOptions(), need_times=False)
    return read_labelled(table, load_standard(standard, water_body), keys.split(","), label)


def scored(case: Case, method: str, recipe: Recipe, seed: int) -> tuple[TrainedGrader, Agreement]:
    samples = samples_of(case)
    trained = train_grader(GraderSettings(case[1], samples.keys, method, case[2], recipe, seed), "benchmark")
    answers = trained.grader.grade_rows(samples.examples.values).model_class
    return trained, agreement(trained.grader.details.standard, samples.examples.classes, answers)


def fit_check() -> Iterator[Sequence[object]]:
    yield "Check of the fit (not an accuracy)", "Runs", "Samples not given the rule's class", "Median gradient steps"
    for method in METHODS:
        runs = [scored(case, method, "default", seed) for case, seed in product(WHOLE_FILES + OTHER_CHOICES, SEEDS)]
        steps = "–" if method == HYPERSPHERE else median(len(trained.training_history) - 1 for trained, _ in runs)
        yield method, len(runs), sum(found.samples - found.agreeing for _, found in runs), steps


def paper_recipe() -> Iterator[Sequence[object]]:
    yield "--recipe paper", *(case[0] for case in WHOLE_FILES)
    for method in METHODS:
        yield method, *(pair(scored(case, method, "paper", 0)[1]) for case in WHOLE_FILES)


def own_labels() -> Iterator[Sequence[object]]:
    yield "File", "Indicators", "kha-bp", HYPERSPHERE, "Rule", "Majority class"
    for case in ONLINE_SENSORS:
        samples, answers = samples_of(case, "official_class"), []
        for method in ("kha-bp", HYPERSPHERE):
            settings = GraderSettings(case[1], samples.keys, method, case[2], label=samples.label)
            model, *baselines = train_grader(settings, "benchmark", samples).checks[0].answers.values()
            answers.append(model)
        yield case[0], case[3], *map(pair, [*answers, *baselines])


def speed() -> Iterator[Sequence[object]]:
    yield "station-train grader, all 39 indicators of gbt14848", "Seconds", "Target", "Ratio"
    with tempfile.TemporaryDirectory() as folder:
        for method in METHODS:
            command = [sys.executable, "-m", "station_training", "grader", "--standard", "gbt14848", "--method", method]
            started = time.perf_counter()
            subprocess.run([*command, "--out", f"{folder}/grader.bundle"], check=True, capture_output=True)
            seconds = time.perf_counter() - started
            yield method, f"{seconds:.1f}", f"< {COMMAND_LIMIT_S}", f"{seconds / COMMAND_LIMIT_S:.2f}"


def pair(found: Agreement) -> str:
    return f"{percent(found.agreement)} / {percent(found.bad_called_acceptable)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option, table in {"--paper": paper_recipe, "--fit": fit_check, "--speed": speed}.items():
        parser.add_argument(option, dest="tables", action="append_const", const=table)
    for table in parser.parse_args().tables or [own_labels]:
        for number, row in enumerate(table()):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")
        print()


if __name__ == "__main__":
    main()
