"""Writes tables so that Excel shows what they hold, and runs none of it."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import IO, Any

SheetWriter = Callable[[IO[bytes], list[str], Iterable[list[Any]]], None]

SHEET_ROWS = 1_048_575  # Excel's limit, less the header
_TIME_COLUMN = "created_at"
_WIDTHS = {"text": 80, "id": 16, "subject": 20, _TIME_COLUMN: 20}
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")
# What Excel would turn into a number or a date: 007, 1-2, 1E5, twelve digits or more.
_CONVERTED = re.compile(r"(?=.{1,255}$)(\d[\d.,]*([eE][+-]?\d+)?%?|\d{1,4}([-/: ]\d{1,4}){1,5})")
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_csv(file: IO[bytes], header: list[str], rows: Iterable[list[Any]]) -> None:
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")  # without the BOM, Excel assumes cp932
    writer = csv.writer(text)
    writer.writerow(map(_as_text, header))
    for row in rows:
        writer.writerow(it if name == _TIME_COLUMN else _as_text(it) for name, it in zip(header, row, strict=True))
    text.detach()


def _as_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if _FORMULA.match(value):
        return f"'{value}"
    return f'="{value}"' if _CONVERTED.fullmatch(value) and not _PLAIN_NUMBER.fullmatch(value) else value


def write_xlsx(file: IO[bytes], header: list[str], rows: Iterable[list[Any]]) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    book = openpyxl.Workbook(write_only=True)

    def cell(sheet: Any, value: Any, column: str = "") -> Any:
        if not isinstance(value, str):
            return value
        if column == _TIME_COLUMN:
            return datetime.fromisoformat(value)
        text = WriteOnlyCell(sheet, _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", value))
        text.data_type = "s"  # or a leading = would make a formula
        return text

    def new_sheet() -> Any:
        sheet = book.create_sheet("results")
        sheet.freeze_panes = "A2"
        for number, name in enumerate(header, 1):
            sheet.column_dimensions[get_column_letter(number)].width = _WIDTHS.get(name, 14)
        sheet.append([cell(sheet, name) for name in header])
        return sheet

    sheet = new_sheet()
    for count, row in enumerate(rows):
        if count and count % SHEET_ROWS == 0:
            sheet = new_sheet()
        sheet.append([cell(sheet, value, name) for name, value in zip(header, row, strict=True)])
    book.save(file)
