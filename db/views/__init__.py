"""The views, as SQL files applied in order of name after every migration.

They are replaced in place, which keeps users' grants and dependent views: add columns at the end only. A change to
a view needs a revision in `migrations/versions`, even an empty one, to reach databases that exist.
"""

from pathlib import Path

from sqlalchemy import Connection


def create_views(connection: Connection) -> None:
    for path in sorted(Path(__file__).parent.glob("*.sql")):
        connection.exec_driver_sql(path.read_text(encoding="utf-8"), execution_options={"no_parameters": True})
