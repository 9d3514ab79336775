"""A raw text's words as the profiler reads them: normalised, then split by MeCab with IPAdic."""

import re
import threading
from functools import cache
from typing import Literal

import fugashi
import ipadic

from pipeline.normalise import normalise

Variant = Literal["all", "nouns", "no-nouns"]

_NOUN = "名詞"
# Both formats give one string. Node objects are slower, and fugashi caches each of their surfaces for ever.
_PLAIN = "-Owakati"
_TAGGED = r"-F '%f[0]/%m\s' -U '%f[0]/%m\s' -E '\n'"
# MeCab is quadratic in a run of unknown characters and crashes on huge input, so it reads a text piece by piece.
_PIECE = re.compile(r".{1,1000}(?:[。\n]|\Z)|.{1000}", re.DOTALL)
_LOCK = threading.Lock()


@cache
def _tagger(output: str) -> fugashi.GenericTagger:
    """One for the whole process, since a tagger's memory is never freed."""
    return fugashi.GenericTagger(f"{ipadic.MECAB_ARGS} {output}")


def _parse(text: str, output: str) -> list[str]:
    with _LOCK:
        return [word for piece in _PIECE.findall(text) for word in _tagger(output).parse(piece).split()]


def split_words(text: str, variant: Variant = "all") -> list[str]:
    """The words and punctuation that a variant keeps, in order."""
    if variant == "all":
        return _parse(normalise(text), _PLAIN)
    tagged = (word.split("/", 1) for word in _parse(normalise(text), _TAGGED))
    return [word for part, word in tagged if (part == _NOUN) == (variant == "nouns")]
