"""A linear model over hashed character n-grams. It knows the exact words that a small transformer blurs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

_LONGEST = 4
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing; part of the stored format
IDF_STEP = 1 / 16  # inverse document frequencies are stored in one byte


def buckets(texts: Sequence[str], bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct hashed n-grams of each text, as parallel arrays (text index, bucket), sorted by text."""
    framed = [f"\x02{text}\x03" for text in texts]
    characters = np.frombuffer("".join(framed).encode("utf-32-le"), np.uint32).astype(np.uint64)
    owners = np.repeat(np.arange(len(texts), dtype=np.uint64), [len(text) for text in framed])
    keys = []
    hashes = np.zeros(len(characters) + 1, np.uint64)
    for extra in range(min(_LONGEST, len(characters))):
        hashes = (hashes[:-1] + characters[extra:] + np.uint64(1)) * _MULTIPLIER
        starts = owners[: len(hashes)]
        keys.append((starts << np.uint64(bits) | hashes >> np.uint64(64 - bits))[starts == owners[extra:]])
    ordered = np.sort(np.concatenate(keys)).astype(np.int64)
    distinct = ordered[np.diff(ordered, prepend=-1) != 0]
    return distinct >> bits, distinct & (1 << bits) - 1


def weigh(owners: np.ndarray, found: np.ndarray, idf: np.ndarray) -> np.ndarray:
    """TF-IDF values with unit length for each text."""
    values = idf[found].astype(np.float32)
    return values / np.sqrt(np.bincount(owners, values * values)).astype(np.float32)[owners]


@dataclass(frozen=True)
class NgramModel:
    idf: np.ndarray  # uint8 by bucket, never 0
    weights: np.ndarray  # int8, by bucket and logit
    scale: np.ndarray  # by logit
    bias: np.ndarray

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**load_file(path))

    def save(self, path: Path) -> None:
        save_file({name: np.ascontiguousarray(array) for name, array in vars(self).items()}, path)

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        owners, found = buckets(texts, len(self.idf).bit_length() - 1)
        terms = self.weights.take(found, axis=0) * weigh(owners, found, self.idf)[:, None]
        return np.add.reduceat(terms, np.searchsorted(owners, np.arange(len(texts)))) * self.scale + self.bias
