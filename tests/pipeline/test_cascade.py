import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.cascade import Estimate, decide
from pipeline.encoder.manifest import Head
from pipeline.kinds import Fusion, Kind

KIND = Kind(aspects=("総合",))
HEAD = Head(prior=[0.01, 0.04, 0.09, 0.25, 0.61], prior_power=0.5)
ESTIMATE = Estimate([0.3, 0.2, 0.3, 0.1, 0.1], HEAD)


def test_a_minority_star_from_the_llm_is_final():
    assert decide(KIND, 2, ESTIMATE) == (2, 2.0, "llm")


def test_any_other_star_is_re_rated_within_the_majority():
    assert decide(KIND, 5, ESTIMATE) == (4, pytest.approx((0.9 + 0.4 + 0.5) / 0.5), "encoder")


def test_with_no_head_the_llms_star_stands():
    assert decide(KIND, 4, None) == (4, 4.0, "llm")


def test_with_no_llm_the_encoder_decides_over_all_five_corrected_for_imbalance():
    weights = [0.3 / 0.1, 0.2 / 0.2, 0.3 / 0.3, 0.1 / 0.5, 0.1 / 0.61**0.5]
    score = sum(weight * star for star, weight in enumerate(weights, 1)) / sum(weights)
    assert decide(KIND, None, ESTIMATE) == (2, pytest.approx(score), "local")


def test_a_fusion_weighs_both():
    kind = Kind(aspects=("総合",), fusion=Fusion(llm_weight=0.25, prior_power=0, shift=0.1))
    assert decide(kind, 5, ESTIMATE) == (3, pytest.approx(0.25 * 5 + 0.75 * 2.5 + 0.1), "fusion")


@given(st.lists(st.floats(1e-20, 1), min_size=5, max_size=5), st.sets(st.integers(1, 5), max_size=4), st.integers(1, 5))
def test_a_star_is_a_minority_one_exactly_when_the_llm_says_so(chances, minority, llm_star):
    star, score, _ = decide(Kind(aspects=("a",), minority=tuple(minority)), llm_star, Estimate(chances, HEAD))
    assert (star in minority) == (llm_star in minority)
    assert 1 <= round(score, 4) <= 5


def test_an_index_head_stretches_the_score_and_weighs_the_star():
    head = Head(prior=[0.2] * 5, stretch=1.5, star_weights=[1, 1, 1, 1, 4])
    assert decide(KIND, None, Estimate([0.3, 0.2, 0.3, 0.1, 0.1], head)) == (5, pytest.approx(2.25), "local")
