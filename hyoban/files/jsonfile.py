"""JSON Lines, and JSON arrays cut into their items so that each is parsed as the broker would parse it."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from hyoban.files.header import Vocabulary
from hyoban.files.rows import BadRow, Record
from hyoban.files.streams import HEAD_BYTES, Text
from hyoban.files.table import Columns
from pipeline.errors import HyobanError
from pipeline.messages import MAX_BYTES, decode

_MARKS = re.compile(r'\\.|["\[\]{},]', re.DOTALL)


def read_json_lines(text: Text, vocabulary: Vocabulary) -> Iterator[Record | BadRow]:
    return _parse(text, ((number, line.removesuffix("\n")) for number, line in text.lines()), vocabulary)


def read_json_values(text: Text, vocabulary: Vocabulary) -> Iterator[Record | BadRow]:
    """The items of an array, or indented objects one after another."""
    return _parse(text, _values(text), vocabulary)


def _parse(text: Text, values: Iterable[tuple[int, str]], vocabulary: Vocabulary) -> Iterator[Record | BadRow]:
    options = vocabulary.options
    renamed = options.text_column not in (None, "text") or options.id_column not in (None, "id")
    columns = lru_cache(maxsize=64)(lambda keys: Columns(keys, vocabulary))
    for number, raw in values:
        where = text.where(number)
        try:
            text.check(raw)
            if not raw.strip():
                continue
            data = decode(raw.encode())
            if not isinstance(data, dict) or (not renamed and "id" in data and ("text" in data or "deleted" in data)):
                yield Record(where, data)
            else:  # not a message as the broker takes them, so its keys are read as a table's header
                yield columns(tuple(data)).record(where, list(data.values()))
        except HyobanError as error:
            yield BadRow(where, str(error))


def _values(text: Text) -> Iterator[tuple[int, str]]:
    """Each value's first line and source, cut off past the size limit. Only quotes and brackets are understood."""
    base = int(text.head.lstrip().startswith("["))  # the depth at which values lie
    depth, quoted = 0, False
    value, first_line, line = "", 1, 1

    def keep(piece: str) -> None:
        nonlocal value, first_line, line
        line += piece.count("\n")
        if not value:
            piece = piece.lstrip("\ufeff \t\n")
            first_line = line - piece.count("\n")
        if len(value) <= MAX_BYTES:
            value += piece

    while chunk := text.stream.read(HEAD_BYTES):
        if (len(chunk) - len(chunk.rstrip("\\"))) % 2:
            chunk += text.stream.read(1)
        start = 0
        for match in _MARKS.finditer(chunk):
            mark = match[0]
            if mark == '"':
                quoted = not quoted
            if quoted or mark not in "[]{},":
                continue
            before = depth
            depth = max(0, depth + (mark in "[{") - (mark in "]}"))
            between = (mark == "," and depth <= base) or min(before, depth) < base
            if between or (depth == base < before):
                keep(chunk[start : match.start() if between else match.end()])
                yield first_line, value
                value, start = "", match.end()
        keep(chunk[start:])
    if depth or value:
        raise HyobanError(
            f"{text.where(first_line)}: the JSON from here on is cut short, or has an open quote or bracket"
        )
