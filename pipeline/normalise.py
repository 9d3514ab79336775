"""The pseudo-corpus paper's cleaning (its section 2.1). Training and serving both call `normalise`."""

import re

import neologdn

from pipeline.text import readable, storable

NUMBER = "0"  # stands for every number
MAX_REPEATS = 2  # two keeps words such as いろいろ whole

_MARKS = "、。!?"
_KANA = "ぁ-ゖゝゞァ-ヺーヽヾ"
_KANJI = "々〆〇\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_LETTER = f"{_KANA}{_KANJI}A-Za-z0-9"

# Roman numerals, circled numbers, ㈱, ㍉ and their like. They go first, since NFKC would spell them out as words.
_PLATFORM_DEPENDENT = re.compile("[№℡™\u2160-\u217f\u2460-\u24ff\u3200-\u33ff\U0001f100-\U0001f2ff]")
# Every repeat that can fail is bounded, so that time grows only linearly with the text.
_REFERENCE = re.compile(
    r"(?:https?://|ftp://|www\.(?=[a-z0-9-]{1,63}\.))[!-~]+|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|@\w+|>>\d+",
    re.ASCII | re.IGNORECASE,
)
# A face is a short bracket with a symbol and no two letters in a row: m(_ _)m, but not (笑), (5%) or (土・日).
_FACE = re.compile(
    rf"""
    (?: (?<![A-Za-z])[mobdv] | [ヽヾ] )?
    \( (?: ToT |
        (?! [^()]{{0,15}} [{_LETTER}]{{2}} )
        (?= [^()]{{0,15}} [^(){_LETTER}{_MARKS} ] )
        (?: [^()\n{_KANJI}1-9] | [艸皿益] ){{2,16}}
    ) \)
    (?: [mobdv](?![A-Za-z]) | (?:ノシ|[ノゞ])(?![ァ-ヺー]) )?
    | (?<![A-Za-z]) orz (?![A-Za-z])
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_COMMA = re.compile(f"(?<=[{_KANA}{_KANJI}]),")
_FULL_STOP = re.compile(rf"(?<=[{_KANA}{_KANJI}])\.+")
_SYMBOLS = re.compile(f"[^{_LETTER}{_MARKS}\n]+")
_ANY_LETTER = re.compile(f"(?!ー)[{_LETTER}]")


def normalise(text: str) -> str:
    """Japanese and Latin letters, `NUMBER`, 、。！？, spaces and line breaks; empty if no word is left."""
    text = readable(_PLATFORM_DEPENDENT.sub(" ", storable(text)))
    text = _FACE.sub(" ", _REFERENCE.sub(" ", text))
    text = _FULL_STOP.sub("。", _COMMA.sub("、", _NUMBER.sub(NUMBER, text)))
    text = neologdn.normalize(_SYMBOLS.sub(" ", text).lower(), repeat=MAX_REPEATS).strip()
    # IPAdic knows only the full-width marks, and would call the others nouns.
    return text.replace("!", "！").replace("?", "？") if _ANY_LETTER.search(text) else ""
