"""The shipped models, on synthetic texts."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.encoder import compiled
from pipeline.encoder.ngrams import buckets
from pipeline.encoder.rater import Rater
from pipeline.encoder.windows import Framing, Windower
from pipeline.messages import Message
from pipeline.models import STARTERS, locate
from pipeline.offline import OfflineChain
from pipeline.settings import Settings

PRAISE = "景色が素晴らしく、スタッフも親切で最高でした。また来たいです。"
COMPLAINT = "最悪でした。店員の態度が悪く、部屋も汚くて、二度と行きません。"


@pytest.fixture(scope="module")
def score():
    chain = OfflineChain(Settings(_env_file=None, llm_model=None))

    def score(*texts, kind="review"):
        scored = chain.score(Message(id=str(row), text=text, kind=kind) for row, text in enumerate(texts))
        return [each.ratings[0].score for each in scored]

    return score


def test_praise_and_complaints_are_told_apart(score):
    praise, complaint, english = score(PRAISE, COMPLAINT, "Terrible. The room was dirty and the staff were rude.")
    assert praise > 4.5 and complaint < 2.5 and english < 3.5


def test_the_economy_starter_reads_the_trend(score):
    up, down = score(
        "来客数が増え、売上も前年を大きく上回っている。", "受注が激減し、売上も大幅に落ち込んでいる。", kind="economy"
    )
    assert up > 3.5 and down < 2.2


def test_a_complaint_at_the_end_of_a_long_text_is_read(score):
    filler = "先週の土曜日に家族四人で車で出かけ、昼過ぎに到着して館内を順に回りました。" * 15
    good, bad = score(filler + PRAISE * 2, filler + COMPLAINT * 2)
    assert bad < good - 0.2


@pytest.mark.parametrize(
    "noise", ["\0", "</s>", "[SEP]", "__label__C", " " * 15_000, "\ufffd"], ids=lambda noise: repr(noise[:10])
)
def test_nothing_hides_the_text_that_follows_it(score, noise):
    assert score(f"行きました。{noise}{COMPLAINT}")[0] < 3


def test_widths_and_entities_do_not_change_a_score(score):
    assert len(set(score("サービスが悪い…", "ｻｰﾋﾞｽが悪い&hellip;"))) == 1


def test_extreme_texts_are_scored(score):
    assert all(1 <= value <= 5 for value in score("😀", "\u200b", "\ufdfa" * 2_000, "w" * 20_000))


def test_a_score_does_not_depend_on_its_batch(score):
    texts = [((PRAISE + COMPLAINT) * 9)[length % 7 : length] for length in range(8, 500, 11)]
    assert score(*texts) == [score(text)[0] for text in texts]


def test_int8_stays_close_to_fp32():
    texts = [PRAISE, COMPLAINT, "駐車場が狭かったが、料理はおいしかった。", PRAISE * 8]
    fast, exact = (
        Rater(locate("starter:review"), Settings(device="cpu", precision=precision)) for precision in ("auto", "fp32")
    )
    assert (fast.runtime.description, exact.runtime.description) == ("cpu int8", "cpu fp32")
    assert np.abs(fast.probabilities(texts) - exact.probabilities(texts)).max() < 0.06


def test_int8_is_not_used_where_it_disagrees(monkeypatch):
    monkeypatch.setattr(compiled, "_MOST_INT8_ERROR", 0.001)
    assert Rater(locate("starter:review"), Settings(device="cpu")).runtime.description == "cpu fp32"


def test_kernels_whose_results_depend_on_the_packing_are_not_used(monkeypatch):
    run_block = compiled.CompiledRuntime._run_block

    def drift(self, block):
        return run_block(self, block) + 1e-6 * np.arange(block.shape[2])[:, None]

    monkeypatch.setattr(compiled.CompiledRuntime, "_run_block", drift)
    assert Rater(locate("starter:review"), Settings(device="cpu")).runtime.description == "cpu fp32"


def test_the_starters_are_small_and_hold_no_pickle():
    files = [path for path in STARTERS.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} <= {".json", ".md", ".safetensors", ".bin", ".toml"}
    assert sum(path.stat().st_size for path in files) < 30_000_000


@given(st.lists(st.integers(0, 50), min_size=1, max_size=100))
def test_windows_hold_every_token_once_and_no_special_one(ids):
    windower = Windower(lambda texts: [ids], Framing([0], [2], [0, 1, 2, 3], unknown=3, padding=1), window=10)
    windows = windower.split(windower.tokens(["any"])[0])
    assert [token for window in windows for token in window[1:-1]] == [max(token, 3) for token in ids]
    assert all(len(window) <= 10 and (window[0], window[-1]) == (0, 2) for window in windows)


@given(st.lists(st.text("あいa😀", max_size=6), min_size=1, max_size=4))
def test_each_distinct_ngram_has_one_bucket(texts):
    owners, _ = buckets(texts, bits=40)
    framed = [f"^{text}$" for text in texts]
    distinct = [{text[at : at + size] for size in range(1, 5) for at in range(len(text))} for text in framed]
    assert np.bincount(owners).tolist() == [len(grams) for grams in distinct]


def test_the_review_starter_carries_over_to_longer_hotel_reviews(score):
    """The texts are synthetic and model-labelled: a guard against regressions, not a measure of accuracy."""
    lines = Path(__file__).with_name("synthetic_hotels.jsonl").read_text(encoding="utf-8").splitlines()
    reviews = [json.loads(line) for line in lines]
    scores = np.array(score(*(review["text"] for review in reviews)))
    stars = np.array([review["ratings"]["総合"] for review in reviews])
    assert np.corrcoef(scores, stars)[0, 1] > 0.85
    assert scores[stars == 1].max() < scores[stars >= 4].min()
