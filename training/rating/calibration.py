"""Fitting on dev how logits become probabilities, a score and a star."""

from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from pipeline.encoder.manifest import Head
from training.rating.data import Examples
from training.rating.metrics import macro_f1, rmse

Goal = Literal["balanced", "index"]

_MACRO_SHARE = 0.5  # of the error that the prior's power minimises; the rest is micro RMSE
_POWERS = np.arange(0, 1.001, 0.025)
_PULL = 2  # towards the network alone, in log-likelihood, so that a small dev split cannot run away
_STRETCHES = np.arange(1, 2.001, 0.02)
_FEWEST_MONTHS, _FEWEST_IN_A_MONTH = 12, 30
_WEIGHT_FACTORS = [1.1**step for step in sorted(range(-8, 9), key=abs)]  # of equals, the smallest change wins


def calibrate(dev: Examples, prior: np.ndarray, network: np.ndarray, ngrams: np.ndarray, goal: Goal) -> list[Head]:
    """`balanced` trades a little micro RMSE for much macro. `index` fits monthly means, and picks stars for F1."""
    heads = _blend(dev.targets, prior, network, ngrams)
    chances = np.stack([head.probabilities(network[:, at], ngrams[:, at]) for at, head in enumerate(heads)], 1)
    truth, weights = dev.stars, np.ones(len(dev))

    def scores(power: float) -> np.ndarray:
        corrected = chances / prior**power
        return corrected @ np.arange(1, 6) / corrected.sum(-1)

    def error(power: float) -> float:
        micro, macro, _ = rmse(truth, scores(power), weights)
        return (1 - _MACRO_SHARE) * micro + _MACRO_SHARE * macro

    power = round(float(min(_POWERS, key=error)), 3) if goal == "balanced" else 0
    for at, head in enumerate(heads):
        head.prior_power = power
        if goal == "index" and truth[:, at].any():
            head.star_weights = _best_star_weights(truth[:, [at]], chances[:, [at]], prior[at])
            head.stretch = _best_stretch(dev, truth[:, at], scores(0)[:, at], prior[at] @ np.arange(1, 6))
    return heads


def _blend(targets: np.ndarray, prior: np.ndarray, network: np.ndarray, ngrams: np.ndarray) -> list[Head]:
    """The two parts' weights, shared by all aspects, and each aspect's bias, by maximum likelihood."""
    parts = np.stack([network, ngrams]).astype(np.float64)
    centres = parts.mean(1, keepdims=True)
    start = np.concatenate([[1, 0], np.zeros(prior.size)])

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(values[:2], parts - centres, 1) + centres[0] + values[2:].reshape(prior.shape)
        log_chances = log_softmax(logits, -1)
        slope = np.exp(log_chances) * targets.sum(-1, keepdims=True) - targets
        gradient = np.concatenate([((parts - centres) * slope).sum((1, 2, 3)), slope.sum(0).ravel()])
        drift = values - start
        return -(targets * log_chances).sum() + _PULL / 2 * drift @ drift, gradient + _PULL * drift

    values = minimize(loss, start, jac=True, method="L-BFGS-B").x
    biases = values[2:].reshape(prior.shape) + centres[0, 0] - np.tensordot(values[:2], centres[:, 0], 1)
    network_weight, ngram_weight = values[:2].round(4).tolist()
    return [
        Head(
            prior=share.tolist(), network_weight=network_weight, ngram_weight=ngram_weight, bias=bias.round(4).tolist()
        )
        for share, bias in zip(prior, biases, strict=True)
    ]


def _best_stretch(dev: Examples, truth: np.ndarray, scores: np.ndarray, centre: float) -> float:
    """An expected star leans towards the usual one, so monthly means of them swing less than the true means do."""
    dates = [message.created_at for message in dev.messages]
    rows = np.flatnonzero([bool(date and star) for date, star in zip(dates, truth, strict=True)])
    months = [date.year * 12 + date.month for row in rows if (date := dates[row])]
    _, month, counts = np.unique(np.array(months, int), return_inverse=True, return_counts=True)
    if (counts >= _FEWEST_IN_A_MONTH).sum() < _FEWEST_MONTHS:
        return 1

    def error(stretch: float) -> float:
        stretched = np.clip(centre + stretch * (scores[rows] - centre), 1, 5)
        return np.abs(np.bincount(month, stretched - truth[rows])).sum()

    return round(float(min(_STRETCHES, key=error)), 2)


def _best_star_weights(truth: np.ndarray, chances: np.ndarray, prior: np.ndarray) -> list[float]:
    """Coordinate ascent on macro-F1, for one aspect."""
    everyone = np.ones(len(truth))
    weights = prior**-0.5
    for moved in [*range(5)] * 2:
        trials = [weights * factor ** (np.arange(5) == moved) for factor in _WEIGHT_FACTORS]
        weights = max(trials, key=lambda trial: macro_f1(truth, 1 + (chances * trial).argmax(-1), everyone))
    return (weights / weights.min()).round(3).tolist()
