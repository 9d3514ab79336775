import json
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner, Result

from hyoban.commands.train_profile import profile
from pipeline.errors import HyobanError
from pipeline.messages import Message
from pipeline.models import CARD, MANIFEST, content_hash
from pipeline.profile_manifest import load_manifest
from pipeline.profiler import Profiler
from training.profile import search
from training.profile.calibration import blends
from training.profile.corpora import Example, build, draw
from training.profile.evaluation import Band, accuracy_by_length
from training.profile.readings import characteristic_words

PLACES = ["東京", "大阪", "京都", "奈良", "福岡", "札幌", "仙台", "横浜", "神戸", "金沢"]
TIMES = ["春", "夏", "秋", "冬", "朝", "夜"]
ENDINGS = {
    "規約": "規定により契約を解除するものとする。",
    "苦情": "騒音がひどくて腹が立った。",
    "雑談": "ケーキ食べたいよね！",
    "天気": "雨が降るでしょう。",
}
THREE = ["規約.jsonl", "苦情.jsonl", "雑談.jsonl"]


def synthetic(name: str, count: int = 60, split: str | None = None) -> list[Message]:
    texts = [f"{time}の{place}、{ENDINGS[name]}" for time, place in product(TIMES, PLACES)]
    return [Message(id=str(n), text=text, meta={"split": split}) for n, text in enumerate(texts[:count])]


@pytest.fixture(autouse=True)
def corpora(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    # The first learns next to nothing, so good results also show that the search picks the better one.
    monkeypatch.setattr(search, "SETTINGS", [search.Setting(1, 1e-6, 0), search.Setting(2, 0.5, 0.25)])
    for name in ENDINGS:
        Path(f"{name}.jsonl").write_text("".join(json.dumps({"text": m.text}) + "\n" for m in synthetic(name)))


def train(*arguments: str, out: str = "model") -> Result:
    app = typer.Typer()
    app.command()(profile)
    return CliRunner().invoke(app, [*arguments, "--out", out], catch_exceptions=False)


def labels(*texts: str) -> list[str | None]:
    return [found.label for found in Profiler("model").profile(texts)]


def test_a_model_answers_in_the_users_names_and_carries_their_traits_and_credits() -> None:
    Path("about.toml").write_text('notice = "Ours."\n[corpora.terms]\nstance = "neutral"\nsource = "Synthetic."')
    result = train("terms=規約.jsonl", "苦情.jsonl", "雑談.jsonl", "天気.jsonl", "--about", "about.toml")
    assert result.exit_code == 0
    assert labels(*ENDINGS.values()) == ["terms", "苦情", "雑談", "天気"]
    terms = Profiler("model").corpora["terms"]
    assert (terms.stance, terms.logic) == ("neutral", None)
    assert "契約" in terms.words
    card = Path("model", CARD).read_text(encoding="utf-8")
    assert result.stdout == card
    for fact in ("144 train, 48 dev and 48 test", "Test accuracy is **1.0000**", "**terms**: Synthetic.", "Ours."):
        assert fact in card


def test_two_phases_set_one_corpus_apart_and_a_flat_model_replaces_them_cleanly() -> None:
    train(*THREE, "--method", "two-phase", "--apart", "規約")
    groups = [phase.groups for phase in load_manifest(Path("model")).phases]
    assert groups == [[["苦情", "雑談"], ["規約"]], [["苦情"], ["雑談"]]]
    assert labels(*list(ENDINGS.values())[:3]) == ["規約", "苦情", "雑談"]
    train(*THREE, "--method", "3-label")
    assert {path.name for path in Path("model").iterdir()} == {CARD, MANIFEST, "phase-1.bin"}


@pytest.mark.parametrize(("variant", "expected"), [("nouns", ["苦情", None]), ("no-nouns", [None, "苦情"])])
def test_a_variant_reads_only_its_own_words_when_serving(variant: str, expected: list[str | None]) -> None:
    train(*THREE, "--variant", variant)
    assert labels("騒音", "がひどくて") == expected


def test_the_seed_decides_the_model() -> None:
    for out, seed in (("a", "7"), ("b", "7"), ("c", "8")):
        train(*THREE, "--seed", seed, out=out)
    assert content_hash(Path("a")) == content_hash(Path("b")) != content_hash(Path("c"))


def test_clusters_can_be_fitted_on_unlabelled_texts_or_left_out() -> None:
    train(*THREE, "--cluster-on", "雑談.jsonl", "--clusters", "2")
    assert [centre[2] > 0.5 for centre in load_manifest(Path("model")).clusters] == [True, True]
    train(*THREE, "--clusters", "0")
    assert Profiler("model").profile(["騒音"])[0].cluster is None


def test_a_bad_row_is_reported_and_the_rest_is_trained_on() -> None:
    with Path("苦情.jsonl").open("a") as file:
        file.write("{broken\n")
    result = train(*THREE)
    assert result.exit_code == 1
    assert "1 row(s) left out" in result.stderr
    assert labels(ENDINGS["苦情"]) == ["苦情"]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (THREE[:1], "at least two"),
        ([*THREE, "規約=天気.jsonl"], "two corpora are named 規約"),
        ([*THREE, "a+b=天気.jsonl"], "corpus name 'a[+]b'"),
        ([*THREE, "a="], "no file follows"),
        ([*THREE, "a=absent.jsonl"], "absent.jsonl"),
        ([*THREE[:2], "--method", "two-phase"], "at least three"),
        ([*THREE, "--method", "two-phase", "--apart", "x"], "x is not one of"),
        ([*THREE, "--apart", "規約"], "belongs to --method two-phase"),
        ([*THREE, "--about", "absent.toml"], "cannot be read as TOML"),
    ],
)
def test_a_mistaken_command_is_refused_with_the_reason(arguments: list[str], reason: str) -> None:
    with pytest.raises(HyobanError, match=reason):
        train(*arguments)


