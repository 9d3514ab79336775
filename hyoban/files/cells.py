"""Values as people and spreadsheets write them. Each function raises ValueError with what was expected."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import to_jsonable_python

from pipeline.messages import decode

MISSING = frozenset(
    {"-", "--", "‐", "−", "–", "—", "―", "ー", "na", "n/a", "#n/a", "n.a.", "nan", "nat", "null", "none", "\\n"}
    | {"なし", "無し", "不明", "未回答", "無回答", "未評価", "評価なし", "該当なし"}
)
_FLAGS = {"true": True, "1": True, "yes": True, "はい": True, "false": False, "0": False, "no": False, "いいえ": False}
_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')
_ROUNDED = re.compile(r"\d\.\d+E\+\d\d", re.IGNORECASE)
_STAR = re.compile(r"[★☆星]?\s*\+?(\d+(?:[.,]\d\d?)?|\d*\.\d+)(e[+-]\d\d?)?\s*(?:点|つ星|つ|stars?|/\s*5(?:\.0)?)?")
_DRAWN_STARS = re.compile("(★{1,5})☆{0,4}")


def narrow(value: Any) -> str:
    """Lower case, with full-width digits and signs made plain."""
    return unicodedata.normalize("NFKC", str(value)).strip().lower()


def all_blank(cells: Sequence[Any]) -> bool:
    return not any(cell.strip() if isinstance(cell, str) else cell is not None for cell in cells)


def text(value: Any) -> Any:
    """Numbers are spelled out; lists and the like are left for validation to refuse."""
    if isinstance(value, str | list | dict):
        return value
    if isinstance(value, bytes):
        return plain(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return None if value != value else str(value)


def identity(value: Any) -> Any:
    if isinstance(value, float) and value >= 2**53:
        raise ValueError("is a number too long to be exact; store the ids as text")
    if not isinstance(value, str):
        return text(value)
    if _ROUNDED.fullmatch(value):
        raise ValueError("is a long number that a spreadsheet has rounded; export the ids as text")
    return match[1] if (match := _KEPT_AS_TEXT.fullmatch(value)) else value


def star(value: Any, levels: tuple[str, ...]) -> float | None:
    return _star(str(value)[:64], levels)


@lru_cache(maxsize=1024)
def _star(value: str, levels: tuple[str, ...]) -> float | None:
    if value in levels:
        return levels.index(value) + 1
    value = narrow(value)
    if value in MISSING:
        return None
    if drawn := _DRAWN_STARS.fullmatch(value):
        return len(drawn[1])
    if (match := _STAR.fullmatch(value)) and 1 <= (number := float(match[1].replace(",", ".") + (match[2] or ""))) <= 5:
        return number
    raise ValueError("must be a rating from 1 to 5, or blank; rename the column if it holds something else")


def flag(value: Any) -> bool:
    if (word := narrow(text(value))) not in _FLAGS and word not in MISSING:
        raise ValueError("must be true or false")
    return _FLAGS.get(word, False)


def mapping(value: Any) -> dict[str, Any]:
    value = decode(value.encode(errors="replace")) if isinstance(value, str) else plain(value)
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    return value


def plain(value: Any) -> Any:
    """As JSON can hold it: Parquet also has times, decimals and bytes."""
    if isinstance(value, str | int | float):
        return value
    try:
        return to_jsonable_python(value, fallback=str)
    except ValueError:
        raise ValueError("holds data that JSON cannot") from None
