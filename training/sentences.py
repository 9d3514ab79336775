"""Splitting Japanese text into sentences."""

import re

_SENTENCE = re.compile(r"[^。！!？?\n]+[。！!？?\n]*")


def sentences(text: str) -> list[str]:
    """Each keeps its closing marks."""
    return _SENTENCE.findall(text)
