"""CSV and TSV: which delimiter, and rows that a stray quote cannot swallow."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from hyoban.files.cells import all_blank
from hyoban.files.header import HEADER_ROWS, Vocabulary
from hyoban.files.rows import TOO_BIG, BadRow, Row
from hyoban.files.streams import Text
from pipeline.errors import HyobanError
from pipeline.messages import MAX_BYTES, Rejected

_SENTENCE = re.compile(r"[。、！!.]|.{30}")
_DIGITS = re.compile(r"\d+")
_OPEN_QUOTE = 'has a quote (") that is not closed; inside a quoted cell, write it twice'

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_BYTES))


class Dialect(NamedTuple):
    delimiter: str
    width: int


def find_dialect(text: Text, vocabulary: Vocabulary, declared: bool, prefer_tabs: bool) -> Dialect | None:
    """The delimiter under which a header appears. None means plain text, which a `declared` table cannot be."""
    tops = {delimiter: _top(text, delimiter) for delimiter in ("\t,;|" if prefer_tabs else ",\t;|")}
    best, best_likeness = None, 0
    for delimiter, rows in tops.items():
        if found := vocabulary.find_header(rows):
            index, likeness = found
            # In plain text, a line that says only コメント is not a reason to drop those above it.
            if likeness > best_likeness and (declared or index == 0 or len(rows[index]) > 1):
                best, best_likeness = Dialect(delimiter, len(rows[index])), likeness
    if best:
        return best
    rows = max(tops.values(), key=lambda rows: len(rows[0]) if rows else 0)
    if not rows or not (declared or _has_unknown_header(rows)):
        return None
    if "\ufffd" in text.head or "\x00" in text.head:
        raise HyobanError(f"{text.name}: {text.undecodable}")
    raise vocabulary.no_header(text.name, rows)


def _top(text: Text, delimiter: str) -> list[list[str]]:
    rows = csv.reader(text.head.split("\n"), delimiter=delimiter, skipinitialspace=True)
    return list(islice((cells for cells in rows if not all_blank(cells)), HEADER_ROWS))


def _has_unknown_header(rows: list[list[str]]) -> bool:
    return len(rows) > 1 and 1 < len(rows[0]) == len(rows[1]) and not any(map(_SENTENCE.search, rows[0]))


class _Lines:
    """Feeds the csv module, and can take back all but the first line of a row that went wrong."""

    def __init__(self, text: Text) -> None:
        self._fresh = text.lines()
        self._again: deque[tuple[int, str]] = deque()
        self._size = 0
        self.row: list[tuple[int, str]] = []
        self.doubtful_until = 0

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self.row.append(self._again.popleft() if self._again else next(self._fresh))
        self._size += len(self.row[-1][1])
        if self._size > MAX_BYTES:
            raise csv.Error
        return self.row[-1][1]

    def start_row(self) -> None:
        self.row, self._size = [], 0

    def take_back(self) -> None:
        self.doubtful_until = max(self.doubtful_until, self.row[-1][0])
        self._again.extendleft(reversed(self.row[1:]))
        del self.row[1:]


def read_rows(text: Text, dialect: Dialect) -> Iterator[Row | BadRow]:
    lines = _Lines(text)
    reader = csv.reader(lines, delimiter=dialect.delimiter, strict=True, skipinitialspace=True)
    while True:
        lines.start_row()
        try:
            cells: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        where = text.where(lines.row[0][0])
        try:
            cells = _settle(cells, lines, dialect)
            text.check("".join(line for _, line in lines.row))
        except Rejected as error:
            yield BadRow(where, str(error))
        else:
            yield Row(where, cells)


def _settle(cells: list[str] | None, lines: _Lines, dialect: Dialect) -> list[str]:
    """A row's cells, given what the csv module made of its lines."""
    number, first = lines.row[0]
    doubtful = number <= lines.doubtful_until
    if cells is None or (len(lines.row) > 1 and _swallows_rows(lines, dialect)):
        lines.take_back()
        if len(first) > MAX_BYTES:
            raise Rejected(TOO_BIG)
        if dialect.delimiter != "\t":
            raise Rejected(_OPEN_QUOTE)
        cells = first.rstrip("\n").split("\t")  # most programs that write TSV quote nothing
    if dialect.width == 1 < len(cells) and not first.startswith('"'):
        return [first.rstrip(dialect.delimiter + "\n")]
    if doubtful and dialect.delimiter != "\t" and len(cells) < dialect.width and not all_blank(cells):
        raise Rejected("has too few cells; it may be the rest of the bad row above")
    return cells


def _swallows_rows(lines: _Lines, dialect: Dialect) -> bool:
    """Whether two stray quotes have paired up across lines that are each a whole row."""
    rows = [line.rstrip("\n").split(dialect.delimiter) for _, line in lines.row if line != "\n"]
    if dialect.width == 1 or any(len(cells) != dialect.width for cells in rows):
        return False
    if dialect.delimiter == "\t":
        return True
    # A text's lines can have that many commas by chance, so rows must also share a column of ids, dates or stars.
    # Two lines of two cells are too little to go by: the second may begin with 1,000円.
    shapes = ({_DIGITS.sub("0", cell) for cell in column} for column in zip(*rows, strict=True))
    return len(rows) * dialect.width > 4 and any(len(shape) == 1 and "0" in shape.pop() for shape in shapes)
