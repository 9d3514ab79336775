"""The rating paper's six losses, and the default one.

Each takes one aspect's logits and target distributions, both by text and star, and each star's share of the labels.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

FOCAL_POWER, RERATER_FOCAL_POWER = 3, 2
DICE_SMOOTHING = 1
RANKING_SCALE, RANKING_POSITIVE_MARGIN, RANKING_NEGATIVE_MARGIN = 2, 0.5, 0.2

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return -(targets * logits.log_softmax(-1)).sum(-1)


def _true_probability(logits: Tensor, targets: Tensor) -> Tensor:
    return (targets * logits.softmax(-1)).sum(-1)


def mse(logits: Tensor, targets: Tensor, prior: Tensor) -> Tensor:
    """Regression: the predicted value is the expected star, so that every loss trains the same heads."""
    stars = torch.arange(1, 6, dtype=logits.dtype, device=logits.device)
    return ((logits.softmax(-1) - targets) @ stars).square().mean()


def weighted_cross_entropy(logits: Tensor, targets: Tensor, prior: Tensor) -> Tensor:
    """The paper's weight, log10((all - own) / own + 1), is minus log10 of the star's share."""
    return _cross_entropy(logits, targets * -prior.log10()).mean()


def focal(logits: Tensor, targets: Tensor, prior: Tensor, power: float = FOCAL_POWER) -> Tensor:
    return ((1 - _true_probability(logits, targets)) ** power * _cross_entropy(logits, targets)).mean()


def dice(logits: Tensor, targets: Tensor, prior: Tensor) -> Tensor:
    true = _true_probability(logits, targets)
    return 1 - (2 * true.sum() + DICE_SMOOTHING) / (true.square().sum() + len(true) + DICE_SMOOTHING)


def self_adjusting_dice(logits: Tensor, targets: Tensor, prior: Tensor) -> Tensor:
    true = _true_probability(logits, targets)
    adjusted = ((1 - true) * true).sum()
    return 1 - (2 * adjusted + DICE_SMOOTHING) / (adjusted + len(true) + DICE_SMOOTHING)


def ranking(logits: Tensor, targets: Tensor, prior: Tensor) -> Tensor:
    """With the signs of dos Santos et al. (2015): the true star's probability is pushed up, its best rival's down."""
    probabilities = logits.softmax(-1)
    is_true = torch.nn.functional.one_hot(targets.argmax(-1), 5).bool()
    rival = probabilities.masked_fill(is_true, 0).amax(-1)
    return (
        softplus(RANKING_SCALE * (RANKING_POSITIVE_MARGIN - probabilities[is_true]))
        + softplus(RANKING_SCALE * (RANKING_NEGATIVE_MARGIN + rival))
    ).mean()


def ordinal(logits: Tensor, targets: Tensor, prior: Tensor) -> Tensor:
    """Cross-entropy, which gives honest probabilities, plus the squared error, which knows that stars are ordered."""
    return _cross_entropy(logits, targets).mean() + mse(logits, targets, prior)


LOSSES: dict[str, Loss] = {
    "ordinal": ordinal,
    "mse": mse,
    "wce": weighted_cross_entropy,
    "focal": focal,
    "dice": dice,
    "adl": self_adjusting_dice,
    "ranking": ranking,
}
