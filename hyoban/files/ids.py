"""Ids for rows that have none."""

import hashlib
import json
import re
import sqlite3
import unicodedata

from pipeline.errors import HyobanError
from pipeline.messages import Message

# Characters that come back as their look-alikes from a file saved in cp932.
_LOOK_ALIKES = dict(zip("〜‖−—¢£¬", "～∥－―￠￡￢", strict=True))
_LOOK_ALIKE = re.compile(f"[{''.join(_LOOK_ALIKES)}]")
_JSON = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=str)
_COUNT = "INSERT INTO seen VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET times = times + 1 RETURNING times"


class ContentIds:
    """An id is a hash of the row's content, and a count if the same content came before.

    Neither the file's name nor the row's position enters it, so it survives a new export. Changing what is hashed
    would make users' next `publish` store all their rows a second time.
    """

    PLACEHOLDER = "row"

    def __init__(self) -> None:
        # No name gives a temporary database that moves to disk as it grows: memory stays flat.
        self._seen = sqlite3.connect("", check_same_thread=False)
        self._seen.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID")

    def assign(self, message: Message) -> str:
        content = _JSON.encode(
            [message.kind, message.text, message.subject, message.created_at, message.ratings, message.meta]
        )
        content = _LOOK_ALIKE.sub(lambda match: _LOOK_ALIKES[match[0]], unicodedata.normalize("NFC", content))
        digest = hashlib.blake2b(content.encode(), digest_size=10).digest()
        try:
            [(times,)] = self._seen.execute(_COUNT, (digest,))
        except sqlite3.OperationalError as error:
            raise HyobanError(f"rows without ids need temporary space (TMPDIR): {error}") from None
        return f"row-{digest.hex()}" + (f"-{times}" if times > 1 else "")

    def close(self) -> None:
        self._seen.close()
