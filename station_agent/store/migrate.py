"""Create or upgrade a database. sqlite-utils loads NumPy, so the daemon runs this in a child process."""

from functools import partial
from pathlib import Path

from station_agent.store.schema import PAGE_BYTES, STEPS


def migrate(path: Path) -> None:
    from sqlite_utils import Database, Migrations

    def run(statements: list[str], database: Database) -> None:
        for statement in statements:
            database.execute(statement)

    migrations = Migrations("station")
    for version, (name, statements) in enumerate(STEPS.items(), start=1):
        migrations(name=name)(partial(run, [*statements, f"PRAGMA user_version = {version}"]))  # type: ignore[type-var]
    with Database(path, execute_plugins=False) as database:
        database.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        database.enable_wal()
        migrations.apply(database)
