"""station-agent demo"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from station_agent.errors import InputError

# Only the demo's child processes import these, so their absence would otherwise show late.
_FROM_THE_EXTRA = ("amqtt", "jinja2", "matplotlib", "onnx", "scipy")


def demo(
    duration: Annotated[
        str | None,
        Option(metavar="30s", help="End after this long. From 30s up, a slow computer first finishes the tour."),
    ] = None,
    keep: Annotated[
        Path | None, Option(metavar="FOLDER", help="Work in this new folder, and leave it to look at afterwards.")
    ] = None,
) -> None:
    """Run a whole simulated station: sensors, a broker, training, the daemon and its page, and an office.

    Everything stays on this computer. Ctrl-C ends it.

    \b
    Example:
      station-agent demo --duration 30s --keep spring
    """
    from station_agent.config.convert import at
    from station_agent.times import Duration

    with at("--duration:"):
        duration_s = None if duration is None else Duration.parse(duration).seconds
    if keep and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        raise InputError(f"--keep: {keep} is already in use, and was left as it is. Name a new or empty folder.")
    for module in _FROM_THE_EXTRA:
        if find_spec(module) is None:
            raise ModuleNotFoundError(name=module)

    from station_agent.demo.session import run_demo

    run_demo(duration_s, keep)
