"""Trains one fastText classifier for each of a few settings, and keeps the best on dev."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fasttext
import numpy as np

from pipeline.likelihoods import LABEL, Classifier, Words, as_line
from training.profile.corpora import Example, PseudoCorpus

COPIES = 10  # of the training texts, each with other words hidden
HIDDEN = "_"  # normalising removes it, so no real word is mistaken for it
MAX_BUCKETS = 1_000_000  # of hashed word pairs; fastText's own defaults make an 800 MB file


@dataclass(frozen=True)
class Setting:
    word_ngrams: int
    learning_rate: float
    dropout: float  # the share of words hidden, so that no text is learnt by one telling word alone
    epochs: int = 5  # over all the copies

    def __str__(self) -> str:
        passes = self.epochs * COPIES
        return f"word n-grams {self.word_ngrams}, rate {self.learning_rate}, dropout {self.dropout}, {passes} passes"


SETTINGS = [Setting(n, rate, dropout) for n in (1, 2) for rate in (0.15, 0.5) for dropout in (0, 0.25, 0.45)]


def search(
    data: PseudoCorpus, groups: Sequence[Sequence[str]], seed: int, out: Path, say: Callable[[str], None]
) -> Setting:
    """Save to `out` the classifier that best tells the groups of corpora apart: by accuracy, then by log loss."""
    labels = {name: label for label, group in enumerate(groups) for name in group}

    def labelled(examples: list[Example]) -> list[tuple[int, Words]]:
        return [(labels[example.corpus], example.words) for example in examples if example.corpus in labels]

    train, dev = labelled(data.train), labelled(data.dev)
    truth = np.array([label for label, _ in dev])

    def attempt(setting: Setting) -> tuple[tuple[float, float], Setting, Any]:
        model = _fit(train, len(groups), setting, seed)
        scores = Classifier(model).log_likelihoods([words for _, words in dev])
        accuracy = float((scores.argmax(axis=1) == truth).mean())
        say(f"{setting}: dev accuracy {accuracy:.4f}")
        return (accuracy, float(scores[np.arange(len(dev)), truth].mean())), setting, model

    _, setting, model = max(map(attempt, SETTINGS), key=lambda result: result[0])
    model.save_model(str(out))
    return setting


def _fit(train: list[tuple[int, Words]], labels: int, setting: Setting, seed: int) -> Any:
    chance = random.Random(seed)
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "train.txt")
        with path.open("w", encoding="utf-8") as file:
            for _ in range(COPIES):
                for label, words in chance.sample(train, len(train)):
                    shown = [HIDDEN if chance.random() < setting.dropout else word for word in words]
                    file.write(f"{LABEL}{label} {as_line(shown)}\n")
        return fasttext.train_supervised(
            str(path),
            wordNgrams=setting.word_ngrams,
            lr=setting.learning_rate,
            epoch=setting.epochs,
            dim=labels + 1,  # the model is linear, so more dimensions only add size
            bucket=min(MAX_BUCKETS, sum(len(words) for _, words in train) * 3 // 2),
            seed=seed,
            thread=1,  # more threads would race, and give another model each time
            verbose=0,
        )
