"""Opening a station's database: for its one writer, for any number of readers, or in memory."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from station_agent.child import Child
from station_agent.errors import InputError, StationError
from station_agent.languages import Text, zh
from station_agent.store.migrate import migrate
from station_agent.store.recovery import swap
from station_agent.store.schema import READ_AS_CURRENT, STEPS, VERSION

_MIGRATION_LIMIT_S = 3600
_WAL_LIMIT_BYTES = 8 * 2**20
_SMALLEST_PAGE_BYTES = 512
_BAD_SECTORS = (sqlite3.SQLITE_IOERR_READ, 8458)  # the second is SQLITE_IOERR_CORRUPTFS, new in SQLite 3.34

LOCK_PATIENCE_S = 2.0


class FolderInUse(StationError):
    """Another process is the writer."""


class Outdated(InputError):
    """The file has no tables yet: it is not a station's, or its first start was cut short."""


_CAUSES = {
    sqlite3.SQLITE_BUSY: "another program has locked the database",
    sqlite3.SQLITE_CANTOPEN: "the database cannot be opened",
    sqlite3.SQLITE_CORRUPT: "the file is malformed or cut short",
    sqlite3.SQLITE_ERROR: "its tables are not those of a station's database",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk could not be read or written",
    sqlite3.SQLITE_NOTADB: "it is not a database",
    sqlite3.SQLITE_READONLY: "the database or its disk is read-only",
}


class Damaged(sqlite3.DatabaseError):
    """Damage that SQLite does not report as an error of its own."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def channel_list(path: Path) -> Path:
    """A second copy of `channels`, without which one bad page would leave every reading nameless."""
    return path.with_suffix(".channels.json")


@contextmanager
def writers_lock(data_dir: Path) -> Iterator[None]:
    """Be the one writer. The folder itself is locked, which works on a read-only disk and ends with the process."""
    data_dir.mkdir(parents=True, exist_ok=True)
    folder = os.open(data_dir, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(
                f"another station-agent is already running on {data_dir}. Stop it, or give this one its own data_dir."
            ) from None
        yield
    finally:
        os.close(folder)


def connect_writer(path: Path, patience_s: float) -> sqlite3.Connection:
    """Open for writing, creating or upgrading the schema first if that is due."""
    swap.swap_in(path)
    if path.exists() and path.stat().st_size < _SMALLEST_PAGE_BYTES and channel_list(path).exists():
        raise Damaged(Text("the file is empty", "文件为空"))  # SQLite would take it for a new one, and delete its log
    with closing(sqlite3.connect(path, timeout=patience_s)) as look:
        due = _version(look, path) < VERSION
    if due:
        Child(_MIGRATION_LIMIT_S, urgent=True).run(migrate, path)
    db = sqlite3.connect(path, isolation_level=None, timeout=patience_s)
    try:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute(f"PRAGMA journal_size_limit = {_WAL_LIMIT_BYTES}")
        db.execute("PRAGMA wal_autocheckpoint = 2000")
        db.execute("PRAGMA cache_size = -1024")
        db.execute("PRAGMA secure_delete = ON")  # or a salvage would bring deleted rows back from free pages
    except sqlite3.Error:
        db.close()
        raise
    return db


def connect_memory(version: int = VERSION) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    for statements in list(STEPS.values())[:version]:
        for statement in statements:
            db.execute(statement)
    return db


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Open for reading. A database of an earlier schema reads as a current one, and is left as it is."""
    db = _open_read_only(path)
    with suppress(sqlite3.Error):  # the caller's first query meets the same error
        for statement in READ_AS_CURRENT.get(schema_version(db), ()):
            db.execute(statement)
    return db


def _open_read_only(path: Path) -> sqlite3.Connection:
    def connect(options: str) -> sqlite3.Connection:
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro{options}", uri=True, isolation_level=None)

    db = connect("")
    try:
        db.execute("PRAGMA user_version")
    except sqlite3.Error as error:
        # Even a reader makes index files, which a full or read-only disk refuses. With an empty log it needs none.
        if not (is_damage(error) or is_lock(error) or log_bytes(path)):
            db.close()
            return connect("&immutable=1")
    return db


def log_bytes(path: Path) -> int:
    try:
        return Path(f"{path}-wal").stat().st_size
    except OSError:
        return 0


def check_pages(path: Path) -> None:
    """Read the whole database. Raises sqlite3.Error."""
    with closing(connect_read_only(path)) as db:
        db.execute("PRAGMA cache_size = -256")
        if (finding := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise Damaged(
                Text(f"it is damaged: {finding.splitlines()[-1]}", f"完整性检查未通过：{finding.splitlines()[-1]}")
            )


@contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """A read-only view of one moment. It never holds up the writer."""
    if not path.is_file():
        raise InputError(
            Text(
                f"{path}: there is no database yet. `station-agent run` or `import` makes it.",
                f"数据库 {path} 不存在。`station-agent run` 或 `import` 会创建它。",
            )
        )
    try:
        with closing(connect_read_only(path)) as db:
            db.execute("BEGIN")
            if not (_version(db, path) and is_station_database(db)):
                raise Outdated(f"{path}: this is not yet a station's database. Running the agent on it upgrades it.")
            yield db
    except sqlite3.DatabaseError as error:
        raise StationError(
            Text(
                f"{path}: {cause_of(error)}. `station-agent doctor` looks for the cause.",
                f"{path}：{zh(error)}。请运行 `station-agent doctor` 查找原因。",
            )
        ) from error


def cause_of(error: sqlite3.Error) -> str:
    """What went wrong, in plain words where SQLite's code says it."""
    if isinstance(error, Damaged):
        return str(error).partition(":")[0]  # without the finding of SQLite's own check
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return _CAUSES.get(code) or (_CAUSES[sqlite3.SQLITE_CORRUPT] if is_damage(error) else str(error))


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    garbled = isinstance(error, sqlite3.OperationalError) and "decode to UTF-8" in str(error)
    return code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or code in _BAD_SECTORS or garbled


def is_lock(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def schema_version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def is_station_database(db: sqlite3.Connection) -> bool:
    return bool(schema_version(db) and db.execute("SELECT 1 FROM sqlite_master WHERE name = 'raw_readings'").fetchone())


def _version(db: sqlite3.Connection, path: Path) -> int:
    if (version := schema_version(db)) > VERSION:
        raise InputError(
            Text(
                f"{path}: a newer station-agent wrote this database (schema {version}). Upgrade this one.",
                f"{path} 由更新版本的 station-agent 写入（结构版本 {version}）。请升级本站程序。",
            )
        )
    return version
