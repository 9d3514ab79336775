import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from pipeline.encoder.bases import load_network
from pipeline.encoder.manifest import NGRAMS, WEIGHTS, Manifest
from pipeline.models import CARD, MANIFEST, content_hash, read_manifest
from tests.training import tiny
from tests.training.tiny import UNSEEN
from training import loop
from training.rating import finetune


def stars(ratings, aspect="総合"):
    return [each[aspect]["star"] for each in ratings]


@pytest.fixture
def learners(monkeypatch):
    """What each run trained, with its dev items and how they are batched."""
    found = []

    def fit(learner, train, dev, collate, *rest):
        found.append((learner, collate(dev)))
        return loop.fit(learner, train, dev, collate, *rest)

    monkeypatch.setattr(finetune, "fit", fit)
    return found


def test_a_default_model_rates_unseen_texts_and_its_folder_holds_nothing_else(hyoban, model):
    hyoban.configure(model=model)
    assert stars(hyoban.score(UNSEEN)) == [1, 2, 3, 4, 5]
    assert {path.name for path in model.iterdir()} == {CARD, MANIFEST, NGRAMS, WEIGHTS, "base"}
    assert all("lora_" in name or name.startswith("heads.") for name in load_file(model / WEIGHTS))


def test_with_full_the_network_alone_learns_and_every_weight_is_stored(hyoban, base, reviews):
    Path("credit.md").write_text("Synthetic texts.")
    options = ["--full", "--plain", "--layers", 1, "--epochs", 8, "--credit", "credit.md"]
    result = hyoban.train(reviews, base(), "full", *options)
    assert "Synthetic texts." in result.stdout and "left" in result.stderr
    names = load_file(f"full/{WEIGHTS}").keys()
    assert "body.embeddings.word_embeddings.weight" in names and not any("layer.1." in name for name in names)
    assert not Path("full", NGRAMS).exists()
    hyoban.configure(model="full")
    assert stars(hyoban.score(UNSEEN)) == [1, 2, 3, 4, 5]


def test_merged_adapters_give_what_the_trained_network_gave(hyoban, base, reviews, learners, monkeypatch):
    for module in (loop, finetune):
        monkeypatch.setattr(module, "fastest_dtype", lambda device: torch.float32)
    hyoban.train(reviews, base("modernbert"), "out", "--epochs", 2, "--plain")
    [(learner, batch)] = learners
    merged, _ = load_network(Path("out"), read_manifest(Path("out"), Manifest))
    with torch.no_grad():
        found, expected = (each(batch["mask"], input_ids=batch["input_ids"]) for each in (merged, learner.network))
    assert any(weight.abs().max() > 0.01 for name, weight in learner.named_parameters() if "lora_B" in name)
    torch.testing.assert_close(found, expected, atol=0.02, rtol=0)


def test_the_checkpoint_with_the_lowest_dev_loss_is_kept(hyoban, base, learners):
    rows = tiny.reviews(160, stars=[1, 5])
    rows = [row | {"split": "train"} for row in rows[:128]] + [
        row | {"split": "dev", "ratings": {"総合": 6 - row["ratings"]["総合"]}} for row in rows[128:]
    ]
    log = hyoban.train(tiny.write_lines("contrary.jsonl", rows), base(), "out", "--epochs", 5, "--plain").stderr
    losses = [float(loss) for loss in re.findall(r"dev loss (\S+)", log)]
    [(learner, batch)] = learners
    assert len(losses) == 5 and losses[-1] > min(losses) + 1
    assert learner.eval()(**batch)["loss"].item() == pytest.approx(min(losses), abs=0.05)


def test_a_seed_fixes_the_model_even_through_an_interruption_within_an_epoch(
    hyoban, base, reviews, interrupt, monkeypatch
):
    monkeypatch.setattr(loop, "_MOST_STEPS_BETWEEN_CHECKPOINTS", 4)

    def train(out, seed=7):
        return hyoban.train(reviews, base(), out, "--epochs", 2, "--seed", seed)

    train("straight")
    interrupt(18, lambda: train("resumed"))
    assert not Path("resumed", MANIFEST).exists()
    hyoban.refuses("interrupted run with other", "train", "rating", reviews, "--base", base(), "--out", "resumed")
    assert "resuming from step 16" in train("resumed").stderr
    train("other", seed=8)
    assert content_hash(Path("straight")) == content_hash(Path("resumed")) != content_hash(Path("other"))


def test_a_run_that_stopped_after_its_last_step_is_finished(hyoban, base, reviews, monkeypatch):
    def fail(*_):
        raise OSError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(finetune, "save_file", fail)
        hyoban.train(reviews, base(), "out", "--epochs", 0.5)
    assert "resuming" in hyoban.train(reviews, base(), "out", "--epochs", 0.5).stderr
    assert Path("out", MANIFEST).is_file()


def test_any_aspects_are_learnt_from_a_csv_with_missing_labels(hyoban, base):
    with Path("hotel.csv").open("w", encoding="cp932", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["本文", "風呂", "価格"])
        for number, row in enumerate(tiny.reviews(stars=[1, 2, 3, 4, 5])):
            star = row["ratings"]["総合"]
            writer.writerow([row["text"], star if number % 3 else "", 6 - star if number % 4 else "-"])
    result = hyoban.train("hotel.csv", base(), "out", "--aspect", "風呂", "--aspect", "価格", "--epochs", 4)
    assert 'aspects = ["風呂", "価格"]' in result.stderr
    hyoban.configure("hotel", aspects=["価格", "風呂"], model="out")
    ratings = hyoban.score(UNSEEN, "--kind", "hotel")
    assert (stars(ratings, "風呂"), stars(ratings, "価格")) == ([1, 2, 3, 4, 5], [5, 4, 3, 2, 1])
    result = hyoban.evaluate("hotel.csv", "--kind", "hotel")
    assert result["split"] == "test" and result["raters"]["encoder"]["macro_f1"]["value"] > 0.9


