"""station-train grader"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from station_agent.cli.app import note
from station_agent.cli.file_options import reads_files
from station_agent.cli.grade import WaterBody, listed
from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_training.cli.outputs import BundleName, BundlePath, ReportPath
from station_training.grading.settings import HYPERSPHERE, METHODS, GraderSettings, Recipe, Split

if TYPE_CHECKING:
    from station_agent.grading.model import Grader
    from station_agent.grading.standards import Standard
    from station_training.grading.labelled import LabelledSamples

DEFAULT_METHOD = "kha-bp"


@reads_files
def grader(
    *,
    out: BundlePath,
    standard: Annotated[
        str | None, Option(metavar="S", help="gbt14848, gb3838, gb3097, or the path of your own table.")
    ] = None,
    water_body: WaterBody = None,
    indicators: Annotated[
        str | None, Option(metavar="A,B,C", help="The indicators' keys. Default: all that are officially assessed.")
    ] = None,
    method: Annotated[str | None, Option(metavar="M", help=f"{', '.join(METHODS)}. Default: {DEFAULT_METHOD}.")] = None,
    recipe: Annotated[
        Recipe, Option(help="paper: sample and train as published, which fails on real water.")
    ] = "default",
    samples: Annotated[Path | None, Option(metavar="FILE", help="Learn from your own samples.")] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The column that holds each sample's class.")] = None,
    validate: Annotated[Split | None, Option(help="What to hold out. Default: sites, if there are four.")] = None,
    update: Annotated[
        Path | None, Option(metavar="BUNDLE", help="Add --samples to this hypersphere grader instead of starting anew.")
    ] = None,
    name: BundleName = None,
    seed: Annotated[int, Option(min=0, max=2**32, metavar="N", help="The same seed gives the same bundle.")] = 0,
    report: ReportPath = None,
    options: ReadOptions,
) -> None:
    """Train a grader that adds a composite score to the standard's class.

    \b
    Example:
      station-train grader --standard gb3838 --water-body river --indicators ph,do,codmn,nh3n,tp \\
        --method kha-bp --out quality.bundle --report quality.html
    """
    from station_agent.grading.limit_tables import load_standard
    from station_agent.models.manifest import check_name
    from station_training.export import write_bundle
    from station_training.grading.summary import print_summary
    from station_training.grading.train import train_grader, update_grader

    name = out.stem if name is None else name
    check_name(name)
    keys = tuple(listed((indicators or "").lower()))
    method = method and method.strip().lower()
    if not samples and (update or label or validate):
        raise InputError("--update, --label and --validate work on your own samples. Give their file with --samples.")
    if update and samples:
        old = _to_update(update, standard, water_body, keys, method)
        label = label or old.bundle.manifest.settings.get("label")
        trained = update_grader(
            old, name, _read(samples, options, old.details.standard, old.keys, label), seed, note, validate
        )
    elif standard is None:
        raise InputError("Say which standard to grade by: --standard gbt14848, gb3838 or gb3097.")
    elif samples and not label:
        raise InputError(f"{samples}: say which column holds each sample's class, with --label COLUMN.")
    else:
        settings = GraderSettings(standard, keys, method or DEFAULT_METHOD, water_body, recipe, seed, label)
        own = _read(samples, options, load_standard(standard, water_body), keys, label) if samples else None
        trained = train_grader(settings, name, own, note, validate)
    manifest = write_bundle(out, trained.bundle, trained.test_inputs)
    print_summary(trained)
    note(f"Wrote {out}: the grader '{name}', version {manifest.version}")
    if report:
        from station_training.reports.grader import write_grader_report

        write_grader_report(report, trained)
        note(f"Wrote {report}")


def _read(
    path: Path, options: ReadOptions, standard: "Standard", keys: tuple[str, ...], label: str | None
) -> "LabelledSamples":
    from station_agent.files.reader import read_table
    from station_training.grading.labelled import read_labelled

    samples = read_labelled(read_table(path, options, need_times=False), standard, keys, label)
    for remark in samples.notes:
        note(remark)
    return samples


def _to_update(
    path: Path, standard: str | None, water_body: str | None, keys: tuple[str, ...], method: str | None
) -> "Grader":
    """The bundle's own settings hold. Options that repeat them are fine; options that contradict them are not."""
    from station_agent.grading.limit_tables import load_standard
    from station_agent.grading.model import load_grader, read_grader

    old = read_grader(path, runtime="numpy")
    bundle = old.bundle
    if not old.details.spheres or method not in (None, HYPERSPHERE):
        raise InputError(
            f"{path}: --update makes a hypersphere grader from a hypersphere grader, and "
            f"{method if old.details.spheres else bundle.manifest.method} is not one. Leave out --update to train anew."
        )
    if standard or water_body:
        own = bundle.manifest.settings["standard"], old.details.standard.water_body
        load_grader(bundle, load_standard(standard or own[0], water_body or own[1]))
    if keys and set(keys) != set(old.keys):
        raise InputError(
            f"{path} reads {','.join(old.keys)}, and an update cannot change that. Leave out --indicators."
        )
    return old
