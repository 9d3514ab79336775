"""`hyoban dead-letters`"""

import sys
from typing import Annotated, Literal

import typer

from hyoban.commands.operate import connect
from pipeline.errors import HyobanError

app = typer.Typer(help="Look at, retry or remove what could not be processed.", no_args_is_help=True)

Numbers = Annotated[list[int] | None, typer.Argument(help="From `list`.", min=1, max=2**63 - 1)]
Stage = Annotated[Literal["intake", "llm", "encoder", "profile"] | None, typer.Option(help="Only this stage's.")]
Everything = Annotated[bool, typer.Option("--all", help="Every dead letter.")]
_PAGE = 100


def _require_choice(numbers: list[int] | None, stage: str | None, everything: bool) -> None:
    if not (numbers or stage or everything):
        raise HyobanError("name dead letters by number, by --stage, or with --all")


@app.command("list")
def list_newest(stage: Stage = None, limit: Annotated[int, typer.Option(min=1)] = 50) -> None:
    """Show the newest."""
    from db import dead_letters
    from hyoban.terminal import print_table

    settings, database = connect()
    letters = database.run(dead_letters.newest, dead_letters.Selection(stage=stage), limit)
    rows = [
        (str(row.pk), f"{row.failed_at.astimezone(settings.timezone):%F %T}", row.stage, row.id, row.bytes, row.reason)
        for row in letters
    ]
    print_table(["number", "failed at", "stage", "id", "bytes", "reason"], rows)


@app.command()
def show(number: Annotated[int, typer.Argument(min=1, max=2**63 - 1)]) -> None:
    """Print one's reason to standard error, and its original bytes to standard output."""
    from db import dead_letters
    from hyoban.terminal import printable

    letters = connect()[1].run(dead_letters.page, dead_letters.Selection([number]), 0, 1)
    if not letters:
        raise HyobanError(f"there is no dead letter {number}")
    print(printable(f"{letters[0].stage}: {letters[0].reason}"), file=sys.stderr)
    if sys.stdout.isatty():
        print(printable(letters[0].payload.decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(letters[0].payload)


@app.command()
def replay(numbers: Numbers = None, stage: Stage = None, everything: Everything = False) -> None:
    """Try again, once the cause is fixed. What is still refused stays a dead letter."""
    from db import dead_letters
    from worker.replay import replay_page

    _require_choice(numbers, stage, everything)
    settings, database = connect()
    selection = dead_letters.Selection(numbers or (), stage)
    newest = database.run(dead_letters.newest, selection, 1)
    queued = refused = after = 0
    while newest and after < newest[0].pk and (letters := database.run(dead_letters.page, selection, after, _PAGE)):
        taken = database.run(replay_page, letters, settings)
        queued, refused, after = queued + taken, refused + len(letters) - taken, letters[-1].pk
    print(f"{queued:,} queued again, {refused:,} still refused")
    if refused:
        raise typer.Exit(1)


@app.command()
def purge(numbers: Numbers = None, stage: Stage = None, everything: Everything = False) -> None:
    """Remove for good."""
    from db import dead_letters

    _require_choice(numbers, stage, everything)
    print(f"{connect()[1].run(dead_letters.purge, dead_letters.Selection(numbers or (), stage)):,} removed")
