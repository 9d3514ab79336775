"""Fitting the character n-gram model."""

import math

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from pipeline.encoder.ngrams import IDF_STEP, NgramModel, buckets, weigh
from training.rating.data import Examples

_FEWEST_BITS, _MOST_BITS = 17, 20  # of the hash: about four buckets for each text, at most 6 MB for each aspect
_TEXTS_AT_ONCE = 8192
_UNSEEN_STAR_LOGIT = -10


def fit_ngrams(train: Examples, seed: int) -> NgramModel:
    """Logistic regression for each aspect, with its weights rounded to one byte."""
    bits = min(max(math.ceil(math.log2(4 * len(train))), _FEWEST_BITS), _MOST_BITS)
    features, idf = _features(train.texts, bits)
    weights = np.zeros((1 << bits, len(train.aspects), 5), np.float32)
    bias = np.full((len(train.aspects), 5), _UNSEEN_STAR_LOGIT, np.float32)
    for aspect, stars in enumerate(train.stars.T):
        seen = np.unique(stars[stars > 0]) - 1
        bias[aspect, seen] = 0
        if len(seen) > 1:
            model = LogisticRegression(solver="saga", tol=0.01, random_state=seed).fit(
                features[stars > 0], stars[stars > 0]
            )
            fitted = seen[-len(model.coef_) :]  # two classes give one row, for the second of them
            weights[:, aspect, fitted], bias[aspect, fitted] = model.coef_.T, model.intercept_
    flat = weights.reshape(1 << bits, -1)
    scale = np.maximum(np.abs(flat).max(0), 1e-6) / 127
    return NgramModel(idf, (flat / scale).round().astype(np.int8), scale, bias.ravel())


def _features(texts: list[str], bits: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """TF-IDF by text and bucket, and the stored form of the IDF."""
    parts = []
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        part = texts[start : start + _TEXTS_AT_ONCE]
        owners, found = buckets(part, bits)
        edges = np.searchsorted(owners, np.arange(len(part) + 1))
        parts.append(sparse.csr_matrix((np.ones(len(found), np.float32), found, edges), (len(part), 1 << bits)))
    frequency = sum(np.bincount(part.indices, minlength=1 << bits) for part in parts)
    idf = np.clip((np.log((1 + len(texts)) / (1 + frequency)) + 1) / IDF_STEP, 1, 255).round().astype(np.uint8)
    for part in parts:
        part.data = weigh(np.repeat(np.arange(part.shape[0]), np.diff(part.indptr)), part.indices, idf)
    return sparse.vstack(parts, format="csr"), idf
