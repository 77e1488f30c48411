"""station-train grader"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files
from station_agent.terminal.grading_options import WaterBody, listed
from station_training.cli.outputs import BundleName, BundlePath, ReportPath, check_outputs
from station_training.cli.running import record_samples, start_record
from station_training.grading.settings import HYPERSPHERE, METHODS, GraderSettings, Recipe, Split
from station_training.run_record import RunRecord

if TYPE_CHECKING:
    from station_agent.grading.model import Grader
    from station_agent.grading.standards import Standard
    from station_training.grading.labelled import LabelledSamples

DEFAULT_METHOD = "kha-bp"


@reads_files
def grader(
    context: Context,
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
    """Train a grader: to rank samples within a class, or to learn your own classes.

    From the standard's limits alone it learns a score that responds to every indicator, and nothing about the class
    that the rule does not know. With --samples and --label it learns the classes that you gave.

    \b
    Example:
      station-train grader --standard gb3838 --water-body river --indicators ph,do,codmn,nh3n,tp \\
        --method kha-bp --out quality.bundle --report quality.html
    """
    from station_agent.grading.limit_tables import load_standard
    from station_agent.models.manifest import check_name
    from station_training.export import write_bundle
    from station_training.grading.summary import print_summary, warnings
    from station_training.grading.train import train_grader, update_grader

    check_outputs(samples, standard, out=out, report=report)
    check_outputs(update, report=report)  # only --out may replace the bundle that is updated
    record = start_record(context)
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
            old, name, _read(record, samples, options, old.details.standard, old.keys, label), seed, note, validate
        )
    elif standard is None:
        raise InputError("Say which standard to grade by: --standard gbt14848, gb3838 or gb3097.")
    elif samples and not label:
        raise InputError(f"{samples}: say which column holds each sample's class, with --label COLUMN.")
    else:
        settings = GraderSettings(standard, keys, method or DEFAULT_METHOD, water_body, recipe, seed, label)
        own = _read(record, samples, options, load_standard(standard, water_body), keys, label) if samples else None
        trained = train_grader(settings, name, own, note, validate)
    manifest = write_bundle(out, trained.bundle, trained.test_inputs)
    print_summary(trained)
    record.warn(*warnings(trained))
    note(f"Wrote {out}: the grader '{name}', version {manifest.version}")
    if report:
        from station_training.reports.grader import write_grader_report

        if not samples:
            record.data = (
                f"No measurements: samples generated from the limits of {trained.grader.details.standard.title}"
            )
            record.site = "Any"
        write_grader_report(report, trained, record)
        note(f"Wrote {report}")


def _read(
    record: RunRecord, path: Path, options: ReadOptions, standard: "Standard", keys: tuple[str, ...], label: str | None
) -> "LabelledSamples":
    from station_agent.files.reader import read_table
    from station_training.grading.labelled import read_labelled

    samples = read_labelled(read_table(path, options, need_times=False), standard, keys, label)
    record.remark(*samples.notes)
    record_samples(record, samples.table, samples.rows.tolist())
    return samples


def _to_update(
    path: Path, standard: str | None, water_body: str | None, keys: tuple[str, ...], method: str | None
) -> "Grader":
    """Open the grader to update. Its own settings hold, so options that contradict them are refused."""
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
