"""`hyoban publish` and `hyoban schema`"""

import json
import sys
from typing import Annotated

import typer

from hyoban.commands.reading import File, Reading, reads_files


@reads_files
def publish(
    reading: Reading,
    file: File,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when the results are in SQL.")] = False,
) -> None:
    """Send a file's rows to the inbox."""
    from hyoban.publishing import await_results, send

    sent = send(reading.messages(file), reading.settings)
    print(f"published {sent.count:,} message(s)", file=sys.stderr)
    if wait and (dead := await_results(reading.settings, sent)):
        typer.echo(
            f"hyoban: {dead:,} message(s) from its source became dead letters; see `hyoban dead-letters list`", err=True
        )
        raise typer.Exit(1)


def schema() -> None:
    """Print the message's JSON Schema."""
    from pipeline.messages import json_schema

    print(json.dumps(json_schema(), ensure_ascii=False, indent=2))
