"""What passes between the reader's parts, and to its callers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pipeline.messages import MAX_BYTES

TOO_BIG = f"message: over the limit of {MAX_BYTES // 1024} KiB"


@dataclass(frozen=True)
class ReadOptions:
    """Each is the command-line option of the same name. `kind` and `source` override the rows' own."""

    kind: str | None = None
    text_column: str | None = None
    source: str | None = None
    id_column: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    aspects: tuple[str, ...] = ()  # the columns of stars, in place of each kind's own


@dataclass(frozen=True)
class BadRow:
    """A row that gave no message. The reason names the column or the limit, and never quotes the text."""

    where: str
    reason: str


class Row(NamedTuple):
    """A table's row, before its header is known."""

    where: str
    cells: Sequence[Any]


class Record(NamedTuple):
    """A message as a publisher would send it, not yet validated, and perhaps without an id."""

    where: str
    data: Any
