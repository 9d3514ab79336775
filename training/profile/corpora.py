"""The pseudo-corpus: the same number of texts from each corpus, split 6:2:2."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pipeline.errors import HyobanError
from pipeline.messages import Message
from pipeline.words import Variant, split_words

SPLITS = ("train", "dev", "test")
MIN_TEXTS = 10
_ROTA = ("train", "dev", "train", "test", "train")
_SPELLINGS = {split: split for split in SPLITS} | {"val": "dev", "valid": "dev", "validation": "dev", "": ""}


@dataclass(frozen=True)
class Example:
    corpus: str
    words: list[str]
    characters: int


@dataclass(frozen=True)
class PseudoCorpus:
    names: list[str]
    train: list[Example]
    dev: list[Example]
    test: list[Example]


def draw(messages: Iterable[Message], limit: int, seed: int) -> list[Message]:
    """At most `limit` distinct texts at random, in bounded memory and whatever the order of the file."""

    def rank(message: Message) -> bytes:
        return hashlib.blake2b(f"{seed} {message.text}".encode(), digest_size=8).digest()

    drawn: dict[str, Message] = {}
    for message in messages:
        drawn.setdefault(message.text, message)
        if len(drawn) > 2 * limit:
            drawn = {kept.text: kept for kept in heapq.nsmallest(limit, drawn.values(), key=rank)}
    return heapq.nsmallest(limit, drawn.values(), key=rank)


def build(corpora: Mapping[str, Iterable[Message]], variant: Variant, limit: int, seed: int) -> PseudoCorpus:
    """Texts with no word left are dropped. Rows keep their own `split`; the others are dealt 6:2:2."""
    usable = {
        name: [
            (Example(name, words, len(message.text)), _own_split(name, message))
            for message in draw(messages, limit, seed)
            if (words := split_words(message.text, variant))
        ]
        for name, messages in corpora.items()
    }
    smallest = min(usable, key=lambda name: len(usable[name]))
    size = len(usable[smallest])
    if size < MIN_TEXTS:
        raise HyobanError(f"corpus {smallest}: has {size} distinct texts with words in them, and needs {MIN_TEXTS}")
    splits: dict[str, list[Example]] = {split: [] for split in SPLITS}
    for name, rows in usable.items():
        counts: Counter[str] = Counter()
        for example, own in rows[:size]:
            split = own or _ROTA[counts["dealt"] % len(_ROTA)]
            counts.update([split] if own else [split, "dealt"])
            splits[split].append(example)
        for split in SPLITS:
            if not counts[split]:
                raise HyobanError(f"corpus {name}: no text is in the {split} split; mark some, or remove `split`")
    return PseudoCorpus(list(corpora), **splits)


def _own_split(name: str, message: Message) -> str:
    given = message.meta.get("split")
    spelling = "" if given is None else str(given).strip().lower()
    if spelling not in _SPELLINGS:
        raise HyobanError(f"corpus {name}: message {message.id}: split must be train, dev or test")
    return _SPELLINGS[spelling]
