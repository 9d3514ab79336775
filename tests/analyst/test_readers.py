import psycopg
import pytest

from db import roles
from db.tables import metadata
from db.views import create_views, view_names
from pipeline.errors import HyobanError


def test_a_reader_sees_every_view_and_no_table_and_writes_nothing(stocked, reader):
    for view in view_names():
        assert reader.value(f"SELECT count(*) FROM {view}"), view
    writes = ["DELETE FROM dead_letters", "UPDATE corpora SET label = label || 'x'"]
    for statement in [*(f"TABLE {table}" for table in metadata.tables), *writes]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.sql(f"SET transaction_read_only = off; {statement}")


def test_a_generated_password_is_shown_once_and_lasts_until_another_is_given(system, role, log_in):
    password = system.run("grant", role).stdout.split()[-1]
    assert "unchanged" in system.run("grant", role).stdout
    assert log_in(role, password).value("SELECT count(*) FROM backlog") == 3

    chosen = "合言葉 '%s\\"
    assert chosen not in system.run("grant", role, env={"HYOBAN_READER_PASSWORD": chosen}).stdout
    assert log_in(role, chosen).value("SELECT current_user") == role
    with pytest.raises(psycopg.OperationalError):
        log_in(role, password).sql("SELECT 1")


def test_a_migration_gives_readers_its_new_views_and_nothing_else(shelf, reader):
    shelf.system.sql("DROP VIEW llm_usage; CREATE VIEW private AS SELECT 1")
    shelf.database.run(create_views)
    assert reader.sql("TABLE llm_usage") == []
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        reader.sql("TABLE private")


def test_an_odd_name_is_only_a_name(system, log_in):
    name = '分析 "Team"; %s {x} :y --'
    system.run("grant", name, env={"HYOBAN_READER_PASSWORD": "secret"})
    assert log_in(name, "secret").value("SELECT current_user FROM backlog") == name


def test_other_roles_and_impossible_names_are_refused(shelf):
    cases = {"hyoban": "not one of", "public": "reserves", "pg_monitor": "reserves", "": "63", "あ" * 22: "63"}
    for name, reason in cases.items():
        with pytest.raises(HyobanError, match=reason):
            shelf.database.run(roles.create_reader, name)
