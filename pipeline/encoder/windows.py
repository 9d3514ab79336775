"""Texts to token ids, and token ids to windows that fit the network."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from typing import Any, Self

import numpy as np

_PIECE_CHARACTERS = 20_000  # MeCab, inside some tokenizers, crashes on far longer input, which NFKC can produce
_REMEMBERED_WORDS = 50_000

Tokenize = Callable[[list[str]], list[list[int]]]


@dataclass(frozen=True)
class Framing:
    """The special tokens of a base's tokenizer."""

    first: list[int]
    last: list[int]
    reserved: list[int]
    unknown: int
    padding: int

    @classmethod
    def of(cls, tokenizer: Any) -> Self:
        bare = tokenizer("a", add_special_tokens=False)["input_ids"]
        framed = tokenizer("a")["input_ids"]
        start = next(index for index in range(len(framed)) if framed[index : index + len(bare)] == bare)
        padding = tokenizer.pad_token_id or 0
        unknown = padding if tokenizer.unk_token_id is None else tokenizer.unk_token_id
        return cls(framed[:start], framed[start + len(bare) :], list(tokenizer.all_special_ids), unknown, padding)


def _word_by_word(tokenizer: Any) -> Callable[[str], list[int]] | None:
    """For a Japanese BERT, which cuts each word into pieces in Python: most words have been met before."""
    is_usual = hasattr(tokenizer, "word_tokenizer") and hasattr(tokenizer, "subword_tokenizer")
    if not is_usual or set(tokenizer.get_added_vocab()) - set(tokenizer.all_special_tokens):
        return None

    @lru_cache(_REMEMBERED_WORDS)
    def pieces(word: str) -> list[int]:
        return tokenizer.convert_tokens_to_ids(tokenizer.subword_tokenizer.tokenize(word))

    return lambda text: [*chain.from_iterable(map(pieces, tokenizer.word_tokenizer.tokenize(text)))]


class Windower:
    def __init__(self, tokenize: Tokenize, framing: Framing, window: int) -> None:
        self._tokenize = tokenize
        self._reserved = frozenset(framing.reserved) - {framing.unknown}
        self._room = window - len(framing.first) - len(framing.last)
        self.framing = framing
        self.window = window

    @classmethod
    def of(cls, tokenizer: Any, window: int) -> Self:
        """For a tokenizer of the transformers library."""
        framing = Framing.of(tokenizer)
        if tokenizer.is_fast:
            tokenizer.backend_tokenizer.no_truncation()
            tokenizer.backend_tokenizer.no_padding()
            return cls.of_backend(tokenizer.backend_tokenizer, framing, window)
        lock = threading.Lock()  # MeCab's results are not safe to share between threads
        encode = _word_by_word(tokenizer) or partial(tokenizer.encode, add_special_tokens=False, verbose=False)

        def tokenize(texts: list[str]) -> list[list[int]]:
            with lock:
                return [encode(text) for text in texts]

        return cls(tokenize, framing, window)

    @classmethod
    def of_backend(cls, backend: Any, framing: Framing, window: int) -> Self:
        """For one of the tokenizers library, which works on every core and outside Python's lock."""

        def tokenize(texts: list[str]) -> list[list[int]]:
            return [encoded.ids for encoded in backend.encode_batch_fast(texts, add_special_tokens=False)]

        return cls(tokenize, framing, window)

    def read(self, texts: Sequence[str], run: Callable[[list[list[int]]], np.ndarray]) -> np.ndarray:
        """Each text's logits: those that `run` gives its windows, averaged."""
        by_text = [self.split(ids) for ids in self.tokens(texts)]
        counts = np.array([len(windows) for windows in by_text])
        by_window = run([window for windows in by_text for window in windows])
        return np.add.reduceat(by_window, np.cumsum(counts) - counts) / counts[:, None]

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids, uncut. A literal "[SEP]" or "</s>" stays a word, and never acts as the special token."""
        pieces = [
            (index, text[start : start + _PIECE_CHARACTERS])
            for index, text in enumerate(texts)
            for start in range(0, len(text), _PIECE_CHARACTERS)
        ]
        tokens: list[list[int]] = [[] for _ in texts]
        encoded = self._tokenize([piece for _, piece in pieces]) if pieces else []
        for (index, _), ids in zip(pieces, encoded, strict=True):
            if not self._reserved.isdisjoint(ids):
                ids = [self.framing.unknown if token in self._reserved else token for token in ids]
            tokens[index] += ids
        return [ids or [self.framing.unknown] for ids in tokens]

    def split(self, ids: Sequence[int]) -> list[list[int]]:
        """As few windows as will hold the ids, of equal length."""
        count = -(-len(ids) // self._room)
        edges = [len(ids) * index // count for index in range(count + 1)]
        return [[*self.framing.first, *ids[edges[i] : edges[i + 1]], *self.framing.last] for i in range(count)]
