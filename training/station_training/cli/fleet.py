"""station-train fleet"""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from station_agent.errors import StationError
from station_agent.terminal.app import note
from station_agent.terminal.json_output import AsJson, print_json
from station_agent.terminal.tables import print_table, printable
from station_training.cli.outputs import check_output_folder


def fleet(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="What `station-deploy pull --out` wrote.")],
    out: Annotated[Path | None, Option(metavar="FOLDER", help="For the winners. [default: FOLDER/retrained]")] = None,
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="Processes here. [default: one for each core]")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster.")] = None,
    as_json: AsJson = False,
) -> None:
    """Retrain every station's forecasters and event detectors, and write those that beat the deployed ones.

    The two are compared on the newest days, which neither was trained on.

    \b
    Example:
      station-train fleet pulled --out winners
    """
    from station_training.fleet import retrain_fleet

    out = out or folder / "retrained"
    check_output_folder(out)
    outcomes = []
    for outcome in retrain_fleet(folder, out, jobs=jobs or os.cpu_count() or 1, scheduler=scheduler):
        note(printable(f"{outcome.station} {outcome.model or ''}: {outcome.result}"))
        outcomes.append(outcome)
    outcomes.sort(key=lambda each: (each.station, each.model or ""))
    if as_json:
        print_json(outcomes)
    else:
        print_table(
            ("Station", "Model", "Result", "Forecasts", "Deployed skill", "New skill", "Why"),
            (
                (each.station, each.model, each.result, each.compared, each.deployed_skill, each.new_skill, each.reason)
                for each in outcomes
            ),
            right=("Forecasts", "Deployed skill", "New skill"),
        )
    if any(each.bundle for each in outcomes):
        note(f"Send the winners with `station-deploy push {out}`.")
    if failed := sorted({each.station for each in outcomes if each.result == "failed"}):
        raise StationError(f"retraining failed for {', '.join(failed)}. The other stations are done.")
