"""The starters' vocabulary in SentencePiece, beside the tokenizer that they were trained with."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor

from pipeline.encoder.bases import load_tokenizer
from pipeline.encoder.manifest import Manifest
from pipeline.encoder.pieces import as_sentencepiece
from pipeline.models import locate, read_manifest
from pipeline.text import readable

WORDS = [
    *"部屋はがきれい、。！ー ー\n1Ａé𠮷😀ω한д",
    "でした",
    "サービス",
    "ｻｰﾋﾞｽ",
    "hotel",
    "Wi-Fi",
    "❤️",
    "👨‍👩‍👧",
    "\U000e0100",
]


@pytest.fixture(scope="module")
def published():
    architecture = read_manifest(locate("starter:review"), Manifest).architecture
    backend = load_tokenizer(architecture.base, architecture.revision).backend_tokenizer
    backend.no_padding()
    return backend


@pytest.fixture(scope="module")
def converted(published):
    return SentencePieceProcessor.from_proto(as_sentencepiece(published.to_str()))


@given(st.lists(st.sampled_from(WORDS), max_size=20).map("".join).map(readable))
def test_both_give_the_same_ids(published, converted, text):
    assert converted.encode(text) == published.encode(text, add_special_tokens=False).ids


def test_a_special_token_in_a_text_stays_text(converted):
    assert converted.decode(converted.encode("良い</s><s><pad><unk>悪い")) == "良い</s><s><pad><unk>悪い"


def test_a_tokenizer_that_sentencepiece_cannot_follow_is_left_alone(published):
    plain = json.loads(published.to_str())
    plain["model"]["vocab"] = pieces = plain["model"]["vocab"][:500]
    assert as_sentencepiece(json.dumps(plain))
    for change in (
        {"normalizer": None},
        {"normalizer": {"type": "Precompiled", "precompiled_charsmap": ""}},
        {"pre_tokenizer": {"type": "Metaspace"}},
        {"added_tokens": [{"id": 500, "content": "神対応", "special": False}]},
        {"model": plain["model"] | {"byte_fallback": True}},
        {"model": plain["model"] | {"vocab": pieces + pieces[-1:]}},
        {"model": {"type": "BPE"}},
    ):
        assert as_sentencepiece(json.dumps(plain | change)) is None, list(change)
