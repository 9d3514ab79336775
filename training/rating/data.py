"""Labelled texts as arrays, and their splits."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.errors import HyobanError
from pipeline.kinds import STARS
from pipeline.messages import Message
from pipeline.text import readable

_SHARES = ("train", "train", "train", "dev", "test")
_SPELLINGS = {"training": "train", "valid": "dev", "validation": "dev", "val": "dev"}

_REMEMBERED_TEXTS = 32


@dataclass(frozen=True)
class Examples:
    aspects: tuple[str, ...]
    messages: list[Message]
    targets: np.ndarray  # by text, aspect and star: a distribution, or all zero where the label is missing

    @classmethod
    def labelled(cls, messages: Iterable[Message], aspects: Sequence[str]) -> Self:
        """The messages that rate any of the aspects. A half star is shared between its neighbours."""
        kept = [m for m in messages if not m.deleted and any(aspect in m.ratings for aspect in aspects)]
        stars = np.array([[m.ratings.get(aspect, 0) for aspect in aspects] for m in kept], np.float32)
        distances = np.abs(stars.reshape(-1, len(aspects), 1) - np.arange(1, 6, dtype=np.float32))
        return cls(tuple(aspects), kept, np.maximum(1 - distances, 0))

    def __len__(self) -> int:
        return len(self.messages)

    @property
    def texts(self) -> list[str]:
        return [readable(message.text) for message in self.messages]

    @property
    def stars(self) -> np.ndarray:
        """By text and aspect: the likeliest star (the higher of equals), or 0 where the label is missing."""
        return np.where(self.targets.any(-1), 5 - self.targets[..., ::-1].argmax(-1), 0)

    @property
    def prior(self) -> np.ndarray:
        """By aspect: each star's share, smoothed so that none is zero."""
        counts = self.targets.sum(0, dtype=np.float64) + 1
        return counts / counts.sum(1, keepdims=True)

    def digest(self) -> str:
        texts = "\0".join(message.text for message in self.messages)
        return hashlib.sha256(texts.encode() + self.targets.round(2).tobytes()).hexdigest()

    def mementos(self) -> list[str]:
        """Hashes of a few texts, by which `evaluate` knows the file again."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self))[:_REMEMBERED_TEXTS])
        return [text_hash(self.messages[row]) for row in rows]

    def take(self, rows: Sequence[int] | np.ndarray) -> Self:
        return type(self)(self.aspects, [self.messages[row] for row in rows], self.targets[np.asarray(rows, int)])

    def sample(self, most: int, seed: int) -> Self:
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:most]))

    def split(self, name: str) -> Self:
        return self.take([row for row, message in enumerate(self.messages) if split_of(message) == name])

    def only(self, stars: Sequence[int]) -> Self:
        """Without the labels of any other star. A half star on the border goes wholly to its side."""
        targets = self.targets * np.isin(self.stars, stars)[..., None] * np.isin(STARS, stars)
        np.divide(targets, targets.sum(-1, keepdims=True), out=targets, where=targets > 0)
        return type(self)(self.aspects, self.messages, targets).take(np.flatnonzero(targets.any((1, 2))))

    def join(self, other: Self) -> Self:
        return type(self)(self.aspects, self.messages + other.messages, np.concatenate([self.targets, other.targets]))

    def oversample(self, minority: Sequence[int], seed: int) -> Self:
        """Repeat minority labels until each is as common as the rarest majority star: the paper's comparator."""
        random = np.random.default_rng(seed)
        examples, stars = self, self.stars
        for column in range(len(self.aspects)):
            counts = np.bincount(stars[:, column], minlength=6)
            goal = min((counts[star] for star in STARS if star not in minority and counts[star]), default=0)
            for star in minority:
                if 0 < counts[star] < goal:
                    extra = self.take(random.choice(np.flatnonzero(stars[:, column] == star), goal - counts[star]))
                    extra.targets[:, np.arange(len(self.aspects)) != column] = 0
                    examples = examples.join(extra)
        return examples


def text_hash(message: Message) -> str:
    return hashlib.sha256(message.text.encode()).hexdigest()[:12]


def split_of(message: Message) -> str:
    """A message's own `split`, or else 3:1:1 by a hash of its text, so that copies never straddle two splits."""
    name = str(message.meta.get("split") or "").lower()
    if not name:
        return _SHARES[int(text_hash(message)[:8], 16) % len(_SHARES)]
    name = _SPELLINGS.get(name, name)
    if name not in _SHARES:
        raise HyobanError(f"message {message.id}: split must be train, dev or test")
    return name
