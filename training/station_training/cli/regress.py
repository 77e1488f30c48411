"""station-train regress"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from station_agent.files.table import ReadOptions
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files
from station_agent.terminal.grading_options import listed
from station_training.cli.outputs import BundleName, BundlePath, ReportPath, check_outputs
from station_training.cli.running import record_samples, start_record
from station_training.grading.settings import Split


@reads_files
def regress(
    context: Context,
    data: Annotated[Path, Argument(help="A table in which the target and the inputs were measured together.")],
    *,
    target: Annotated[str, Option(metavar="NAME", help="The quantity to estimate.")],
    inputs: Annotated[str, Option(metavar="A,B", help="What to estimate it from, named as the station's channels.")],
    out: BundlePath,
    only_site: Annotated[str | None, Option(metavar="NAME", help="Use only this site's rows.")] = None,
    validate: Annotated[Split | None, Option(help="What to hold out. Default: sites, if there are four.")] = None,
    name: BundleName = None,
    seed: Annotated[int, Option(min=0, max=2**32, metavar="N", help="Chooses the sites to hold out.")] = 0,
    report: ReportPath = None,
    options: ReadOptions,
) -> None:
    """Fit a soft sensor: estimate one quantity from others, by least squares. --report draws the fit.

    \b
    Example:
      station-train regress lab.csv --target codmn --inputs toc --out codmn.bundle --report codmn.html
    """
    from station_agent.files.reader import read_table
    from station_agent.models.manifest import check_name
    from station_training.export import write_bundle
    from station_training.grading.regression import fit_soft_sensor
    from station_training.grading.regression_data import read_pairs
    from station_training.grading.regression_summary import print_summary, warnings

    check_outputs(data, out=out, report=report)
    record = start_record(context)
    name = out.stem if name is None else name
    check_name(name)
    pairs = read_pairs(read_table(data, options, need_times=False), target.strip(), listed(inputs), only_site)
    record.remark(*pairs.notes)
    fitted = fit_soft_sensor(pairs, name, validate, seed)
    manifest = write_bundle(out, fitted.bundle)
    print_summary(fitted)
    record.warn(*warnings(fitted))
    note(f"Wrote {out}: the soft sensor '{name}', version {manifest.version}")
    if report:
        from station_training.reports.regression import write_regression_report

        record_samples(record, pairs.table, pairs.rows.tolist())
        write_regression_report(report, fitted, record)
        note(f"Wrote {report}")
