"""Unpacks a file and picks its reader, by content first and by name second."""

import bz2
import gzip
import lzma
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

from hyoban.files.delimited import find_dialect, read_rows
from hyoban.files.header import Vocabulary
from hyoban.files.jsonfile import read_json_lines, read_json_values
from hyoban.files.rows import BadRow, Record
from hyoban.files.streams import Text, look_ahead
from hyoban.files.table import read_table
from pipeline.errors import HyobanError
from pipeline.messages import Rejected

Records = Generator[Record | BadRow, None, None]

_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"BZh91AY&SY": bz2.open,
}
_MAX_LAYERS = 4  # of archives and compression within one another
_TABLES = {".csv", ".tsv"}
_JSON = {".json", ".jsonl", ".ndjson"}
_DATA = _TABLES | _JSON | {".xlsx", ".parquet"}
_JSON_LINES = re.compile(r'\s*\{[ \t]*["}]')
_JSON_VALUES = re.compile(r'\s*(\[\s*(\{\s*["}]|\]\s*$)|\{\s*\n)')
_UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, tarfile.TarError)


def read_folder(folder: Path, vocabulary: Vocabulary) -> Records:
    paths = sorted(path for path in folder.rglob("*") if _is_data(path.relative_to(folder)) and path.is_file())
    yield from _read_each(str(folder), ((str(path), read_file(path, vocabulary)) for path in paths))


def read_file(path: Path, vocabulary: Vocabulary) -> Records:
    with _explained(str(path)), path.open("rb") as stream:
        yield from read_stream(str(path), stream, vocabulary)


def read_stream(name: str, stream: IO[bytes], vocabulary: Vocabulary, layers: int = 0) -> Records:
    if layers > _MAX_LAYERS:
        raise HyobanError(f"{name}: is packed more than {_MAX_LAYERS} times over; unpack it first")
    with _explained(name):
        head, whole = look_ahead(stream)
        if unpack := next((opener for magic, opener in _COMPRESSIONS.items() if head.startswith(magic)), None):
            with unpack(whole) as unpacked:
                yield from read_stream(name, unpacked, vocabulary, layers + 1)
        elif head[257:263] in (b"ustar\x00", b"ustar ") and b"\x00" in head[:257]:
            yield from _read_each(name, _members(name, whole, vocabulary, layers + 1))
        elif head.startswith(b"PK\x03\x04"):
            from hyoban.files.workbook import read_workbook

            with _seekable(stream, whole, layers) as file:
                yield from read_workbook(name, file, vocabulary)
        elif head.startswith(b"PAR1\x15"):
            from hyoban.files.parquet import read_parquet

            with _seekable(stream, whole, layers) as file:
                yield from read_parquet(name, file, vocabulary)
        elif head.startswith(b"\xd0\xcf\x11\xe0"):
            raise HyobanError(f"{name}: is an old .xls workbook or has a password; save it as .xlsx without one")
        else:
            yield from _read_text(Text(name, head, whole, vocabulary.options.encoding), vocabulary)


def _read_text(text: Text, vocabulary: Vocabulary) -> Iterator[Record | BadRow]:
    suffix = _suffix(PurePath(text.name))
    if _JSON_VALUES.match(text.head) or (suffix == ".json" and text.head.lstrip().startswith("[")):
        return read_json_values(text, vocabulary)
    if _JSON_LINES.match(text.head) or suffix in _JSON or not text.head:
        return read_json_lines(text, vocabulary)
    declared = suffix in _TABLES or vocabulary.options.text_column is not None
    if dialect := find_dialect(text, vocabulary, declared, prefer_tabs=suffix == ".tsv"):
        return read_table(text.name, read_rows(text, dialect), vocabulary)
    return _read_plain(text)


def _read_plain(text: Text) -> Iterator[Record | BadRow]:
    nuls = text.head.count("\x00")
    if nuls * 4 > len(text.head) or (nuls and "\ufffd" in text.head):
        raise HyobanError(f"{text.name}: is not text, xlsx or Parquet; if it is text, pass its --encoding")
    for number, line in text.lines():
        try:
            text.check(line)
        except Rejected as error:
            yield BadRow(text.where(number), str(error))
        else:
            if line.strip():
                yield Record(text.where(number), {"text": line.strip()})


def _members(name: str, stream: IO[bytes], vocabulary: Vocabulary, layers: int) -> Iterator[tuple[str, Records]]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isfile() and _is_data(PurePath(member.name)) and (file := archive.extractfile(member)):
                path = f"{name}/{member.name}"
                yield path, read_stream(path, file, vocabulary, layers)


def _read_each(name: str, files: Iterator[tuple[str, Records]]) -> Records:
    """Among many files, one that cannot be read is a bad row."""
    found = False
    for path, records in files:
        found = True
        try:
            yield from records
        except HyobanError as error:
            yield BadRow(path, str(error).removeprefix(f"{path}: "))
    if not found:
        raise HyobanError(f"{name}: holds no file that ends in {', '.join(sorted(_DATA))}")


def _suffix(path: PurePath) -> str:
    return (path.with_suffix("") if path.suffix.lower() in (".gz", ".xz", ".bz2") else path).suffix.lower()


def _is_data(path: PurePath) -> bool:
    """Not hidden, and not the lock file that Excel keeps beside an open workbook."""
    return _suffix(path) in _DATA and not any(part.startswith((".", "~$")) for part in path.parts)


@contextmanager
def _seekable(original: IO[bytes], whole: IO[bytes], layers: int) -> Iterator[IO[bytes]]:
    """xlsx and Parquet keep their index at the end, so a pipe is copied to disk first."""
    if layers == 0 and original.seekable():
        original.seek(0)
        yield original
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(whole, copy)
        copy.seek(0)
        yield copy


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise HyobanError(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
