"""From a table's rows to messages' fields."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from hyoban.files import cells as read
from hyoban.files import watchers
from hyoban.files.dates import read_time
from hyoban.files.header import HEADER_ROWS, Vocabulary
from hyoban.files.rows import BadRow, Record, Row
from pipeline.errors import HyobanError
from pipeline.messages import Message, Rejected

_DEFAULT_KIND = Message.model_fields["kind"].default
_READERS = {
    "id": read.identity,
    "text": read.text,
    "subject": read.text,
    "created_at": read_time,
    "updated_at": read_time,
    "deleted": read.flag,
    "ratings": read.mapping,
    "meta": read.mapping,
    "split": read.plain,
}


class Columns:
    """What each column under one header means."""

    def __init__(self, header: Sequence[Any], vocabulary: Vocabulary) -> None:
        names = ["" if name is None else str(name).strip() for name in header]
        self._fields = {index: field for field, index in vocabulary.fields(names).items()}
        self._kinds = vocabulary.kinds
        self._kind = vocabulary.options.kind
        self._aspects = {name: vocabulary.aspects(names, kind) for name, kind in self._kinds.items()}
        self._names: list[str] = []
        for number, name in enumerate(names, 1):
            self._names.append(name if name and name not in self._names else f"{name or 'column'} {number}")
        self._kind_column = next((index for index, field in self._fields.items() if field == "kind"), len(names))

    def record(self, where: str, cells: Sequence[Any]) -> Record | BadRow:
        if len(cells) > len(self._names) and not read.all_blank(cells[len(self._names) :]):
            return BadRow(where, f"has {len(cells)} cells, but the header has {len(self._names)}")
        kind = self._kind or (self._kind_column < len(cells) and str(cells[self._kind_column] or "").strip())
        aspects = self._aspects.get(kind or _DEFAULT_KIND, {})
        data: dict[str, Any] = {"id": None} if "id" in self._fields.values() else {}
        ratings, meta = {}, {}
        for index, (name, cell) in enumerate(zip(self._names, cells, strict=False)):
            value = cell.strip() if isinstance(cell, str) else cell
            if value is None or value == "":
                continue
            try:
                if field := self._fields.get(index):
                    data[field] = _READERS[field](value) if field in _READERS else value
                elif index in aspects:
                    ratings[aspects[index]] = read.star(value, self._kinds[kind or _DEFAULT_KIND].levels)
                else:
                    meta[name] = read.plain(value)
            except (ValueError, Rejected) as error:
                return BadRow(where, f"{name[:64]}: {error}")
        if data.get("id", "") is None:
            return BadRow(where, "id: is blank")
        data["ratings"] = ratings | data.get("ratings", {})
        data["meta"] = meta | data.get("meta", {})
        return Record(where, data)


def columns_of(name: str, header: Sequence[Any], vocabulary: Vocabulary) -> Columns:
    try:
        return Columns(header, vocabulary)
    except HyobanError as error:
        raise HyobanError(f"{name}: {error}") from None


def read_table(name: str, rows: Iterable[Row | BadRow], vocabulary: Vocabulary) -> Iterator[Record | BadRow]:
    """Skip to the header, then read the rows under it."""
    filled = (row for row in rows if isinstance(row, BadRow) or not read.all_blank(row.cells))
    top = list(islice(filled, HEADER_ROWS))
    if not top:
        return
    top_cells = [row.cells if isinstance(row, Row) else () for row in top]
    if not (found := vocabulary.find_header(top_cells)):
        raise vocabulary.no_header(name, top_cells)
    header = top_cells[found[0]]
    if watchers.is_header(header):
        yield from watchers.read_survey(name, top_cells[: found[0]], chain(top, filled))
        return
    columns = columns_of(name, header, vocabulary)
    for row in chain(top[found[0] + 1 :], filled):
        if isinstance(row, BadRow):
            yield row
        elif row.cells != header or len(header) == 1:  # it comes again where files were joined end to end
            yield columns.record(*row)
