"""Read-only roles for dashboards: they see the views and no tables."""

from collections.abc import Sequence
from typing import Any

from psycopg import sql
from sqlalchemy import Connection, text

from pipeline.errors import HyobanError

_MARK = "hyoban reader"  # the role's comment; no role without it is ever altered
_MOST_NAME_BYTES = 63  # Postgres would silently cut a longer one

_EXISTING = text("SELECT shobj_description(oid, 'pg_authid') FROM pg_roles WHERE rolname = :name")
_MAY_CREATE = text("SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE rolname = current_user")

# Roles belong to the whole server, so the mark alone does not say that one may read this database.
_READERS = text("""
    SELECT rolname FROM pg_class, aclexplode(relacl) JOIN pg_roles ON pg_roles.oid = grantee
    WHERE pg_class.oid = 'public.ratings'::regclass AND shobj_description(pg_roles.oid, 'pg_authid') = :mark
""")


def create_reader(connection: Connection, name: str) -> bool:
    """Make the role unless it is a reader already, and say whether it is new."""
    if not 0 < len(name.encode(errors="replace")) <= _MOST_NAME_BYTES or not name.isprintable():
        raise HyobanError(f"a role's name must be 1 to {_MOST_NAME_BYTES} bytes of printable text")
    if name in ("public", "none") or name.startswith("pg_"):
        raise HyobanError(f"Postgres reserves the name {name}; choose another")
    if not connection.scalar(_MAY_CREATE):
        raise HyobanError("the user in HYOBAN_DATABASE_URL needs CREATEROLE for this")
    if existing := connection.execute(_EXISTING, {"name": name}).first():
        if existing[0] != _MARK:
            raise HyobanError(f"the role {name} exists and is not one of hyoban's readers; choose another name")
        return False
    _execute(
        connection,
        "CREATE ROLE {role} LOGIN; COMMENT ON ROLE {role} IS {mark};"
        "ALTER ROLE {role} SET default_transaction_read_only = on; ALTER ROLE {role} SET jit = off",
        role=sql.Identifier(name),
        mark=_MARK,
    )
    return True


def set_password(connection: Connection, name: str, password: str) -> None:
    """Hashed here, so that it cannot reach the server's log."""
    hashed = _driver(connection).pgconn.encrypt_password(password.encode(), name.encode(), b"scram-sha-256")
    _execute(connection, "ALTER ROLE {role} PASSWORD {hashed}", role=sql.Identifier(name), hashed=hashed.decode())


def readers(connection: Connection) -> Sequence[str]:
    return connection.scalars(_READERS, {"mark": _MARK}).all()


def let_read(connection: Connection, name: str, views: Sequence[str]) -> None:
    _execute(
        connection,
        "GRANT SELECT ON {views} TO {role}; GRANT CONNECT ON DATABASE {database} TO {role};"
        "GRANT USAGE ON SCHEMA public TO {role}",
        views=sql.SQL(", ").join(sql.Identifier("public", view) for view in views),
        database=sql.Identifier(connection.execute(text("SELECT current_database()")).scalar_one()),
        role=sql.Identifier(name),
    )


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def _execute(connection: Connection, template: str, **parts: Any) -> None:
    statement = sql.SQL(template).format(**parts).as_string(_driver(connection))
    connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
