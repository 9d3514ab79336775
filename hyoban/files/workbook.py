"""Excel workbooks, row by row."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import IO, Any

import openpyxl
from openpyxl.utils.escape import unescape

from hyoban.files.cells import all_blank
from hyoban.files.header import HEADER_ROWS, Vocabulary
from hyoban.files.rows import BadRow, Record, Row
from hyoban.files.table import read_table
from pipeline.errors import HyobanError

_PADDED = re.compile("00+")

# They are about styles and extensions that would be lost on saving, which never happens here.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


def read_workbook(name: str, file: IO[bytes], vocabulary: Vocabulary) -> Iterator[Record | BadRow]:
    with _explained(name):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    with closing(book):
        yield from read_table(name, _rows(name, _choose(name, book.worksheets, vocabulary)), vocabulary)


def _choose(name: str, sheets: list[Any], vocabulary: Vocabulary) -> Any:
    """The sheet that the user named, else the only visible one with a text column."""
    if (wanted := vocabulary.options.sheet) is not None:
        found = [sheet for sheet in sheets if sheet.title == wanted]
    else:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        found = [
            sheet
            for sheet in visible
            if vocabulary.find_header([row.cells for row in islice(_rows(name, sheet), HEADER_ROWS)])
        ] or visible[:1]
    if len(found) != 1:
        titles = ", ".join(sheet.title for sheet in found or sheets)
        raise HyobanError(f"{name}: choose one of the sheets {titles} with --sheet")
    return found[0]


def _rows(name: str, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the sheet short
    with _explained(name):
        for number, row in enumerate(sheet.iter_rows(), 1):
            if not all_blank(cells := [_value(cell) for cell in row]):
                yield Row(f"{name} sheet {sheet.title} row {number}", cells)


def _value(cell: Any) -> Any:
    """As the same sheet saved as CSV would give it, so that rows keep their ids between the two."""
    value = cell.value
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if abs(value) >= 1e15:  # Excel keeps 15 digits
            return f"{value:.14E}"
        digits = f"{value:.15g}"
        return digits.zfill(len(cell.number_format)) if _PADDED.fullmatch(cell.number_format) else digits
    return value


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise HyobanError(
            f"{name}: cannot be read as an xlsx workbook ({type(error).__name__}); if it is a zip archive, unpack it"
        ) from None
