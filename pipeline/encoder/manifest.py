"""What a rating model's folder says about itself."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from pipeline.kinds import STARS

WEIGHTS = "weights.safetensors"
NGRAMS = "ngrams.safetensors"
RULED_OUT = -1000.0  # the bias of a star that a re-rater never gives
BUNDLED_BASE = "base"  # a base that came from a local folder is copied in, so that the model can be moved


class Architecture(BaseModel):
    base: str
    revision: str | None = None  # of a base on the hub: adapters fit only the weights that they were trained on
    layers: int | None = None  # keep only this many of the base's first layers
    window: int = 128  # tokens
    lora_rank: int = 32  # 0: every weight was trained

    def base_in(self, folder: Path) -> str:
        return str(folder / BUNDLED_BASE) if self.base == BUNDLED_BASE else self.base


class Head(BaseModel):
    """How one aspect's logits become a score and a star."""

    prior: list[float]  # each star's share of the training labels
    network_weight: float = 1
    ngram_weight: float = 0
    bias: list[float] = [0] * 5
    prior_power: float = 0  # probabilities are divided by the prior to this power before they are averaged
    stretch: float = 1  # of the score's distance from the prior's mean
    star_weights: list[float] | None = None  # the star is the likeliest under these; if None, the score rounded

    def probabilities(self, network: np.ndarray, ngrams: np.ndarray) -> np.ndarray:
        """From both parts' logits, by text and star."""
        logits = self.network_weight * network + self.ngram_weight * ngrams + self.bias
        odds = np.exp(np.maximum(logits - logits.max(-1, keepdims=True), -50))  # never 0: the cascade divides by them
        return odds / odds.sum(-1, keepdims=True)


class Manifest(BaseModel):
    format: Literal[1] = 1
    type: Literal["rating"] = "rating"
    architecture: Architecture
    heads: dict[str, Head]
    seen: list[str] = []  # hashes of a few training texts, by which `evaluate` knows the training file

    @property
    def stars(self) -> tuple[int, ...]:
        """Those that it can give: all five, unless it is a re-rater."""
        return tuple(star for star in STARS if any(head.bias[star - 1] > RULED_OUT for head in self.heads.values()))

    def probabilities(self, network: np.ndarray, ngrams: np.ndarray) -> np.ndarray:
        """From both parts' logits, by text, aspect and star."""
        heads = enumerate(self.heads.values())
        return np.stack([head.probabilities(network[:, at], ngrams[:, at]) for at, head in heads], axis=1)
