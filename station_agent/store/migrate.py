"""Create or upgrade a database. sqlite-utils is large, so the daemon runs this in a child process."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from station_agent.store.schema import PAGE_BYTES, STEPS


def migrate(path: Path) -> None:
    with _without("numpy", "pandas"):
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


@contextmanager
def _without(*modules: str) -> Iterator[None]:
    """sqlite-utils imports these if it can, for their types alone, and that takes three times as long as the rest."""
    hidden = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes the import fail
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
