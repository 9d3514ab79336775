from datetime import UTC, datetime

import numpy as np
from scipy.special import softmax

from pipeline.cascade import Estimate, decide_locally
from pipeline.messages import Message
from training.rating.calibration import calibrate
from training.rating.data import Examples


def test_the_index_goal_undoes_the_shrinking_of_monthly_means():
    random = np.random.default_rng(0)
    months = np.repeat(np.arange(12), 500)
    stars = np.clip(random.normal(2.4 + months / 10, 0.9).round(), 1, 5)
    hints = stars + random.normal(0, 0.7, len(stars))
    logits = -((hints[:, None, None] - np.arange(1, 6)) ** 2) + np.log(softmax([0, 1, 1.5, 1, 0]))
    messages = [
        Message.model_construct(id="1", ratings={"景気": star}, created_at=datetime(2026, month + 1, 1, tzinfo=UTC))
        for star, month in zip(stars, months, strict=True)
    ]
    dev = Examples.labelled(messages, ["景気"])
    (head,) = calibrate(dev, dev.prior, logits, np.zeros_like(logits), "index")
    estimates = [Estimate(chances, head) for chances in head.probabilities(logits[:, 0], 0).tolist()]

    def error(scores):
        return np.abs(np.bincount(months, scores - stars) / 500).mean()

    assert error([decide_locally(each).score for each in estimates]) < error([each.mean() for each in estimates]) / 2
