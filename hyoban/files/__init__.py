"""Users' files: one reader for every command. docs/files.md says what it accepts."""

from hyoban.files.reader import read_messages
from hyoban.files.rows import BadRow, ReadOptions

__all__ = ["BadRow", "ReadOptions", "read_messages"]
