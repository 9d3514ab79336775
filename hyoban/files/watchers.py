"""The Cabinet Office's Economy Watchers Survey (景気ウォッチャー調査): its monthly files of comments, as published."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

from hyoban.files.cells import narrow
from hyoban.files.dates import common_era
from hyoban.files.rows import BadRow, Record, Row
from pipeline.errors import HyobanError

_STARS = {"×": 1, "▲": 2, "□": 3, "○": 4, "◎": 5}
_QUESTIONS = {"景気の現状判断": "present", "景気の先行き判断": "outlook"}
# The comment's column. The 2000-2001 header of "present" names only the column before it.
_COMMENT = {"present": 5, "outlook": 4}
_FIELDS = ("家計動向", "企業動向", "雇用")
_REGION = re.compile(r"\d+\.(\w+)")
_BULLET = re.compile(r"^[^\S\n]*[・･][^\S\n]*", re.MULTILINE)
_WORDS = re.compile(r"\w\w")  # not a placeholder such as － or ＊
_MONTH_IN_TITLE = re.compile(r"(20\d\d)年\s*(\d\d?)月(?!\s*\d+日)")
_MONTH_IN_NAME = re.compile(r"(?<!\d)(20\d\d)(?:[-_.年]|(?=\d\d))(\d\d?)(?!\d)")

log = logging.getLogger(__name__)


def is_header(cells: Sequence[Any]) -> bool:
    return len(cells) >= 5 and str(cells[0]).strip() == "分野" and str(cells[2]).strip() in _QUESTIONS


def read_survey(name: str, titles: Sequence[Sequence[Any]], rows: Iterable[Row | BadRow]) -> Iterator[Record | BadRow]:
    """Regions are headings and fields are merged cells, so each holds until the next."""
    month = _month(name, titles)
    question = region = field = None
    count = 0
    for row in rows:
        if isinstance(row, BadRow):
            yield row
            continue
        cells = ["" if cell is None else str(cell).strip() for cell in row.cells] + [""] * 6
        if is_header(cells):
            question = _QUESTIONS[cells[2]]
            continue
        if label := cells[0] and "".join(narrow(cells[0]).split()):
            region = heading[1] if (heading := _REGION.match(label)) else region
            field = next((f"{stem}関連" for stem in _FIELDS if label.startswith(stem)), field)
        if question is None or not (cells[2] or cells[3]):
            continue
        comment = cells[_COMMENT[question]]
        if cells[2] not in _STARS or not _WORDS.search(comment):
            if any(map(_WORDS.search, cells[4:6])):
                # Misprints in a published file are not the user's to fix, so they do not fail the command.
                log.warning("%s: left out, as its judgement or its comment is not in the survey's form", row.where)
            continue
        count += 1
        meta = {"month": month, "region": region, "field": field, "industry": cells[3], "question": question}
        if cells[1]:
            meta["prefecture"] = cells[1]
        yield Record(
            row.where,
            {
                "id": f"{month}-{question}-{count}",
                "source": "economy-watchers",
                "kind": "economy",
                "text": _BULLET.sub("", comment),
                "subject": region,
                "created_at": f"{month}-01T00:00:00+09:00",
                "ratings": {"景気": _STARS[cells[2]]},
                "meta": meta,
            },
        )


def _month(name: str, titles: Sequence[Sequence[Any]]) -> str:
    title = " ".join(str(cell) for cells in titles for cell in cells if cell)
    for pattern, text in ((_MONTH_IN_TITLE, title), (_MONTH_IN_NAME, PurePath(name).name)):
        if (match := pattern.search(common_era(narrow(text)))) and 1 <= int(match[2]) <= 12:
            return f"{match[1]}-{int(match[2]):02}"
    raise HyobanError(
        f"{name}: is an Economy Watchers file that does not say its month;"
        " put the survey's month in the file's name, as in 202401_watcher4.csv"
    )
