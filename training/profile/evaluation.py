"""The figures of a trained profile model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from pipeline.likelihoods import Array, Scorer
from pipeline.profile_manifest import Calibration
from training.profile.calibration import Shares
from training.profile.corpora import Example

BANDS = 5
CERTAIN = 0.99


@dataclass(frozen=True)
class Band:
    """Texts of about one length. `balanced` weighs alike each corpus that is present, so length cannot help it."""

    shortest: int
    longest: int
    counts: list[int]
    accuracy: float
    balanced: float


@dataclass(frozen=True)
class Confidence:
    certain: float  # the share of texts whose top likelihood is above CERTAIN
    top: float  # the mean top likelihood
    cross_entropy: float
    misplaced: float  # the mean share of likelihood that lies on the wrong corpus


def _band(examples: Sequence[Example], right: Sequence[bool], names: Sequence[str], low: int, high: int) -> Band:
    inside = [(example, hit) for example, hit in zip(examples, right, strict=True) if low <= example.characters < high]
    hits = [[hit for example, hit in inside if example.corpus == name] for name in names]
    lengths = [example.characters for example, _ in inside]
    return Band(
        shortest=min(lengths),
        longest=max(lengths),
        counts=[len(own) for own in hits],
        accuracy=sum(map(sum, hits)) / len(inside),
        balanced=float(np.mean([np.mean(own) for own in hits if own])),
    )


def accuracy_by_length(scores: Array, examples: Sequence[Example], names: Sequence[str]) -> tuple[Band, list[Band]]:
    """Accuracy over all the examples, and within bands of length that hold about as many texts each."""
    right = [names[best] == example.corpus for best, example in zip(scores.argmax(axis=1), examples, strict=True)]
    lengths = sorted(example.characters for example in examples)
    edges = sorted({lengths[len(lengths) * band // BANDS] for band in range(BANDS)} | {lengths[-1] + 1})
    bands = [_band(examples, right, names, low, high) for low, high in pairwise(edges)]
    return _band(examples, right, names, edges[0], edges[-1]), bands


def length_only_accuracy(train: Sequence[Example], test: Sequence[Example]) -> float:
    """What a classifier scores that sees nothing but the number of characters."""

    def table(examples: Sequence[Example]) -> tuple[list[list[int]], list[str]]:
        return [[example.characters] for example in examples], [example.corpus for example in examples]

    return float(DecisionTreeClassifier(max_depth=4, random_state=0).fit(*table(train)).score(*table(test)))


def confidence(scorer: Scorer, shares: Shares, calibration: Calibration) -> Confidence:
    likelihoods = scorer.likelihoods(shares.texts, calibration)
    top = likelihoods.max(axis=1)
    return Confidence(
        certain=float((top > CERTAIN).mean()),
        top=float(top.mean()),
        cross_entropy=float(-(shares.truth * np.log(likelihoods.clip(1e-12))).sum(axis=1).mean()),
        misplaced=float(np.abs(likelihoods - shares.truth).sum(axis=1).mean() / 2),
    )
