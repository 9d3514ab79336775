"""Fits the temperature that turns fastText's overconfident scores into usable likelihoods.

Dev texts alone teach that the longer a text is, the surer its label: each comes whole from one corpus.
Real reviews are long because they say several things. So the fit also sees blends of dev texts,
whose right answer is each corpus's share of the words.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from pipeline.likelihoods import Array, Scorer, Words, calibrate, count_words
from pipeline.profile_manifest import Calibration
from training.profile.corpora import Example

BLEND_TEXTS = (2, 8)
BLEND_CONCENTRATION = 0.5  # of the Dirichlet draw; below 1, most blends lean to one corpus


@dataclass(frozen=True)
class Shares:
    """Texts, and the share of each one's words that came from each corpus."""

    texts: list[Words]
    truth: Array

    def __add__(self, other: "Shares") -> "Shares":
        return Shares(self.texts + other.texts, np.vstack([self.truth, other.truth]))


def _join(groups: Sequence[Sequence[Example]], names: Sequence[str]) -> Shares:
    counts = np.zeros((len(groups), len(names)))
    for row, group in zip(counts, groups, strict=True):
        for example in group:
            row[names.index(example.corpus)] += len(example.words)
    texts: list[Words] = [[word for example in group for word in example.words] for group in groups]
    return Shares(texts, counts / counts.sum(axis=1, keepdims=True))


def singles(examples: Sequence[Example], names: Sequence[str]) -> Shares:
    return _join([[example] for example in examples], names)


def blends(examples: Sequence[Example], names: Sequence[str], seed: int) -> Shares:
    """As many blends as there are examples."""
    chance = random.Random(seed)
    pools = [[example for example in examples if example.corpus == name] for name in names]

    def blend() -> list[Example]:
        weights = [chance.gammavariate(BLEND_CONCENTRATION, 1) for _ in pools]
        return [chance.choice(pool) for pool in chance.choices(pools, weights, k=chance.randint(*BLEND_TEXTS))]

    return _join([blend() for _ in examples], names)


def fit_calibration(scorer: Scorer, shares: Shares, usual_words: float) -> Calibration:
    """The calibration with the least cross-entropy against the true shares."""
    scores, lengths = scorer.scores(shares.texts), count_words(shares.texts)

    def candidate(values: Array) -> Calibration:
        return Calibration(temperature=values[0], length_power=values[1], usual_words=usual_words)

    def loss(values: Array) -> float:
        return float(-(shares.truth * calibrate(scores, lengths, candidate(values))).sum(axis=1).mean())

    return candidate(minimize(loss, [1, 0.1], bounds=[(0.25, 20), (0, 1)]).x.round(3))
