from math import sqrt

import numpy as np
import pytest
from sklearn import metrics

from training.rating.metrics import diffusion_error, rmse, summarise


def test_rmse_by_star_micro_and_macro_with_weights_and_a_missing_label():
    truth, guesses = np.array([[1], [5], [5], [0]]), np.array([[3], [5], [4], [1]])
    micro, macro, by_star = rmse(truth, guesses, np.array([1, 3, 1, 9.0]))
    assert (micro, macro) == pytest.approx((sqrt((4 + 1) / 5), (2 + sqrt(1 / 4)) / 2))
    np.testing.assert_allclose(by_star, [2, np.nan, np.nan, np.nan, 0.5])


def test_every_figure_equals_the_mean_over_aspects_of_scikit_learns():
    random = np.random.default_rng(0)
    truth, weights = random.integers(0, 6, (400, 2)), random.uniform(0.5, 3, 400)
    scores = np.clip(truth + random.normal(0, 1, truth.shape), 1.6, 5)  # star 1 is never predicted
    stars = scores.round().astype(int)
    found = summarise(truth, stars, scores, weights, (1, 2))

    def by_aspect(figure, guesses=stars, **options):
        return np.array([
            figure(true[true > 0], guess[true > 0], sample_weight=weights[true > 0], **options)
            for true, guess in zip(truth.T, guesses.T, strict=True)
        ])  # fmt: skip

    def low_recall(true, guess, **options):
        return metrics.recall_score(true <= 2, guess <= 2, **options)

    classes = by_aspect(metrics.precision_recall_fscore_support, zero_division=0).mean(0)
    np.testing.assert_allclose(
        [found["by_star"][name] for name in ("precision", "recall", "f1")], classes[:3], atol=1e-4
    )
    np.testing.assert_allclose(found["confusion"], by_aspect(metrics.confusion_matrix).sum(0), atol=0.051)
    for name, expected in {
        "score_micro": by_aspect(metrics.root_mean_squared_error, scores),
        "star_micro": by_aspect(metrics.root_mean_squared_error),
        "macro_f1": by_aspect(metrics.f1_score, average="macro"),
        "minority_recall": by_aspect(low_recall),
    }.items():
        assert found[name]["value"] == pytest.approx(expected.mean(), abs=1e-4)
        assert found[name]["low"] < found[name]["value"] < found[name]["high"]


def test_a_figure_with_nothing_to_measure_is_null():
    found = summarise(np.array([[5]]), np.array([[5]]), np.array([[4.5]]), np.ones(1), (1, 2))
    assert found["minority_recall"] == {"value": None, "low": None, "high": None}
    assert found["by_star"]["score_rmse"] == [None, None, None, None, 0.5]


def test_the_diffusion_error_is_in_points_and_errors_within_a_month_cancel():
    truth, scores = np.array([1, 5, 3, 3]), np.array([2, 4, 3.5, 3.3])
    assert diffusion_error(truth, scores, ["01", "01", "02", "02"]) == pytest.approx((0 + 60 - 50) / 2)
