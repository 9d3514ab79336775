from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from db.connection import Database
from db.tables import SCHEMA, metadata
from migrations.upgrade import upgrade
from pipeline.errors import HyobanError


def test_migrations_build_exactly_the_declared_tables(system):
    options = {"include_schemas": True, "version_table_schema": SCHEMA, "compare_server_default": True}
    with Database(system.settings()).engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []


def test_eight_processes_can_migrate_at_once(bare_system):
    children = [bare_system.start("migrate") for _ in range(8)]
    assert [child.wait() for child in children] == [0] * 8
    assert sorted(bare_system.logs().splitlines()) == ["already up to date"] * 7 + ["migrated"]
    assert sorted(bare_system.sql("SELECT * FROM backlog")) == [("encoder", 0, 0), ("llm", 0, 0), ("profile", 0, 0)]


def test_migrations_that_truly_coincide_take_turns(bare_system):
    database, start = Database(bare_system.settings()), Barrier(4)

    def migrate(connection):
        start.wait()
        return upgrade(connection)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(database.run, [migrate] * 4)) == [False, False, False, True]


def test_a_newer_database_is_left_alone(system):
    system.sql(f"UPDATE {SCHEMA}.alembic_version SET version_num = '9999'")
    with pytest.raises(HyobanError, match="newer than this release"):
        Database(system.settings()).run(upgrade)
