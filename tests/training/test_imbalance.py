"""The rating paper's re-rater and its comparators."""

import re
from pathlib import Path

import numpy as np
import pytest

from pipeline.encoder.manifest import Manifest
from pipeline.encoder.rater import Rater
from pipeline.messages import Message
from pipeline.models import read_manifest
from tests.support.llm import answer
from tests.training import tiny
from tests.training.tiny import UNSEEN
from training.rating.data import Examples, split_of


def examples(*stars):
    rows = [Message(id=str(row), text="宿", ratings=each) for row, each in enumerate(stars)]
    return Examples.labelled(rows, ["風呂", "食事"])


def counts(examples):
    return [np.bincount(stars, minlength=6)[1:].tolist() for stars in examples.stars.T]


def training_texts(result):
    return int(re.search(r"(\d+) texts to train on", result.stderr)[1])


@pytest.mark.parametrize(("minority", "options"), [([1, 2], ["--plain", "--loss", "mse"]), ([4, 5], [])])
def test_a_rerater_gives_only_majority_stars_and_leaves_the_rest_to_the_llm(
    hyoban, base, reviews, model, llm, minority, options
):
    hyoban.configure(minority=minority)
    result = hyoban.train(reviews, base(), "rerater", "--majority-only", "--epochs", 10, *options)
    assert "kind's `rerater`" in result.stdout and "set rerater = " in result.stderr

    llm.respond = lambda request: answer(request, star if (star := tiny.star_in(request.text)) in minority else 3)
    hyoban.configure(minority=minority, model=model, rerater="rerater")
    found = [(each["総合"]["star"], each["総合"]["decided_by"]) for each in hyoban.score(UNSEEN, env=llm.environment)]
    assert found == [(star, "llm" if star in minority else "encoder") for star in range(1, 6)]
    chances = Rater(Path("rerater"), hyoban.settings).probabilities(UNSEEN)
    assert chances[..., np.array(minority) - 1].max() < 1e-12
    assert hyoban.evaluate(reviews, env=llm.environment)["raters"]["cascade"]["star_micro"]["value"] == 0
    hyoban.refuses("a gate needs a model of all five", "train", "gate", reviews, "--model", "rerater")


def test_a_half_star_on_the_border_goes_wholly_to_the_majority():
    kept = examples({"風呂": 2.5, "食事": 1}, {"風呂": 2}, {"食事": 3.5}).only([3, 4, 5])
    assert kept.targets.tolist() == [[[0, 0, 1, 0, 0], [0] * 5], [[0] * 5, [0, 0, 0.5, 0.5, 0]]]


def test_oversampling_lifts_each_aspect_to_its_rarest_majority_star_and_leaves_the_others_alone():
    given = examples({"風呂": 1, "食事": 5}, *[{"風呂": 4, "食事": 5}] * 3, *[{"風呂": 5, "食事": 3}] * 6, {"食事": 2})
    assert counts(given.oversample([1, 2], seed=0)) == [[3, 0, 0, 3, 6], [0, 4, 6, 0, 4]]


@pytest.mark.parametrize(("options", "share"), [(["--plain"], (0.15, 0.22)), ([], (0.05, 0.12))])
def test_after_oversampling_a_heads_prior_is_the_one_that_its_probabilities_follow(
    hyoban, base, reviews, options, share
):
    hyoban.train(reviews, base(), "out", "--oversample", "--epochs", 0.2, *options)
    assert share[0] < read_manifest(Path("out"), Manifest).heads["総合"].prior[0] < share[1]


def test_extra_adds_only_minority_stars_and_never_a_held_out_text(hyoban, base, reviews):
    rows = tiny.reviews()
    held_out = [row for row in rows if split_of(Message(**row)) != "train"]
    fresh = [
        {"id": star, "text": f"海は{verdict}。", "ratings": {"総合": star}} for star, verdict in tiny.VERDICTS.items()
    ]
    marked = {"id": "t", "text": "山は最悪だ。", "ratings": {"総合": 1}, "split": "test"}
    tiny.write_lines("extra.jsonl", [*held_out, *fresh, marked])
    result = hyoban.train(reviews, base(), "out", "--extra", "extra.jsonl", "--epochs", 0.2, "--plain")
    assert training_texts(result) == len(rows) - len(held_out) + 2
    tiny.write_lines("extra.jsonl", fresh[2:])
    hyoban.refuses("--extra has no training row", "train", "rating", reviews, "--extra", "extra.jsonl", "--out", "b")
