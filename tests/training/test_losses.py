"""The appendix of the rating paper, in plain arithmetic."""

from math import exp, log, log10

import pytest
import torch

from training.rating.losses import LOSSES, focal

CHANCES = [[0.5, 0.2, 0.1, 0.1, 0.1], [0.05, 0.05, 0.2, 0.3, 0.4], [0.1, 0.1, 0.1, 0.1, 0.6]]
STARS = [1, 4, 5]
COUNTS = [2, 8, 20, 30, 40]
TRUE, RIVAL = [0.5, 0.3, 0.6], [0.2, 0.4, 0.1]

MSE = ((2.1 - 1) ** 2 + (3.95 - 4) ** 2 + (4.0 - 5) ** 2) / 3  # the expected stars are 2.1, 3.95 and 4.0
WEIGHTS = [log10((100 - own) / own + 1) for own in (2, 30, 40)]
ADJUSTED = 0.5 * 0.5 + 0.7 * 0.3 + 0.4 * 0.6
PAIRS = zip(TRUE, RIVAL, strict=True)
VALUES = {
    "mse": MSE,
    "wce": -sum(weight * log(true) for weight, true in zip(WEIGHTS, TRUE, strict=True)) / 3,
    "focal": -sum((1 - true) ** 3 * log(true) for true in TRUE) / 3,
    "dice": 1 - (2 * 1.4 + 1) / (0.25 + 0.09 + 0.36 + 3 + 1),
    "adl": 1 - (2 * ADJUSTED + 1) / (ADJUSTED + 3 + 1),
    "ranking": sum(log(1 + exp(2 * (0.5 - true))) + log(1 + exp(2 * (0.2 + rival))) for true, rival in PAIRS) / 3,
    "ordinal": -sum(map(log, TRUE)) / 3 + MSE,
}


def arguments(chances=CHANCES, stars=STARS):
    logits = (torch.tensor(chances).log() + 3).requires_grad_()
    return logits, torch.eye(5)[torch.tensor(stars) - 1], torch.tensor(COUNTS) / 100


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_has_the_value_of_its_formula(name):
    assert LOSSES[name](*arguments()).item() == pytest.approx(VALUES[name], abs=1e-5)


def test_a_reraters_focal_loss_has_the_power_2():
    assert focal(*arguments(), power=2).item() == pytest.approx(-sum((1 - p) ** 2 * log(p) for p in TRUE) / 3)


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_raises_the_true_star_and_lowers_a_wrong_favourite(name):
    logits, targets, prior = arguments([[0.6, 0.1, 0.1, 0.1, 0.1]], [5])
    LOSSES[name](logits, targets, prior).backward()
    assert logits.grad[0, 4] < 0 < logits.grad[0, 0]


def test_the_ranking_loss_is_lowest_for_a_sure_right_answer():
    answers = ([0.01, 0.01, 0.01, 0.01, 0.96], [0.2] * 5, [0.96, 0.01, 0.01, 0.01, 0.01])
    right, unsure, wrong = (LOSSES["ranking"](*arguments([chances], [5])).item() for chances in answers)
    assert right < unsure < wrong