def test_training_goes_on_from_a_model_of_the_same_shape_and_base(hyoban, base, reviews, model):
    start = ["--start-from", model, "--epochs", 0.2]
    hyoban.train(reviews, base(), "again", *start, "--learning-rate", 1e-9)
    before, after = (load_file(f"{folder}/{WEIGHTS}") for folder in (model, "again"))
    assert all(np.allclose(before[name], after[name], atol=1e-3) for name in before)
    train = ["train", "rating", reviews, "--out", "refused", *start]
    hyoban.refuses("has lora_rank 4, but this run has 8", *train, "--base", base(), "--lora-rank", 8)
    hyoban.train(reviews, base(), "shorter", *start, "--layers", 1)
    assert not any("layer.1." in name for name in load_file(f"shorter/{WEIGHTS}"))
    hyoban.refuses("another base", *train, "--base", base("ipadic"), "--lora-rank", 4)


def test_a_student_keeps_the_rank_of_the_model_that_it_starts_from(hyoban, base, reviews, model):
    hyoban.train(reviews, base(), "wide", "--layers", 1, "--lora-rank", 8, "--epochs", 0.2)
    options = ["--start-from", "wide", "--layers", 1, "--copies", 0, "--learning-rate", 1e-9]
    hyoban("train", "distill", model, reviews, "--out", "taught", *options)
    before, after = (load_file(f"{folder}/{WEIGHTS}") for folder in ("wide", "taught"))
    assert before.keys() == after.keys() and all(np.allclose(before[name], after[name], atol=1e-3) for name in before)


def test_a_student_with_fewer_layers_rates_as_its_teacher_does(hyoban, model):
    tiny.write_lines("texts-only.jsonl", [{"text": row["text"]} for row in tiny.reviews(seed=2)])
    options = ["--layers", 1, "--copies", 1, "--epochs", 2, "--learning-rate", 0.01]
    hyoban("train", "distill", model, "texts-only.jsonl", "--out", "student", *options)
    assert not any("layer.1." in name for name in load_file(f"student/{WEIGHTS}"))
    Path("student", NGRAMS).unlink()  # so that only the network answers
    hyoban.configure(model="student")
    scores = [each["総合"]["score"] for each in hyoban.score(UNSEEN)]
    assert np.corrcoef(scores, [1, 2, 3, 4, 5])[0, 1] > 0.9

    again = ["train", "distill", model, "texts-only.jsonl", "--start-from", "student", "--out", "again"]
    hyoban.refuses("has layers 1, but this run has 2", *again, "--layers", 2)
    hyoban(*again, "--layers", 1, "--copies", 0, "--learning-rate", 1e-9)
    before, after = (load_file(f"{folder}/{WEIGHTS}")["heads.weight"] for folder in ("student", "again"))
    assert np.allclose(before, after, atol=1e-3)


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        ("reads at most 128 tokens at once; lower --window", ["--window", 129]),
        ("is not empty", ["--out", "."]),
        ("is not empty", ["--out", "latin.md"]),
        ("train split has no rating for 風呂", ["--aspect", "風呂"]),
        ("either a FILE or --from-db", ["--from-db"]),
        ("not a folder", ["--base", "./missing"]),
        ("choose one", ["--majority-only", "--oversample"]),
        ("above 0", ["--epochs", "inf"]),
        ("not text in UTF-8", ["--credit", "latin.md"]),
        ("kind hotel is not one of", ["--kind", "hotel"]),
        ("diverged", ["--learning-rate", 1e30, "--epochs", 0.5]),
    ],
)
def test_a_bad_option_gives_one_line(hyoban, base, reviews, fault, options):
    Path("latin.md").write_bytes(b"caf\xe9")
    hyoban.refuses(fault, "train", "rating", reviews, "--base", base(), "--out", "out", *options)


@pytest.mark.parametrize(
    ("fault", "rows"),
    [
        ("split has no rating for 総合; add rows", tiny.reviews(1)),
        ("no row has a rating", [{"id": 1, "text": "宿"}]),
        ("no row has a rating", [{"id": 1, "text": "宿", "kind": "post"}, {"id": 2, "deleted": True}]),
        ("split must be train, dev or test", [tiny.reviews(1)[0] | {"split": "fold-1"}]),
        ("choose with --kind", [*tiny.reviews(1), {"id": 1, "text": "宿", "kind": "post"}]),
    ],
)
def test_unusable_rows_give_one_line(hyoban, base, fault, rows):
    hyoban.refuses(fault, "train", "rating", tiny.write_lines("rows.jsonl", rows), "--base", base(), "--out", "out")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("fault", "emptied", "removed"),
    [
        ("cannot be loaded", ["model.safetensors"], []),
        ("cannot be loaded", [], ["config.json"]),
        ("has no tokenizer", [], ["tokenizer.json", "tokenizer_config.json"]),
    ],
)
def test_a_damaged_base_gives_one_line(hyoban, base, reviews, fault, emptied, removed):
    shutil.copytree(base(), "damaged")
    for name in emptied:
        Path("damaged", name).write_bytes(b"")
    for name in removed:
        Path("damaged", name).unlink()
    hyoban.refuses(fault, "train", "rating", reviews, "--base", "damaged", "--out", "out")


def test_distilling_needs_a_rating_model_and_enough_texts(hyoban, model, reviews):
    hyoban.refuses("too few texts", "train", "distill", model, tiny.write_lines("1", tiny.reviews(1)), "--out", "out")
    hyoban.refuses("manifest.json", "train", "distill", "starter:profile", reviews, "--out", "out")
