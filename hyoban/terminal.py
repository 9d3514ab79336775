"""Tables for people. Users' text is shown as text: neither markup nor control codes take effect."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


def printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\u3000" else repr(char)[1:-1] for char in text)


def spell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if type(value) is int else f"{value:.3f}" if isinstance(value, float) else printable(str(value))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", show_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*map(spell, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table, end="\n")
    console.line()
