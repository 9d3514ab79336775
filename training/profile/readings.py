"""Aids to reading likelihoods: each corpus's characteristic words, and clusters of similar profiles."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans

from pipeline.likelihoods import Array
from training.profile.corpora import Example

WORDS = 20
MIN_TEXTS = 3  # a rarer word is an accident, or somebody's name
SMOOTHING = 0.003  # added to both rates, so that a word must be common as well as distinctive
_TELLS_NOTHING = re.compile(r"[\W\d]+|[ぁ-ヿa-z]")


def characteristic_words(examples: Sequence[Example], name: str) -> list[str]:
    """The words whose rate in this corpus most exceeds their rate in the others."""
    own = [example for example in examples if example.corpus == name]
    others = [example for example in examples if example.corpus != name]
    inside, outside = (Counter(word for example in side for word in set(example.words)) for side in (own, others))
    ratios = {
        word: (count / len(own) + SMOOTHING) / (outside[word] / len(others) + SMOOTHING)
        for word, count in inside.items()
        if count >= MIN_TEXTS and not _TELLS_NOTHING.fullmatch(word)
    }
    return sorted((word for word in ratios if ratios[word] > 1), key=lambda word: (-ratios[word], word))[:WORDS]


def cluster_centres(likelihoods: Array, count: int, seed: int) -> list[list[float]]:
    """At most `count` k-means centres, ordered by their leading corpus and then from pure to mixed."""
    points = likelihoods.round(4)
    count = min(count, len(np.unique(points, axis=0)))
    if not count:
        return []
    centres = KMeans(count, n_init=10, random_state=seed).fit(points).cluster_centers_
    return sorted(np.abs(centres).round(4).tolist(), key=lambda centre: (centre.index(max(centre)), -max(centre)))
