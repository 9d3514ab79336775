"""Dates as people write them, Japanese ones above all."""

import re
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

from hyoban.files.cells import MISSING, narrow

_EXPECTED = "must be a date such as 2027/1/2, 2027年1月2日 or 2027-01-02T09:30:00+09:00"
_ERAS = {"令和": 2018, "r": 2018, "平成": 1988, "h": 1988, "昭和": 1925, "s": 1925}
_ERA_YEAR = re.compile(r"(令和|平成|昭和|^[rhs])\s*(\d\d?|元)(?=\s*[年./-])")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_YEAR_FIRST = re.compile(
    r"(?P<year>\d{4})\s*[年./-]\s*(?P<month>\d\d?)\s*(?:月|[月./-]\s*(?P<day>\d\d?)(?!\d)\s*日?)?"
    r"\s*(?:\(\w+\)|[月火水木金土日]曜日?)?"
    r"(?:\s*(?P<half>午前|午後)?\s*(?P<hour>\d\d?)[時:](?:(?P<minute>\d\d?)[分:]?(?:(?P<second>\d\d?)秒?)?)?)?"
)
_ZONES = {"JST": 9 * 3600, "UTC": 0, "GMT": 0, "Z": 0}
_EXCEL_EPOCH = datetime(1899, 12, 30)


def common_era(text: str) -> str:
    """令和9年 as 2027年. Takes narrowed text."""
    return _ERA_YEAR.sub(lambda match: str(_ERAS[match[1]] + int(match[2].replace("元", "1"))), text)


def read_time(value: Any) -> date | float | None:
    """A time, or Unix time, as `validate` takes them. Raises ValueError rather than guess."""
    return value if isinstance(value, date) else _read(str(value)[:80])


@lru_cache(maxsize=4096)
def _read(value: str) -> datetime | float | None:
    if _ISO.match(value):
        try:
            return datetime.fromisoformat(value)
        except ValueError:
            pass
    value = common_era(narrow(value))
    if value in MISSING:
        return None
    try:
        if re.fullmatch(r"\d{5}(\.\d+)?", value):  # a spreadsheet's day number
            return _EXCEL_EPOCH + timedelta(seconds=round(float(value) * 86400))
        if re.fullmatch(r"(\d{9,10}|\d{13})(\.\d+)?", value):
            return float(value)
        if match := _YEAR_FIRST.fullmatch(value):
            year, month, hour, minute, second = (
                int(match[part] or 0) for part in ("year", "month", "hour", "minute", "second")
            )
            if match["half"] and hour <= 12:
                hour = hour % 12 + 12 * (match["half"] == "午後")
            return datetime(year, month, int(match["day"] or 1), hour, minute, second)
        readings = _readings(value.upper())
    except (ValueError, ArithmeticError):
        raise ValueError(_EXPECTED) from None
    if len(readings) > 1:
        raise ValueError("could mean more than one date; write all of it, year first, as in 2027/1/2")
    return readings.pop()


def _readings(value: str) -> set[datetime]:
    """Every date that the value might mean: a missing part or an unclear order gives several."""
    from dateutil import parser

    orders = [(False, False)] if re.match(r"\d{4}", value) else [(False, False), (True, False), (False, True)]
    return {
        parser.parse(value, default=default, dayfirst=day_first, yearfirst=year_first, tzinfos=_zone)
        for day_first, year_first in orders
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    }


def _zone(name: str | None, offset: int | None) -> int | None:
    if offset is None and name is not None and name not in _ZONES:
        raise ValueError("unknown time zone")
    return _ZONES.get(name or "") if offset is None else offset
