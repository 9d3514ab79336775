"""Bytes in, text out: looking ahead in a pipe, decoding, and lines of bounded length."""

import io
import re
from collections.abc import Iterator
from typing import IO, Any

import charset_normalizer

from hyoban.files.rows import TOO_BIG
from pipeline.errors import HyobanError
from pipeline.messages import MAX_BYTES, Rejected

HEAD_BYTES = 64 * 1024  # what the format, the encoding and the header are judged by
_ENCODINGS = ["utf_8", "cp932", "euc_jp", "utf_16", "utf_32"]
_SHIFT_JIS = re.compile("^s(hift)?[-_]?jis$", re.IGNORECASE)  # what Windows calls so is cp932, with ① and 髙
_UNDECODED = re.compile("[\udc80-\udcff]")


class _Rejoined(io.RawIOBase):
    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # One read only: a longer one drops what it has gathered when a compressed file turns out to be cut short.
        return self._head.readinto(buffer) or self._rest.readinto1(buffer)


def look_ahead(stream: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """A stream's first bytes, and a stream that starts with them again. Works on pipes."""
    head = stream.read(HEAD_BYTES)
    if len(head) < HEAD_BYTES:
        return head, io.BytesIO(head)
    return head, io.BufferedReader(_Rejoined(head, stream), HEAD_BYTES)


def _whole_characters(head: bytes) -> bytes:
    """In all of our encodings, a byte below 0x30 just before a multiple of four ends a character."""
    if len(head) < HEAD_BYTES:
        return head
    return head[: next((end for end in range(len(head), 0, -4) if head[end - 1] < 0x30), 0)]


def _detect(head: bytes) -> str:
    # No threshold: emoticons and half-width kana look like noise to the library, but are normal in reviews.
    fits = charset_normalizer.from_bytes(
        _whole_characters(head), cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    # On a few words the library can rank cp932 above valid UTF-8, as it does for 宿泊施設.
    return min((fit.encoding for fit in fits), key=lambda name: name != "utf_8", default="utf_8")


class Text:
    """A decoded stream, with every line ending as \\n. Bytes that do not decode spoil only their own row."""

    def __init__(self, name: str, head: bytes, stream: IO[bytes], encoding: str | None) -> None:
        encoding = _SHIFT_JIS.sub("cp932", encoding) if encoding else _detect(head)
        try:
            self.stream = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
            self.head = io.TextIOWrapper(io.BytesIO(head), encoding, errors="replace").read().lstrip("\ufeff")
        except LookupError:
            raise HyobanError(f"--encoding {encoding} is not known; try utf-8, cp932, euc-jp or utf-16") from None
        self.name = name
        self.undecodable = f"has bytes that are not {encoding.replace('_', '-')}; name the encoding with --encoding"

    def where(self, line: int) -> str:
        return f"{self.name} line {line}"

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines. One over the limit is cut to a length that `check` refuses, and its rest is skipped."""
        for number, line in enumerate(iter(self._piece, ""), 1):
            rest = line
            while rest and not rest.endswith("\n"):
                rest = self._piece()
            yield number, line.removeprefix("\ufeff")  # also where files were joined end to end

    def check(self, raw: str) -> None:
        """Refuse a row that is too long or did not decode."""
        if len(raw) > MAX_BYTES:
            raise Rejected(TOO_BIG)
        if _UNDECODED.search(raw):
            raise Rejected(self.undecodable)

    def _piece(self) -> str:
        return self.stream.readline(MAX_BYTES + 3)