def test_another_models_folder_is_not_overwritten() -> None:
    Path(MANIFEST).write_text('{"type": "rating"}')
    with pytest.raises(HyobanError, match="something other than a profile model"):
        train(*THREE, out=".")
    assert Path(MANIFEST).read_text() == '{"type": "rating"}'


def test_corpora_are_cut_to_the_smallest_and_split_6_2_2_without_repeats() -> None:
    data = build({"a": synthetic("規約") * 2, "b": [*synthetic("苦情", 20), Message(id="x", text="🎉")]}, "all", 100, 1)
    for split, size in ((data.train, 12), (data.dev, 4), (data.test, 4)):
        assert Counter(example.corpus for example in split) == {"a": size, "b": size}
    assert len({tuple(example.words) for example in data.train + data.dev + data.test}) == 40


def test_rows_keep_their_own_split() -> None:
    marked = synthetic("規約", 10, "train") + synthetic("雑談", 7, "Validation") + synthetic("天気", 3, "test")
    data = build({"a": marked, "b": synthetic("苦情")}, "all", 100, 1)
    assert ["ケーキ" in example.words for example in data.dev if example.corpus == "a"] == [True] * 7
    assert ["雨" in example.words for example in data.test if example.corpus == "a"] == [True] * 3


@pytest.mark.parametrize(
    ("count", "split", "reason"),
    [(9, None, "has 9 distinct texts"), (60, "train", "no text is in the dev split"), (60, "x", "split must be")],
)
def test_a_corpus_that_cannot_be_split_is_named(count: int, split: str | None, reason: str) -> None:
    with pytest.raises(HyobanError, match=f"corpus b: .*{reason}"):
        build({"a": synthetic("規約"), "b": synthetic("苦情", count, split)}, "all", 100, 1)


def test_the_draw_does_not_depend_on_the_order_of_the_file() -> None:
    messages = synthetic("規約")
    assert draw(messages, 10, 1) == draw(messages[::-1], 10, 1) == draw(messages, 60, 1)[:10] != draw(messages, 10, 2)


def test_a_blends_truth_is_each_corpus_share_of_its_words() -> None:
    mixed = blends([Example("a", ["a"] * 3, 3), Example("b", ["b"], 1)] * 20, ["a", "b"], 1)
    assert mixed.truth[:, 0] == pytest.approx([words.count("a") / len(words) for words in mixed.texts])
    assert any(0 < share < 1 for share in mixed.truth[:, 0])


def test_balanced_accuracy_by_band_exposes_a_model_that_only_sees_length() -> None:
    examples = [Example(name, [], length) for names, length in (("aaaab", 5), ("bbbba", 50)) for name in names]
    overall, bands = accuracy_by_length(np.array([[1.0, 0]] * 5 + [[0, 1.0]] * 5), examples, ["a", "b"])
    assert overall.accuracy == 0.8
    assert bands == [Band(5, 5, [4, 1], 0.8, 0.5), Band(50, 50, [1, 4], 0.8, 0.5)]


def test_characteristic_words_are_neither_shared_nor_rare_nor_punctuation() -> None:
    own = [Example("a", ["騒音", "です", "！"], 0)] * 5 + [Example("a", ["山田", "です"], 0)]
    assert characteristic_words([*own, Example("b", ["です"], 0)], "a") == ["騒音"]
