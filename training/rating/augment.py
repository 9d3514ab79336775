"""More texts for a student to learn from, made out of the given ones."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from pipeline.messages import Message
from training.rating.data import Examples
from training.sentences import sentences

_MOST_PARTS = 6
_SAME_TONE_SHARE = 0.6  # of a paragraph's parts; the others are drawn from all tones alike
_TONES = [2.5, 3.2, 3.9, 4.4]  # the edges between them, as expected stars
_ACCUMULATION = 0.5  # the evidence of n parts counts n to this power times their mean


def recombine(messages: Sequence[Message], count: int, seed: int) -> list[Message]:
    """New texts, each a random choice of the sentences of one to three given ones."""
    random = np.random.default_rng(seed)
    texts = []
    for number in range(count):
        sources = random.integers(len(messages), size=random.integers(1, 4))
        pool = [each for row in sources for each in sentences(messages[row].text + "\n")] or ["。"]
        chosen = random.permutation(len(pool))[: 1 + random.binomial(len(pool) - 1, 0.5)]
        texts.append(Message.model_construct(id=str(number), text="".join(pool[row] for row in chosen)))
    return texts


def paragraphs(taught: Examples, count: int, seed: int) -> Examples:
    """Long texts joined from one-line ones, with the teacher's opinions of the parts pooled.

    A teacher that has seen only short texts hardly reads past the opening. These teach that a late complaint counts.
    """
    random = np.random.default_rng(seed)
    lines = [message.text.strip() for message in taught.messages]
    rows = np.flatnonzero(["\n" not in line for line in lines])
    if not len(rows):
        return taught.take([])
    tones = np.digitize(taught.targets[rows].mean(1) @ np.arange(1, 6), _TONES)
    groups = [rows[tones == tone] for tone in np.unique(tones)]
    shares = np.sqrt([len(group) for group in groups])  # so that rare tones are well represented
    usual = np.log(taught.targets[rows].mean(0) + 1e-30)
    messages, targets = [], []
    for number in range(count):
        own, *others = random.choice(len(groups), random.integers(2, _MOST_PARTS + 1), p=shares / shares.sum())
        chosen = [own, *(own if random.random() < _SAME_TONE_SHARE else other for other in others)]
        parts = [random.choice(groups[tone]) for tone in random.permutation(chosen)]
        text = "".join(lines[row] + ("" if lines[row].endswith(tuple("。！!？?")) else "。") for row in parts)
        evidence = np.log(taught.targets[parts] + 1e-30).mean(0) - usual
        messages.append(Message.model_construct(id=f"paragraph-{number}", text=text))
        targets.append(softmax(usual + evidence * len(parts) ** _ACCUMULATION, -1))
    return Examples(taught.aspects, messages, np.array(targets, np.float32).reshape(-1, *usual.shape))
