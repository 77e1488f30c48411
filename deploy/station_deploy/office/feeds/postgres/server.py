"""The connection to PostgreSQL, which makes or upgrades the schema when it opens."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from station_agent.errors import InputError, StationError
from station_agent.languages import Text, untranslated
from station_deploy.office.feeds.common_settings import secret
from station_deploy.office.feeds.follow import Unreachable
from station_deploy.office.feeds.postgres.schema import STEPS, VERSION
from station_deploy.office.feeds.postgres.settings import Postgres

Connection = psycopg.Connection[Any]

# So that a server or a network that has gone quiet is noticed. The `url` may set others.
_DEFAULTS = {
    "application_name": "station-deploy",
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "tcp_user_timeout": 60_000,
}
_SESSION = "SET statement_timeout = '5min'; SET lock_timeout = '1min'; SET idle_in_transaction_session_timeout = '1min'"
_CHECK_S = 30.0


class Server:
    def __init__(self, settings: Postgres) -> None:
        self._settings = settings
        self._connection: Connection | None = None
        self._used_s = 0.0

    def check(self) -> None:
        if not self._connection or time.monotonic() - self._used_s > _CHECK_S:
            with self.transaction() as pg:
                pg.execute("SELECT 1")

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        pg = self._connection = self._connection or self._connect()
        self._used_s = time.monotonic()
        try:
            with pg.transaction():
                yield pg
        except (psycopg.DataError, psycopg.IntegrityError) as error:
            cause = _cause(error)
            raise StationError(
                Text(f"PostgreSQL refused its data: {cause}.", f"PostgreSQL 拒绝了该站的数据。{untranslated(cause)}")
            ) from None
        except psycopg.Error as error:
            self.close()  # a new connection also makes a schema again that was dropped
            raise _unreachable(error) from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _connect(self) -> Connection:
        settings = self._settings
        password = secret(settings.password_file, settings.password_env)
        try:
            options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(settings.url) | {"client_encoding": "utf8"}
        except psycopg.Error:  # its message repeats the address
            raise InputError(
                Text("PostgreSQL's driver cannot read `url`. Check its options.", "无法解析 `url`，请检查其中的参数。")
            ) from None
        try:
            pg = psycopg.connect(autocommit=True, password=password, **options)
            try:
                pg.execute(_SESSION)
                pg.execute(sql.SQL("SET search_path = {}").format(sql.Identifier(settings.schema)))
                _migrate(pg, settings.schema)
                pg.execute("CREATE TEMP TABLE incoming (LIKE reading_rows) ON COMMIT DELETE ROWS")
            except BaseException:
                pg.close()
                raise
        except psycopg.Error as error:
            raise _unreachable(error) from None
        return pg


def _migrate(pg: Connection, schema: str) -> None:
    with pg.transaction():
        pg.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", (f"station-deploy {schema}",))
        # Asked first, because IF NOT EXISTS needs the right to create even where there is nothing to do.
        if not pg.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", (schema,)).fetchone():
            pg.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(schema)))
        if not pg.execute("SELECT 1 WHERE to_regclass('schema_version') IS NOT NULL").fetchone():
            pg.execute("CREATE TABLE schema_version AS SELECT 0 AS version")
        [(version,)] = pg.execute("SELECT version FROM schema_version")
        if version > VERSION:
            raise InputError(
                Text(
                    f"A newer station-deploy made the schema '{schema}' (version {version}). Upgrade this one.",
                    f"模式“{schema}”由更新版本的 station-deploy 创建（版本 {version}）。请升级本程序。",
                )
            )
        for statements in STEPS[version:]:
            pg.execute(statements)
            pg.execute("UPDATE schema_version SET version = version + 1")


def _cause(error: psycopg.Error) -> str:
    return (error.diag.message_primary or str(error)).strip().partition("\n")[0][:300].rstrip(".")


def _unreachable(error: psycopg.Error) -> Unreachable:
    cause = _cause(error)
    taken = isinstance(error, psycopg.errors.DuplicateTable)
    cure = Text(" Give the feed a `schema` of its own.", "请为该转发指定单独的 `schema`。") if taken else Text("", "")
    return Unreachable(Text(f"PostgreSQL: {cause}.{cure}", f"无法使用 PostgreSQL。{cure.zh}{untranslated(cause)}"))


def storable(text: str | None) -> str | None:
    """PostgreSQL's text cannot hold a zero byte."""
    return text and text.replace("\0", "\ufffd")
