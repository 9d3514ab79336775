"""`evaluate`, `train gate` and `train fusion`."""

import json
import tomllib
from pathlib import Path

import pytest

from pipeline.messages import Message
from tests.support.llm import answer
from tests.training import tiny
from training.rating.data import split_of

ROWS = tiny.reviews()
TEST_ROWS = [row for row in ROWS if split_of(Message(**row)) == "test"]


def truthful(request):
    return answer(request, tiny.star_in(request.text))


def save_first_pass(rows, star=lambda true: true, weight=lambda true: 1):
    true = {row["id"]: row["ratings"]["総合"] for row in rows}
    saved = [{"id": id, "stars": {"総合": star(each)}, "weight": weight(each)} for id, each in true.items()]
    return tiny.write_lines("first-pass.jsonl", saved)


def paste(output):
    """The printed line goes under the kind's table."""
    config = Path("hyoban.toml")
    assert tomllib.loads(output)["kinds"].keys() == tomllib.loads(config.read_text())["kinds"].keys()
    config.write_text(config.read_text() + output.splitlines()[-1] + "\n")


def test_the_training_file_is_judged_by_its_test_split_beside_a_baseline(hyoban, model, reviews):
    result = hyoban.evaluate(reviews, "--model", model)
    assert (result["split"], result["texts"], list(result["raters"])) == ("test", len(TEST_ROWS), ["TF-IDF", "encoder"])
    assert result["raters"]["encoder"]["macro_f1"]["value"] == 1


def test_a_reordered_copy_of_the_training_file_shows_the_llm_no_training_row(hyoban, model, llm):
    renamed = [row | {"id": f"new-{row['id']}"} for row in reversed(ROWS)]
    llm.respond = truthful
    result = hyoban.evaluate(tiny.write_lines("copy.jsonl", renamed), "--model", model, env=llm.environment)
    assert sorted(request.text for request in llm.requests) == sorted(row["text"] for row in TEST_ROWS)
    assert result["raters"]["LLM"]["star_micro"]["value"] == result["raters"]["cascade"]["star_micro"]["value"] == 0


def test_a_new_file_is_judged_whole_unless_it_names_splits(hyoban, model, reviews):
    Path("new.csv").write_text("本文,評価\n海は最悪だ。,1\n山は最高だ。,★★★★★\n店は普通だ。,\n")
    result = hyoban.evaluate("new.csv", "--model", model)
    assert (result["split"], result["texts"], list(result["raters"])) == ("all", 2, ["encoder"])
    assert "TF-IDF" in hyoban.evaluate("new.csv", "--model", model, "--baseline", reviews)["raters"]
    Path("new.csv").write_text("本文,評価,分割\n海は最悪だ。,1,学習\n山は最高だ。,5,テスト\n")
    assert hyoban.evaluate("new.csv", "--model", model)["texts"] == 1


def test_saved_stars_are_weighted_and_the_tables_show_the_figures_of_the_json(hyoban, model, reviews):
    rows = [next(row for row in TEST_ROWS if row["ratings"]["総合"] == star) for star in (1, 5)]
    saved = save_first_pass(rows, star=lambda true: 2 if true == 1 else 3, weight=lambda true: true)
    arguments = [reviews, "--model", model, "--first-pass", saved]
    raters = hyoban.evaluate(*arguments)["raters"]
    assert raters["LLM"]["star_micro"]["value"] == pytest.approx(((1 * 1 + 5 * 4) / 6) ** 0.5, abs=1e-4)
    assert raters["cascade"]["by_star"]["star_rmse"] == [1, None, None, None, 0]
    tables = hyoban("evaluate", *arguments).stdout
    for shown in ("2 texts (test)", "RMSE of score", "1.871 (", "Precision", "Confusion: cascade", "TF-IDF"):
        assert shown in tables


