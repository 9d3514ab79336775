"""Describes a text by how much it resembles each of several corpora (docs/profiling.md)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.likelihoods import Scorer
from pipeline.models import content_hash, locate
from pipeline.profile_manifest import Corpus, load_manifest
from pipeline.words import split_words

__all__ = ["Corpus", "Profile", "Profiler"]

MIXED_PRODUCT = 0.23  # the paper's threshold: from an even split to about 0.64 and 0.36
PLACES = 4


@dataclass(frozen=True)
class Profile:
    label: str | None  # None, with no likelihoods, when nothing is left after normalising
    likelihoods: dict[str, float]  # by corpus; they sum to 1
    mixed: str | None  # two names in sorted order, such as "F+L"
    cluster: int | None  # the index of the nearest centre in the manifest


def mixed_label(likelihoods: Mapping[str, float]) -> str | None:
    second, first = sorted(likelihoods, key=likelihoods.__getitem__)[-2:]
    return "+".join(sorted((first, second))) if likelihoods[first] * likelihoods[second] >= MIXED_PRODUCT else None


class Profiler:
    """A profile model, named as `pipeline.models.locate` expects. Threads may share one."""

    def __init__(self, name: str) -> None:
        folder = locate(name)
        self._manifest = load_manifest(folder)
        self.version: str = content_hash(folder)
        self.corpora: dict[str, Corpus] = self._manifest.corpora
        self._scorer = Scorer(folder, self._manifest.phases, list(self.corpora))

    def profile(self, texts: Sequence[str]) -> list[Profile]:
        """A profile for each raw text, whatever else is in the batch."""
        split = [split_words(text, self._manifest.variant) for text in texts]
        rows = self._scorer.likelihoods(split, self._manifest.calibration).round(PLACES).tolist()
        return [
            self._describe(row) if words else Profile(None, {}, None, None)
            for words, row in zip(split, rows, strict=True)
        ]

    def _describe(self, row: list[float]) -> Profile:
        top = row.index(max(row))
        row[top] = round(row[top] + 1 - sum(row), PLACES)  # takes up what rounding gained or lost
        likelihoods = dict(zip(self.corpora, row, strict=True))
        distances = [math.dist(row, centre) for centre in self._manifest.clusters]
        return Profile(
            label=max(likelihoods, key=likelihoods.__getitem__),
            likelihoods=likelihoods,
            mixed=mixed_label(likelihoods),
            cluster=distances.index(min(distances)) if distances else None,
        )
