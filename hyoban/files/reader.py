"""From a path to validated messages."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from hyoban.files.formats import read_file, read_folder, read_stream
from hyoban.files.header import Vocabulary
from hyoban.files.ids import ContentIds
from hyoban.files.rows import TOO_BIG, BadRow, ReadOptions, Record
from pipeline.messages import MAX_BYTES, Message, Rejected, validate
from pipeline.settings import Settings

_SPLITS = {
    **dict.fromkeys(("training", "学習", "訓練"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "検証", "開発"), "dev"),
    **dict.fromkeys(("testing", "テスト"), "test"),
}


def read_messages(
    path: str | os.PathLike[str],
    settings: Settings,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (frozen)
) -> Iterator[Message | BadRow]:
    """The messages of a file, folder or archive, in order; "-" is standard input.

    Raises HyobanError, while being iterated, for a file that cannot be read or whose rest cannot.
    """
    if options.kind is not None:
        settings.kind(options.kind)
    vocabulary = Vocabulary(settings.kinds, options)
    if path == "-":
        records = read_stream("standard input", sys.stdin.buffer, vocabulary)
    else:
        records = (read_folder if os.path.isdir(path) else read_file)(Path(path), vocabulary)  # noqa: PTH112 (never raises)
    overrides = {key: value for key, value in (("kind", options.kind), ("source", options.source)) if value}
    with closing(records), closing(ContentIds()) as ids:
        for record in records:
            yield record if isinstance(record, BadRow) else _message(record, overrides, settings, ids)


def _message(record: Record, overrides: dict[str, str], settings: Settings, ids: ContentIds) -> Message | BadRow:
    data = record.data
    nameless = isinstance(data, dict) and "id" not in data and not data.get("deleted")
    if isinstance(data, dict):
        data = data | overrides | ({"id": ContentIds.PLACEHOLDER} if nameless else {})
    try:
        message = validate(data, settings.timezone, settings.kinds)
    except Rejected as error:
        return BadRow(record.where, str(error))
    if isinstance(split := message.meta.get("split"), str):
        split = split.strip().lower()
        message.meta["split"] = _SPLITS.get(split, split)
    if nameless:
        message.id = ids.assign(message)
    return BadRow(record.where, TOO_BIG) if len(message.encode()) > MAX_BYTES else message
