"""The views, as SQL files applied in order of name after every migration.

They are replaced in place, which keeps users' grants and dependent views: add columns at the end only. A change to
a view needs a revision in `migrations/versions`, even an empty one, to reach databases that exist.
"""

import re
from pathlib import Path

from sqlalchemy import Connection

from db import roles


def _scripts() -> list[str]:
    return [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.sql"))]


def view_names() -> list[str]:
    return re.findall(r"^CREATE OR REPLACE VIEW public\.(\w+)", "\n".join(_scripts()), re.MULTILINE)


def create_views(connection: Connection) -> None:
    """Readers made by `hyoban grant` get any view that is new."""
    for script in _scripts():
        connection.exec_driver_sql(script, execution_options={"no_parameters": True})
    for name in roles.readers(connection):
        roles.let_read(connection, name, view_names())
