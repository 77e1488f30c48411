"""What a configuration needs from outside itself: secrets, certificates, models and a database that agrees with it."""

from station_agent.config.convert import at
from station_agent.config.keys import read_public_key
from station_agent.config.schema import Config
from station_agent.models.registry import Registry
from station_agent.store.database import Outdated, snapshot
from station_agent.store.store import check_units
from station_agent.writer.health import not_installed
from station_agent.writer.model_fit import check_fit


def check_files(config: Config) -> None:
    """Raise InputError for a secret or certificate that cannot be read."""
    brokers = {f"[sources.{name}]": source.broker for name, source in config.sources.items()} | {"[mqtt]": config.mqtt}
    for place, broker in brokers.items():
        if broker:
            with at(f"{config.path}: {place}"):
                broker.password()
                broker.tls_context()


def preflight(config: Config) -> list[str]:
    """Raise InputError for what would not work, and return remarks on what is still to be done."""
    check_files(config)
    remarks = [*(f"From the office: {change}" for change in config.from_office), *config.set_aside]
    if config.web:  # not among the files that `run` needs: a page without its password is off, and logging goes on
        with at(f"{config.path}: [web]"):
            config.web.password()
    registry = Registry(config.models_folder)
    with at(f"{config.path}:"):
        for key in (*config.remote.trusted_keys, *config.remote.read_keys):
            read_public_key(key)
        for place, model in config.models_in_use():
            if manifest := registry.active(model):
                check_fit(manifest, config)
            else:
                remarks.append(not_installed(place, model))
    if config.database.exists():
        try:
            with snapshot(config.database) as db, at(f"{config.path}:"):
                check_units(db, config.units)
        except Outdated as error:
            remarks.append(str(error))
    return remarks
