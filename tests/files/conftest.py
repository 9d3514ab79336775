"""All texts in these tests are synthetic."""

import io
import sys

import openpyxl
import pytest

from hyoban.files import ReadOptions, read_messages
from pipeline.settings import Settings


@pytest.fixture(scope="session")
def settings():
    return Settings(_env_file=None, timezone="Asia/Tokyo", config=None)


@pytest.fixture
def read(tmp_path, monkeypatch, settings):
    """Saves the content under a name, or pipes it in if the name is "-", and reads it."""
    monkeypatch.chdir(tmp_path)

    def read(name, content=None, **options):
        content = content.encode() if isinstance(content, str) else content
        if name == "-":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Pipe(content))))
        elif content is not None:
            (tmp_path / name).write_bytes(content)
        return list(read_messages(name, settings, ReadOptions(**options)))

    return read


@pytest.fixture(scope="session")
def workbook():
    """The bytes of an xlsx file with the given sheets of rows."""

    def workbook(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book)
        book.save(file := io.BytesIO())
        return file.getvalue()

    return workbook


class Pipe(io.RawIOBase):
    def __init__(self, content):
        self.content = io.BytesIO(content)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[:4096])
