"""Bringing a database to this release's schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from db.tables import SCHEMA
from db.views import create_views
from pipeline.errors import HyobanError

_LOCK = 0x6879_6F62_616E  # "hyoban"
_MOST_LOCK_WAIT = "5s"  # a migration that waits for a table holds up every query behind it


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def is_current(connection: Connection) -> bool:
    scripts = ScriptDirectory.from_config(_config())
    found = MigrationContext.configure(connection, opts={"version_table_schema": SCHEMA}).get_current_revision()
    if found and found not in {script.revision for script in scripts.walk_revisions()}:
        raise HyobanError(f"the database is at revision {found}, which is newer than this release; upgrade hyoban")
    return found == scripts.get_current_head()


def upgrade(connection: Connection) -> bool:
    """Migrate in one transaction, and say whether there was anything to do. Any number of processes may try at once."""
    # Alembic takes no lock of its own. Loading its scripts can outlast the usual limit on idling.
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
    if is_current(connection):
        return False
    if connection.exec_driver_sql("SHOW server_encoding").scalar() != "UTF8":
        raise HyobanError("the database must be created with ENCODING 'UTF8'")
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_MOST_LOCK_WAIT}'; CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, "head")
    create_views(connection)
    return True
