"""What every command that reads files shares: its options, and how bad rows are reported."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from hyoban.files import ReadOptions
    from pipeline.messages import Message
    from pipeline.settings import Settings

File = Annotated[str, typer.Argument(help="CSV, TSV, xlsx, JSON, JSON Lines, Parquet or text; - for standard input.")]
KindOption = Annotated[str | None, typer.Option("--kind", help="Treat every row as this kind.")]
TextColumn = Annotated[str | None, typer.Option(help="The column that holds the text, if its header is unusual.")]


class Reading:
    """Yields a file's good rows and reports its bad ones on standard error."""

    def __init__(self, settings: Settings, options: ReadOptions | None = None) -> None:
        from hyoban.files import ReadOptions

        self._settings = settings
        self._options = options or ReadOptions()
        self._faults = 0
        if self._options.kind:
            settings.kind(self._options.kind)

    def messages(self, *paths: str) -> Iterator[Message]:
        from hyoban.files import BadRow, read_messages

        for path in paths:
            for row in read_messages(path, self._settings, self._options):
                if isinstance(row, BadRow):
                    self.report(row.where, row.reason)
                else:
                    yield row

    def report(self, where: str, reason: str) -> None:
        self._faults += 1
        print(f"{where}: {reason}", file=sys.stderr)

    def finish(self) -> None:
        """Exit with status 1 if any row was left out."""
        if self._faults:
            print(f"hyoban: {self._faults:,} row(s) left out; the others were processed", file=sys.stderr)
            raise typer.Exit(1)
