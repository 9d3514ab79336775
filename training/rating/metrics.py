"""The figures of the rating paper and the economy paper. Each is worked out by aspect, then averaged over aspects."""

from typing import Any

import numpy as np

_RESAMPLES = 200
_LEVELS = np.arange(1, 6)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return np.divide(part, whole, out=np.full(np.shape(whole), np.nan), where=whole > 0)


def _mean(values: np.ndarray, axis: int | None = None) -> Any:
    known = ~np.isnan(values)
    return _ratio(np.where(known, values, 0).sum(axis), np.asarray(known.sum(axis)))[()]


def rmse(truth: np.ndarray, guesses: np.ndarray, weights: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Micro, macro and by true star. Arrays are by text and aspect; a truth of 0 is a missing label."""
    errors = (guesses - truth) ** 2 * weights[:, None]
    squares = np.array([np.bincount(stars, error, 6)[1:] for stars, error in zip(truth.T, errors.T, strict=True)])
    counts = np.array([np.bincount(stars, weights, 6)[1:] for stars in truth.T])
    by_star = np.sqrt(_ratio(squares, counts))
    return _mean(np.sqrt(_ratio(squares.sum(1), counts.sum(1)))), _mean(_mean(by_star, 1)), _mean(by_star, 0)


def confusion(truth: np.ndarray, stars: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """By aspect, true star and predicted star."""
    cells = (truth * 6 + stars).T
    return np.array([np.bincount(cell, weights, 36).reshape(6, 6)[1:, 1:] for cell in cells])


def class_figures(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Precision, recall and F1 by aspect and star. A star that is true but never predicted has precision 0."""
    hits, true, predicted = matrices.diagonal(0, 1, 2), matrices.sum(2), matrices.sum(1)
    precision = np.where((predicted == 0) & (true > 0), 0, _ratio(hits, predicted))
    return precision, _ratio(hits, true), _ratio(2 * hits, true + predicted)


def macro_f1(truth: np.ndarray, stars: np.ndarray, weights: np.ndarray) -> float:
    return _mean(_mean(class_figures(confusion(truth, stars, weights))[2], 1))


def summarise(
    truth: np.ndarray, stars: np.ndarray, scores: np.ndarray, weights: np.ndarray, minority: tuple[int, ...]
) -> dict[str, Any]:
    """Every figure for one rater, with 95% bootstrap intervals over texts for the headline ones."""
    rare = np.isin(_LEVELS, minority)

    def headlines(weights: np.ndarray) -> dict[str, float]:
        found = confusion(truth, stars, weights)[:, rare]
        return {
            **dict(zip(("score_micro", "score_macro"), rmse(truth, scores, weights), strict=False)),
            **dict(zip(("star_micro", "star_macro"), rmse(truth, stars, weights), strict=False)),
            "macro_f1": macro_f1(truth, stars, weights),
            "minority_recall": _mean(_ratio(found[:, :, rare].sum((1, 2)), found.sum((1, 2)))),
        }

    random = np.random.default_rng(0)
    draws = (np.bincount(random.integers(len(truth), size=len(truth)), minlength=len(truth)) for _ in range(_RESAMPLES))
    resampled = [headlines(weights * draw) for draw in draws]
    matrices = confusion(truth, stars, weights)
    precision, recall, f1 = (_mean(figure, 0) for figure in class_figures(matrices))
    figures: dict[str, Any] = {}
    for name, value in headlines(weights).items():
        spread = [each[name] for each in resampled if not np.isnan(each[name])]
        low, high = np.percentile(spread, [2.5, 97.5]) if spread else (np.nan, np.nan)
        figures[name] = {"value": _plain(value), "low": _plain(low), "high": _plain(high)}
    by_star = {
        "score_rmse": rmse(truth, scores, weights)[2],
        "star_rmse": rmse(truth, stars, weights)[2],
        "precision": precision,
        "recall": recall,
        "f1": f1,
    }
    figures["by_star"] = {name: [_plain(value) for value in values] for name, values in by_star.items()}
    figures["confusion"] = matrices.sum(0).round(1).tolist()
    return figures


def diffusion_error(truth: np.ndarray, scores: np.ndarray, groups: list[Any]) -> float:
    """Mean distance, in points, between each group's predicted index and the respondents' own."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    index = np.array([numbers[group] for group in groups])
    return round(float(np.abs(np.bincount(index, scores - truth) / np.bincount(index)).mean() * 25), 4)


def _plain(value: Any) -> float | None:
    return None if np.isnan(value) else round(float(value), 4)
