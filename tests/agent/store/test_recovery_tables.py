"""A new table must be known to the memory store, and must not be mistaken for another by the salvage."""

from itertools import combinations

from station_agent.store.database import connect_memory
from station_agent.store.recovery.memory_store import TABLES
from station_agent.store.recovery.salvage import every_record_shape, record_shapes

STORED_AS = {"INTEGER": {int}, "REAL": {int, float}, "TEXT": {str}, "BLOB": {bytes}}


def test_the_memory_store_knows_every_table():
    names = {table.name for table in record_shapes(connect_memory())}
    assert names == TABLES.keys(), "say in TABLES of store/recovery/memory_store.py what becomes of each table"


def index_shapes(db):
    """An index's record holds its columns and then the row's key."""
    for index, table in db.execute("SELECT name, tbl_name FROM sqlite_master WHERE type = 'index'").fetchall():
        types = dict(db.execute("SELECT name, type FROM pragma_table_info(?)", (table,)).fetchall())
        columns = db.execute("SELECT name FROM pragma_index_xinfo(?)", (index,)).fetchall()
        yield index, False, [STORED_AS[types.get(name, "INTEGER")] for (name,) in columns]


def test_the_salvage_can_tell_every_table_s_records_from_any_other_s():
    db = connect_memory()
    tables = [(table.name, table.has_rowid, table.kinds) for table in every_record_shape()]
    pairs = [*combinations(tables, 2), *((table, index) for table in tables for index in index_shapes(db))]
    alike = [
        (one, other)
        for (one, has_rowid, kinds), (other, also_has_rowid, other_kinds) in pairs
        if (has_rowid, len(kinds)) == (also_has_rowid, len(other_kinds))
        and all(map(set.intersection, kinds, other_kinds))
    ]
    assert alike == [], "give the new table or index another column, or another order of columns"
