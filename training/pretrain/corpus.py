"""From documents to training sequences: the held-out split, and pairs of sentences."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np

from pipeline.encoder.windows import Windower
from pipeline.errors import HyobanError
from pipeline.messages import Message
from pipeline.text import readable
from training.rating.data import split_of, text_hash
from training.sentences import sentences

IGNORED = -100  # a label that adds nothing to a loss
FOLLOWS, REPLACED = 0, 1  # BERT's labels for a second sentence
_ONE_HELD_OUT_IN = 20
_MOST_HELD_OUT_TEXTS = 2000
_TEXTS_AT_ONCE = 4096

Item = dict[str, Any]  # input_ids, where the second sentence starts, and whether it follows the first


@dataclass(frozen=True)
class Corpus:
    train: list[str]
    held_out: list[str]

    @classmethod
    def of(cls, messages: Iterable[Message]) -> Self:
        splits: dict[str, dict[str, None]] = {"train": {}, "dev": {}, "test": {}}
        for message in messages:
            if sentences(text := readable(message.text)):
                splits[_split(message)][text] = None
        train = [text for text in splits["train"] if text not in splits["dev"] and text not in splits["test"]]
        if not train or not splits["dev"]:
            raise HyobanError("too few texts: some are needed to train on, and some to hold out")
        dev = list(splits["dev"])
        return cls(train, [dev[row] for row in np.random.default_rng(0).permutation(len(dev))[:_MOST_HELD_OUT_TEXTS]])

    def digest(self) -> str:
        digest = hashlib.sha256()
        for text in [*self.train, "", *self.held_out]:
            digest.update(text.encode() + b"\0")
        return digest.hexdigest()


def _split(message: Message) -> str:
    """Rows that `train rating` could use are split as it splits them, so that its test texts stay unread."""
    if message.ratings or message.meta.get("split"):
        return split_of(message)
    return "train" if int(text_hash(message), 16) % _ONE_HELD_OUT_IN else "dev"


def single_sequences(texts: Sequence[str], windower: Windower) -> list[Item]:
    """For a base with no next-sentence head."""
    return [item for ids in _tokens(texts, windower) for item in _alone(ids, windower)]


def paired_sequences(texts: Sequence[str], windower: Windower, window: int, seed: int) -> list[Item]:
    """Each document's sentences, two by two. In half of the pairs, the second comes from another document."""
    documents = [sentences(text) for text in texts]
    tokens = _tokens([each for document in documents for each in document], windower)
    items, pairs = [], []
    for number, document in enumerate(documents):
        own = list(islice(tokens, len(document)))
        pairs += [(number, first, second) for first, second in zip(own[::2], own[1::2], strict=False)]
        if len(own) % 2:
            items += _alone(own[-1], windower)

    random = np.random.default_rng(seed)
    opening, closing = windower.framing.first, windower.framing.last
    room = window - len(opening) - 2 * len(closing)
    for number, first, second in pairs:
        other, _, stranger = pairs[random.integers(len(pairs))]
        label = REPLACED if random.random() < 0.5 and other != number else FOLLOWS
        second = stranger if label == REPLACED else second
        # The longer gives way, and both keep the words beside the join.
        first = first[-max(room - len(second), room // 2) :]
        ids = np.array([*opening, *first, *closing, *second[: room - len(first)], *closing], np.int32)
        items.append({"input_ids": ids, "second": len(opening) + len(first) + len(closing), "next": label})
    return items


def _alone(ids: np.ndarray, windower: Windower) -> list[Item]:
    windows = windower.split(ids.tolist())
    return [{"input_ids": np.array(each, np.int32), "second": len(each), "next": IGNORED} for each in windows]


def _tokens(texts: Sequence[str], windower: Windower) -> Iterator[np.ndarray]:
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        yield from (np.array(ids, np.int32) for ids in windower.tokens(texts[start : start + _TEXTS_AT_ONCE]))
