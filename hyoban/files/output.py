"""Results out: JSON Lines for programs, CSV and xlsx for Excel."""

import json
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from pathlib import Path
from typing import IO, Any

from hyoban.files.spreadsheets import SheetWriter, write_csv, write_xlsx
from pipeline.errors import HyobanError
from pipeline.messages import Message
from pipeline.settings import Settings

Write = Callable[[Message, dict[str, Any]], None]
_SHEETS: dict[str, SheetWriter] = {".csv": write_csv, ".xlsx": write_xlsx}
_JSON = json.JSONEncoder(ensure_ascii=False)


@contextmanager
def open_output(path: Path | None, zone: tzinfo = Settings.model_fields["timezone"].default) -> Iterator[Write]:
    """A function that writes one message's result; None is standard output. Spreadsheets show times in `zone`.

    A file appears, or replaces the old one, only when the block ends without an exception.
    """
    if path is None:
        sys.stdout.flush()
        try:
            yield _json_lines(sys.stdout.buffer)
        finally:
            sys.stdout.buffer.flush()
    elif (suffix := path.suffix.lower()) in _SHEETS:
        with _replacing(path) as file, _sheet(path, file, _SHEETS[suffix], zone) as write:
            yield write
    elif suffix in (".jsonl", ".ndjson"):
        with _replacing(path) as file:
            yield _explained(path)(_json_lines(file))
    else:
        raise HyobanError(f"{path}: the output's name must end in .jsonl, .csv or .xlsx")


def _line(value: Any) -> bytes:
    return _JSON.encode(value).encode() + b"\n"


def _json_lines(file: IO[bytes]) -> Write:
    def write(message: Message, result: dict[str, Any]) -> None:
        file.write(_line(result))

    return write


@contextmanager
def _sheet(path: Path, file: IO[bytes], write_sheet: SheetWriter, zone: tzinfo) -> Iterator[Write]:
    """Rows wait on disk, since the header is known only once every kind has been seen."""
    own = ["id", "source", "kind", "subject", "created_at", "text"]
    ratings: dict[str, None] = {}
    profiles: dict[str, None] = {}
    with tempfile.TemporaryFile() as spool:

        @_explained(path)
        def write(message: Message, result: dict[str, Any]) -> None:
            row = {column: getattr(message, column) for column in own}
            row["created_at"] = message.created_at and f"{message.created_at.astimezone(zone):%Y-%m-%d %H:%M:%S}"
            rated = {f"{aspect} {key}": it for aspect, parts in result["ratings"].items() for key, it in parts.items()}
            profiled = {f"profile {corpus}": it for corpus, it in (result.get("profile") or {}).items()}
            ratings.update(dict.fromkeys(rated))
            profiles.update(dict.fromkeys(profiled))
            spool.write(_line(row | rated | profiled))

        yield write
        header = [*own, *ratings, *profiles]
        with _explained(path):
            spool.seek(0)
            write_sheet(file, header, ([row.get(column) for column in header] for row in map(json.loads, spool)))


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    with _explained(path):
        target = path.resolve()
        if target.exists() and not target.is_file():
            raise HyobanError(f"{path}: cannot be written: it is not a file")
        draft = target.with_name(f".hyoban-{secrets.token_hex(6)}.part")
        file = draft.open("xb")
    try:
        with _explained(path):
            if target.exists():
                shutil.copymode(target, draft)
        yield file
        with _explained(path):
            file.close()
            draft.replace(target)
    finally:
        with _explained(path):
            try:
                file.close()
            finally:
                draft.unlink(missing_ok=True)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HyobanError(f"{path}: cannot be written: {error.strerror or error}") from None
