import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.normalise import normalise
from pipeline.words import split_words

AWKWARD = st.lists(
    st.sampled_from(
        ["部屋", "が", "狭い", "。", "\n", "\0", "\ud800", "</s>", "__label__0", "(^_^)", "&amp;", "ﷺ", "ｶﾞ", "1"]
    )
    | st.text(max_size=4),
    max_size=20,
).map("".join)


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("詳細はhttps://example.com/a?b=1&c=2をどうぞ", "詳細はをどうぞ"),
        ("ｗｗｗ．ｅｘａｍｐｌｅ．ｃｏｍ を見た", "を見た"),
        ("宛先はtaro.y+a@example.co.jpです", "宛先はです"),
        ("@hotel_42 >>12 ありがとう", "ありがとう"),
    ],
)
def test_references_are_removed(raw: str, clean: str) -> None:
    assert normalise(raw) == clean


@pytest.mark.parametrize(
    "face",
    [
        "(^_^)",
        "(T_T)",
        "(ToT)",
        "m(_ _)m",
        "ヽ(・∀・)ノ",
        "（＾ｏ＾）",
        "(*´艸`*)",
        "(´・ω・`)",
        "orz",
        "😀",
        "👨‍👩‍👧",
        "♪☆",
    ],
)
def test_faces_and_emoji_are_removed(face: str) -> None:
    assert normalise(f"また来ます{face}") == "また来ます"


@pytest.mark.parametrize(
    ("inside", "kept"), [("笑", "笑"), ("土・日", "土日"), ("5%", "0"), ("バス・タクシー", "バスタクシー")]
)
def test_words_in_brackets_are_not_taken_for_faces(inside: str, kept: str) -> None:
    assert normalise(f"混む({inside})") == f"混む{kept}"


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("ＷｉＦｉとﾍﾞｯﾄﾞ", "wifiとベッド"),
        ("１２，８００円で3.5点", "0円で0点"),
        ("すごーーーーい!!!!!", "すごーい！！"),
        ("まだまだまだまだwwwww", "まだまだww"),
        ("いろいろ", "いろいろ"),
    ],
)
def test_widths_numbers_and_repeats_are_folded(raw: str, clean: str) -> None:
    assert normalise(raw) == clean


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("【朝食】は「和食」→満足、また来る？", "朝食は和食満足、また来る？"),
        ("①㈱山田のⅢ号館は広い㎡", "山田の号館は広い"),
        ("広いが，古い．", "広いが、古い。"),
        ("残念&hellip;", "残念。"),
    ],
)
def test_symbols_and_platform_dependent_characters_go_and_punctuation_stays(raw: str, clean: str) -> None:
    assert normalise(raw) == clean


@pytest.mark.parametrize("raw", ["", " \n", "。。！？", "ーー", "(^_^)/ 🎉！", "https://example.com", "\0\ud800"])
def test_a_text_without_a_word_becomes_empty(raw: str) -> None:
    assert normalise(raw) == ""


def test_variants_keep_nouns_or_everything_else() -> None:
    text = "駅が遠い!バスも3本"
    assert split_words(text) == ["駅", "が", "遠い", "！", "バス", "も", "0", "本"]
    assert split_words(text, "nouns") == ["駅", "バス", "0", "本"]
    assert split_words(text, "no-nouns") == ["が", "遠い", "！", "も"]


@pytest.mark.parametrize(
    "filler",
    [
        "\0",
        " ",
        "\n",
        "w",
        "ﷺ",
        "ヿ",
        "あ\t",
        "(^",
        "a@",
        "a.",
        "1,",
        "</s>",
        "__label__0 ",
        "abcdefghijk",
        "アイウエオカキクケコ",
    ],
)
def test_the_end_of_the_longest_text_is_reached_quickly(filler: str) -> None:
    started = time.process_time()
    words = split_words("良い" + filler * (19_990 // len(filler)) + " 最悪")
    assert (words[0], words[-1]) == ("良い", "最悪")
    assert time.process_time() - started < 1


def test_a_text_longer_than_one_piece_keeps_every_word() -> None:
    sentence = "部屋は広くて、窓から海が見えました。"
    assert split_words(sentence * 300) == split_words(sentence) * 300


@settings(max_examples=300, derandomize=True, deadline=None)
@given(AWKWARD)
def test_words_spell_the_normalised_text_and_hold_nothing_that_fasttext_reserves(text: str) -> None:
    words = split_words(text)
    assert "".join(words) == "".join(normalise(text).split())
    assert not re.search(r"[\s\0_<^]", "".join(words))
    assert sorted(split_words(text, "nouns") + split_words(text, "no-nouns")) == sorted(words)
