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

    count, last = send(reading.messages(file), reading.settings)
    print(f"published {count:,} message(s)", file=sys.stderr)
    if wait and last and (dead := await_results(reading.settings, last)):
        typer.echo(
            f"hyoban: {dead:,} message(s) became dead letters meanwhile; see `hyoban dead-letters list`", err=True
        )
        raise typer.Exit(1)


def schema() -> None:
    """Print the message's JSON Schema."""
    from pipeline.messages import Message

    needs_text = {
        "anyOf": [{"required": ["text"]}, {"required": ["deleted"], "properties": {"deleted": {"const": True}}}]
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps(dialect | Message.model_json_schema() | needs_text, ensure_ascii=False, indent=2))
