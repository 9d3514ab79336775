"""Fitting, on dev, the two settings that go beyond the paper's cascade."""

import math

import numpy as np
from scipy.optimize import minimize

from pipeline.cascade import suspicion
from pipeline.errors import HyobanError
from pipeline.kinds import Fusion, Kind
from training.rating.evaluation import Trial
from training.rating.metrics import rmse


def fit_gate(trial: Trial, kind: Kind, recall: float) -> float:
    """The highest threshold that lets through `recall` of the texts with a minority star for any aspect."""
    rare = np.flatnonzero(np.isin(trial.examples.stars, kind.minority).any(1))
    if not len(rare):
        raise HyobanError("no dev text has a minority star, so there is nothing to fit a gate to")
    levels = [suspicion(kind, list(trial.estimates[row].values())) for row in rare]
    threshold = np.quantile(levels, 1 - recall, weights=trial.weights[rare], method="inverted_cdf")
    return min(max(math.floor(threshold * 10_000), 1), 9_999) / 10_000


def fit_fusion(trial: Trial, kind: Kind, macro_share: float) -> Fusion:
    """Minimises a mix of micro and macro RMSE, behind the kind's gate if it has one."""
    truth = trial.examples.stars

    def fusion(values: np.ndarray) -> Fusion:
        return Fusion(llm_weight=values[0], prior_power=values[1], shift=values[2])

    def error(values: np.ndarray) -> float:
        scores = trial.decisions(kind.model_copy(update={"fusion": fusion(values)}))[..., 1]
        micro, macro, _ = rmse(truth, scores, trial.weights)
        return (1 - macro_share) * micro + macro_share * macro

    best = minimize(error, [0.5, 0.25, 0], method="L-BFGS-B", bounds=[(0, 1), (0, 1), (-1, 1)], tol=1e-6)
    return fusion(best.x.round(2))
