"""The two cleanings that every text gets: one to be storable, one to be read by a model."""

import html
import re
import unicodedata

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\ufeff]")
_SPACES = re.compile(r"[^\S\n]+")
_LINE_BREAKS = re.compile(r" ?\n[ \n]*")
# Only complete entities: html.unescape alone also rewrites "&copy=1" in a URL, and raises on a very long number.
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")


def storable(text: str) -> str:
    """Replace what Postgres and tokenizers cannot take: NUL, and halves of surrogate pairs."""
    return _SURROGATE.sub("\ufffd", text.replace("\x00", " "))


def readable(text: str) -> str:
    """Decode HTML entities, fold widths (half-width kana, full-width digits) and tidy white space."""
    text = unicodedata.normalize("NFKC", _ENTITY.sub(lambda entity: html.unescape(entity[0]), text))
    return _LINE_BREAKS.sub("\n", _SPACES.sub(" ", _CONTROL.sub(" ", text))).strip()
