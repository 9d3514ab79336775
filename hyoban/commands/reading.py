"""What every command that reads files shares: its options, and how bad rows are reported."""

import sys
from collections.abc import Callable, Iterator
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from hyoban.files import ReadOptions
    from pipeline.messages import Message
    from pipeline.settings import Settings

File = Annotated[str, typer.Argument(help="CSV, TSV, xlsx, JSON, JSON Lines, Parquet or text; - for standard input.")]
_OPTIONS = {
    "kind": "Treat every row as this kind.",
    "source": "Give every row this source.",
    "text_column": "The column that holds the text, if its header is unusual.",
    "id_column": "The column that holds the id, if its header is unusual.",
    "encoding": "Such as cp932, if it is not detected.",
    "sheet": "Which sheet of a workbook to read.",
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's options. Its first parameter receives the `Reading`; bad rows set the exit status."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        from hyoban.files import ReadOptions
        from pipeline.settings import load_settings

        reading = Reading(load_settings(), ReadOptions(**{name: arguments.pop(name) for name in _OPTIONS}))
        command(reading, **arguments)
        reading.finish()

    own = list(signature(command).parameters.values())[1:]
    shared = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, typer.Option(help=meaning, rich_help_panel="Reading files")],
        )
        for name, meaning in _OPTIONS.items()
    ]
    vars(run)["__signature__"] = Signature(own + shared)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return run


class Reading:
    """Yields files' good rows and reports their bad ones on standard error."""

    def __init__(self, settings: "Settings", options: "ReadOptions | None" = None) -> None:
        from hyoban.files import ReadOptions

        self.settings = settings
        self.options = options or ReadOptions()
        self._faults = 0
        if self.options.kind:
            settings.kind(self.options.kind)

    def messages(self, *paths: str) -> Iterator["Message"]:
        from hyoban.files import BadRow, read_messages

        for path in paths:
            for row in read_messages(path, self.settings, self.options):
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
