"""The tourism test split from broker to SQL. The data is not part of the project, so these skip without it."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import redis

from tests.support.llm import answer
from tests.support.system import until
from training.rating.metrics import rmse

DATA = Path(__file__).parents[3] / "shared" / "data"
ASPECTS = ["総合", "サービス", "交通"]

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs the tourism reviews in ../shared/data")


@pytest.fixture(scope="module")
def reviews():
    with gzip.open(DATA / "tourism-reviews.jsonl.gz") as lines:
        return [review for review in map(json.loads, lines) if review["split"] == "test"]


def xadd(system, reviews):
    with redis.Redis.from_url(system.env["HYOBAN_BROKER_URL"]) as client, client.pipeline(False) as pipeline:
        for review in reviews:
            pipeline.xadd("hyoban:inbox", {"json": json.dumps(review)})
        pipeline.execute()
        until(lambda: not client.xlen("hyoban:inbox"))
    until(lambda: not system.value("SELECT sum(waiting) FROM backlog"), 600)


def test_two_encoders_score_each_review_once_accurately_and_as_score_does(system, reviews):
    system.start_all()
    system.start("worker", "--queues", "encoder")
    xadd(system, reviews)
    rows = system.sql("SELECT id, aspect, star, score, scored_at FROM ratings ORDER BY id, aspect")
    assert len(rows) == 3 * len(reviews) == 3 * system.value("SELECT count(*) FROM profiles") == 3 * 5211

    stored = {(row.id, row.aspect): row for row in rows}
    truth = np.array([[review["ratings"].get(aspect, 0) for aspect in ASPECTS] for review in reviews])
    scores = np.array([[stored[review["id"], aspect].score for aspect in ASPECTS] for review in reviews])
    micro, macro, _ = rmse(truth, scores, np.ones(len(reviews)))
    assert micro <= 0.72 and macro <= 1.03

    xadd(system, reviews)
    assert system.sql("SELECT id, aspect, star, score, scored_at FROM ratings ORDER BY id, aspect") == rows

    printed = map(json.loads, system.run("score", "-", input="\n".join(map(json.dumps, reviews))).stdout.splitlines())
    stars = {(line["id"], aspect): rating["star"] for line in printed for aspect, rating in line["ratings"].items()}
    assert stars == {key: row.star for key, row in stored.items()}


def test_a_replayed_first_pass_is_final_on_low_stars_only(system, reviews, llm):
    lines = (DATA / "tourism-first-pass.jsonl").read_text(encoding="utf-8").splitlines()
    saved = {row["id"]: row["stars"] for row in map(json.loads, lines)}
    by_text = {review["text"]: review for review in reviews if review["id"] in saved}
    llm.respond = lambda request: answer(request, saved[by_text[request.text]["id"]])
    system.env |= llm.environment
    system.start_all()
    xadd(system, by_text.values())

    rows = system.sql("SELECT id, aspect, star, llm_star, decided_by FROM ratings")
    assert len(llm.requests) == 800 and len(rows) == 2400
    for row in rows:
        assert row.llm_star == saved[row.id][row.aspect]
        if row.llm_star <= 2:
            assert (row.decided_by, row.star) == ("llm", row.llm_star)
        else:
            assert row.decided_by == "encoder" and row.star >= 3
