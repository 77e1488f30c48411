"""station-agent models"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from station_agent.cli.config_option import ConfigPath, inherited, load
from station_agent.terminal.app import new_app, note
from station_agent.terminal.json_output import AsJson, print_json
from station_agent.terminal.tables import print_table

models = new_app(
    """List the installed models, install one, or go back to an earlier version.

    \b
    Example:
      station-agent models install level.bundle
    """,
    runs_alone=True,
)


@models.callback()
def show(context: Context, config: ConfigPath = None, as_json: AsJson = False) -> None:
    context.obj = config
    if context.invoked_subcommand:
        return
    from station_agent.models.registry import Registry

    registry = Registry(load(config).models_folder)
    found = [
        {key: getattr(manifest, key) for key in ("name", "version", "kind", "method", "trained_until")}
        | {"inputs": [each.name for each in manifest.inputs], "earlier": registry.history(manifest.name).earlier}
        | {"set_aside": registry.set_aside(manifest.name)}
        for manifest in map(registry.active, registry.names())
        if manifest
    ]
    if as_json:
        print_json(found)
    elif found:
        rows = (
            [", ".join(cell) if isinstance(cell, list | tuple) else cell for cell in each.values()] for each in found
        )
        print_table(
            ("Name", "Version", "Kind", "Method", "Trained until", "Inputs", "Earlier versions", "Set aside"), rows
        )
    else:
        print("No model is installed.")


@models.command()
def install(context: Context, bundle: Annotated[Path, Argument(metavar="BUNDLE")], config: ConfigPath = None) -> None:
    """Check a bundle against the station's channels, self-test it, and make it the active version.

    \b
    Example:
      station-agent models install level.bundle
    """
    from station_agent.commands.control import submit
    from station_agent.commands.models import Activate
    from station_agent.config.convert import at
    from station_agent.models.archive import read_manifest
    from station_agent.models.manifest import Manifest
    from station_agent.models.registry import Registry
    from station_agent.writer.model_fit import check_fit

    loaded, manifest = load(inherited(context, config)), read_manifest(bundle)
    with at(f"{bundle}:"):
        check_fit(manifest, loaded)
    manifest = Registry(loaded.models_folder).add(bundle)
    with at(f"{bundle}:"):
        submit(loaded, Activate(name=manifest.name, version=manifest.version), Manifest)
    print(f"Model {manifest.name} is active at version {manifest.version}.")
    if manifest.name not in (model for _, model in loaded.models_in_use()):
        note(f'Nothing in {loaded.path} uses it yet. Name it there with model = "{manifest.name}".')


@models.command()
def rollback(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME")],
    to: Annotated[str | None, Option(metavar="VERSION", help="[default: the one before]")] = None,
    config: ConfigPath = None,
) -> None:
    """Go back to an earlier version of a model.

    \b
    Example:
      station-agent models rollback level
    """
    from station_agent.commands.control import submit
    from station_agent.commands.models import RollBack
    from station_agent.models.manifest import Manifest

    manifest = submit(load(inherited(context, config)), RollBack(name=name, version=to), Manifest)
    print(f"Model {manifest.name} is back at version {manifest.version}.")
