"""The analyst's commands."""

import os
import secrets
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hyoban.commands.operate import connect
from pipeline.errors import HyobanError

if TYPE_CHECKING:
    from sqlalchemy import Connection

REPORT = Path("hyoban-report.html")
_DAY = ["%Y-%m-%d"]


def report(
    out: Annotated[Path, typer.Option(dir_okay=False, metavar="FILE", help="Where to write it.")] = REPORT,
    lang: Annotated[Literal["ja", "en"], typer.Option(help="The language of its headings.")] = "ja",
    kind: Annotated[str | None, typer.Option(help="Only this kind.")] = None,
    subject: Annotated[str | None, typer.Option(help="Only this subject.")] = None,
    since: Annotated[datetime | None, typer.Option(formats=_DAY, help="Only messages written from this day.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=_DAY, help="Only those written up to this day.")] = None,
) -> None:
    """Write the results as one HTML file that works offline."""
    from hyoban.report.facts import Scope
    from hyoban.report.pages import write_report

    if since and until and since > until:
        raise HyobanError("--since is after --until")
    settings, database = connect()
    scope = Scope(kind, subject, since and since.date(), until and until.date())
    write_report(out, database, scope, lang, datetime.now(settings.timezone))
    print(f"wrote {out}")


def grant(name: Annotated[str, typer.Argument(help="The Postgres role to create or update.")]) -> None:
    """Make a read-only role for dashboards. Its password is HYOBAN_READER_PASSWORD, or else is generated."""
    from db import roles
    from db.views import view_names

    given = os.environ.get("HYOBAN_READER_PASSWORD")
    password = given or secrets.token_hex(24)

    def make(connection: "Connection") -> bool:
        created = roles.create_reader(connection, name)
        if created or given:
            roles.set_password(connection, name, password)
        roles.let_read(connection, name, view_names())
        return created

    created = connect()[1].run(make)
    print(f"{name} can read the views")
    if not given:
        print(f"password, shown only once: {password}" if created else "its password is unchanged")