def test_an_llm_alone_is_evaluated_on_aspects_that_have_no_head(hyoban, model, llm):
    hyoban.configure(aspects=["風呂"], model=model)
    tiny.write_lines("bath.jsonl", [{"id": 1, "text": "湯は最悪だ。", "ratings": {"風呂": 1}}])
    assert list(hyoban.evaluate("bath.jsonl", env=llm.environment)["raters"]) == ["LLM", "cascade"]
    hyoban.refuses("no head for 風呂", "evaluate", "bath.jsonl")
    hyoban.refuses("a gate needs a head", "train", "gate", "bath.jsonl")


def test_the_watchers_files_train_an_index_and_give_its_error(hyoban, base):
    Path("survey").mkdir()
    for month in (1, 2, 3):
        lines = ["　２．東北,,,,", "分野,,景気の先行き判断,業種・職種,景気の先行きに対する判断理由"]
        for row in ROWS[month - 1 :: 3] + tiny.reviews(50, stars=[1, 2, 3, 4, 5], seed=month):
            lines.append(f"家計動向関連,,{'×▲□○◎'[row['ratings']['総合'] - 1]},旅館（経営者）,・{row['text']}")
        Path(f"survey/20240{month}_watcher5.csv").write_bytes("\n".join(lines).encode("cp932"))
    hyoban.train("survey", base(), "out", "--goal", "index", "--epochs", 3)
    assert json.loads(Path("out/manifest.json").read_bytes())["heads"]["景気"]["prior_power"] == 0
    result = hyoban.evaluate("survey", "--model", "out")
    assert result["split"] == "test" and result["raters"]["encoder"]["diffusion_error"]["by_month"] < 3
    assert "Diffusion index" in hyoban("evaluate", "survey", "--model", "out").stdout


def test_a_printed_gate_and_fusion_work_in_the_configuration(hyoban, model, reviews, llm):
    hyoban.configure(model=model)
    paste(hyoban("train", "gate", reviews, "--recall", 1).stdout)
    paste(hyoban("train", "fusion", reviews, "--first-pass", save_first_pass(ROWS)).stdout)
    llm.respond = truthful
    dev = [row for row in ROWS if split_of(Message(**row)) == "dev"]
    ratings = hyoban.score([row["text"] for row in dev], env=llm.environment)
    stars = [row["ratings"]["総合"] for row in dev]
    found = [(each["総合"]["star"], each["総合"]["decided_by"]) for each in ratings]
    assert found == [(star, "fusion" if star <= 2 else "local") for star in stars]

    result = hyoban.evaluate(reviews, "--split", "dev", "--first-pass", "first-pass.jsonl")
    assert result["llm_calls_skipped"] == pytest.approx(1 - len(llm.requests) / len(dev), abs=1e-4)
    errors = [(each["総合"]["score"] - star) ** 2 for each, star in zip(ratings, stars, strict=True)]
    assert result["raters"]["configured"]["score_micro"]["value"] == pytest.approx(
        (sum(errors) / len(dev)) ** 0.5, abs=1e-3
    )


def test_a_fusion_gives_a_useless_llm_no_weight(hyoban, model, reviews):
    saved = save_first_pass(ROWS, star=lambda true: 6 - true)
    output = hyoban("train", "fusion", reviews, "--model", model, "--first-pass", saved).stdout
    assert tomllib.loads(output)["kinds"]["review"]["fusion"]["llm_weight"] == 0


@pytest.mark.parametrize(
    ("fault", "arguments"),
    [
        ("line 1: stars.総合", ["evaluate", "--first-pass", "bad.jsonl"]),
        ("cover no row", ["evaluate", "--first-pass", "other.jsonl"]),
        ("no row has a rating for 景気", ["evaluate", "--kind", "economy"]),
        ("a fusion needs an LLM's stars", ["train", "fusion"]),
        ("either a FILE or --from-db", ["train", "gate", "--from-db"]),
    ],
)
def test_bad_input_gives_one_line(hyoban, model, reviews, fault, arguments):
    tiny.write_lines("bad.jsonl", [{"id": 1, "stars": {"総合": 6}}])
    tiny.write_lines("other.jsonl", [{"id": "x", "stars": {"総合": 1}}])
    hyoban.refuses(fault, *arguments, reviews, "--model", model)
