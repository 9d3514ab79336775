"""From words to a likelihood for each corpus: fastText's scores, then their calibration."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fasttext
import numpy as np
from numpy.typing import NDArray

from pipeline.profile_manifest import Calibration, Phase

Array = NDArray[np.float64]
Words = Sequence[str]
LABEL = "__label__"


def as_line(words: Words) -> str:
    """A text as fastText reads it. The leading mark lets word pairs tell how a text opens."""
    return "^ " + " ".join(words)


def log_softmax(scores: Array) -> Array:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


class Classifier:
    """One fastText model, whose labels are numbered from 0."""

    def __init__(self, model: Any) -> None:
        self._model = model
        rows = [model.get_label_id(f"{LABEL}{number}") for number in range(len(model.labels))]
        self._output: Array = model.get_output_matrix()[rows].astype(np.float64)

    def log_likelihoods(self, texts: Sequence[Words]) -> Array:
        # Not `predict`: it floors probabilities at 1e-5, which loses what calibration needs.
        vectors = np.array([self._model.get_sentence_vector(as_line(words)) for words in texts])
        # Not a matrix product, whose last digits depend on the size of the batch.
        return log_softmax((vectors.reshape(len(texts), 1, self._output.shape[1]) * self._output).sum(axis=2))


class Scorer:
    """All phases of a model. A corpus's likelihood is the product of those of the groups that hold it."""

    def __init__(self, folder: Path, phases: Sequence[Phase], names: Sequence[str]) -> None:
        self._width = len(names)
        self._phases = [
            (
                Classifier(fasttext.load_model(str(folder / phase.file))),
                [[names.index(name) for name in group] for group in phase.groups],
            )
            for phase in phases
        ]

    def scores(self, texts: Sequence[Words]) -> Array:
        """Uncalibrated log-likelihoods: a row for each text, a column for each corpus."""
        total = np.zeros((len(texts), self._width))
        for classifier, groups in self._phases:
            scores = classifier.log_likelihoods(texts)
            for label, columns in enumerate(groups):
                total[:, columns] += scores[:, [label]]
        return total

    def likelihoods(self, texts: Sequence[Words], calibration: Calibration) -> Array:
        return np.exp(calibrate(self.scores(texts), count_words(texts), calibration))


def count_words(texts: Sequence[Words]) -> Array:
    return np.array([len(words) for words in texts], dtype=np.float64)


def calibrate(scores: Array, lengths: Array, calibration: Calibration) -> Array:
    """Calibrated log-likelihoods. The order of the corpora within a row never changes."""
    stretch = np.maximum(1, lengths / calibration.usual_words) ** calibration.length_power
    return log_softmax(scores / (calibration.temperature * stretch)[:, None])
