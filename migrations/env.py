"""Alembic's entry point. `migrations.upgrade` opens the connection and takes the lock."""

from alembic import context

from db.tables import SCHEMA, metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata, version_table_schema=SCHEMA)
context.run_migrations()
