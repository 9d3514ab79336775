import re
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from pipeline.encoder.bases import load_tokenizer
from pipeline.encoder.windows import Framing, Windower
from pipeline.messages import Message
from pipeline.models import CARD, content_hash
from tests.training import tiny
from training.pretrain.corpus import FOLLOWS, IGNORED, REPLACED, Corpus, paired_sequences
from training.pretrain.objective import Masker
from training.rating.data import split_of

SMALL = ["--layers", 1, "--hidden-size", 64, "--vocabulary", 100, "--learning-rate", 0.003, "--batch-size", 16]


def losses(card, task):
    """Before and after."""
    return [float(value) for value in re.search(rf"\| {task} loss \| (\S+) \| (\S+) \|", card).groups()]


@pytest.fixture(scope="module")
def pretrained(hyoban, reviews):
    hyoban("train", "pretrain", reviews, "--out", hyoban.folder / "pretrained", *SMALL, "--epochs", 4)
    return hyoban.folder / "pretrained"


def test_held_out_loss_falls_and_the_folder_holds_no_pickle(pretrained):
    card = (pretrained / CARD).read_text()
    before, after = losses(card, "masked word")
    assert after < before - 0.5 and losses(card, "next sentence")
    assert {path.suffix for path in pretrained.iterdir()} == {".json", ".md", ".safetensors"}


def test_the_result_is_a_base_for_a_rating_model(hyoban, pretrained, reviews):
    hyoban.train(reviews, pretrained, "out", "--full", "--plain", "--epochs", 6, "--learning-rate", 0.003)
    hyoban.configure(model="out")
    ratings = hyoban.score(tiny.UNSEEN)
    assert [each["総合"]["star"] for each in ratings] == [1, 2, 3, 4, 5]


def test_the_vocabulary_has_pieces_longer_than_a_character_and_loads_as_it_was_saved(pretrained):
    text = "春の東京へ行った。"
    tokenizer = load_tokenizer(str(pretrained))
    ids = tokenizer(text)["input_ids"]
    assert ids == Tokenizer.from_file(str(pretrained / "tokenizer.json")).encode(text).ids
    assert len(ids) - 2 < len(text) and tokenizer.decode(ids) == f"[CLS]{text}[SEP]"


@pytest.mark.parametrize(("name", "has_pairs"), [("ipadic", True), ("xlmr", False), ("modernbert", False)])
def test_each_family_of_base_can_be_continued_and_keeps_its_tokenizer(hyoban, base, reviews, name, has_pairs):
    options = ["--base", base(name), "--epochs", 2, "--learning-rate", 0.003]
    card = hyoban("train", "pretrain", reviews, "--out", "out", *options).stdout
    before, after = losses(card, "masked word")
    assert after < before and ("next sentence" in card) == has_pairs
    old, new = (load_tokenizer(str(folder))("図書館へ行った。")["input_ids"] for folder in (base(name), "out"))
    assert old == new


def test_an_interrupted_run_on_plain_text_ends_as_the_same_model(hyoban, interrupt):
    Path("corpus.txt").write_text("\n".join(row["text"] for row in tiny.reviews(160)))

    def pretrain(out):
        return hyoban("train", "pretrain", "corpus.txt", "--out", out, *SMALL, "--epochs", 2)

    straight = pretrain("straight")
    interrupt(13, lambda: pretrain("resumed"))
    assert not Path("resumed/config.json").exists()
    resumed = pretrain("resumed")
    assert "resuming" in resumed.stderr and resumed.stdout == straight.stdout
    assert content_hash(Path("straight")) == content_hash(Path("resumed"))


def test_15_percent_of_words_are_chosen_and_80_10_10_of_those_masked_replaced_and_kept(base):
    torch.manual_seed(0)
    items = [{"input_ids": np.array([2, *[20] * length, 3]), "second": 50, "next": 0} for length in [100, 60] * 500]
    batch = Masker(load_tokenizer(str(base("unidic")))).collate(items)
    chosen = batch["labels"] != IGNORED
    assert set(batch["labels"].unique().tolist()) == {IGNORED, 20}
    assert chosen.sum() / 80_000 == pytest.approx(0.15, abs=0.01)
    shares = [(batch["input_ids"][chosen] == token).float().mean().item() for token in (4, 20)]
    assert shares == pytest.approx([0.8, 0.1], abs=0.015)
    assert batch["segments"][1].tolist() == [0] * 50 + [1] * 12 + [0] * 40


def test_half_of_the_second_sentences_come_from_another_document_and_every_pair_fits():
    windower = Windower(lambda texts: [list(map(ord, text)) for text in texts], Framing([1], [2], [], 3, 0), 16)
    marks = [chr(0x4E00 + number) for number in range(600)]
    texts = [f"{mark * (1 + at % 20)}。{mark * (1 + at % 17)}。あ。" for at, mark in enumerate(marks)]
    items = paired_sequences(texts, windower, 16, seed=0)
    pairs = [item for item in items if item["next"] != IGNORED]
    assert len(pairs) == 600 and len(items) == 1200 and max(len(item["input_ids"]) for item in items) == 16
    assert 250 < sum(item["next"] == REPLACED for item in pairs) < 350
    for item in pairs:
        ids, second = item["input_ids"], item["second"]
        assert (ids[0], ids[second - 1], ids[-1]) == (1, 2, 2)
        assert (ids[1] == ids[second]) == (item["next"] == FOLLOWS)


def test_the_test_split_of_a_rating_file_is_never_read():
    messages = [Message(**row) for row in tiny.reviews()]
    corpus = Corpus.of(messages)
    for texts, split in ((corpus.train, "train"), (corpus.held_out, "dev")):
        assert set(texts) == {message.text for message in messages if split_of(message) == split}


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        ("a --base keeps its own", ["--base", "./any", "--layers", 2]),
        ("multiple of 64", ["--hidden-size", 100]),
        ("raise --vocabulary", ["--vocabulary", 16]),
        ("cannot be loaded", ["--base", "./missing"]),
        ("is not empty", ["--out", ".."]),
    ],
)
def test_a_bad_option_gives_one_line(hyoban, reviews, fault, options):
    hyoban.refuses(fault, "train", "pretrain", reviews, "--out", "out", *options)


def test_one_text_is_too_few(hyoban):
    hyoban.refuses("too few texts", "train", "pretrain", tiny.write_lines("1", tiny.reviews(1)), "--out", "out")
