"""A re-rater gives only the stars that it was trained on: the others' logits are ruled out, in training and in use."""

from collections.abc import Sequence

import numpy as np

from pipeline.encoder.manifest import RULED_OUT, Manifest
from pipeline.kinds import STARS


def offsets(stars: Sequence[int]) -> np.ndarray:
    """To add to five logits, so that only `stars` have any probability."""
    return np.where(np.isin(STARS, stars), 0, RULED_OUT).astype(np.float32)


def restrict(manifest: Manifest, stars: Sequence[int]) -> None:
    for head in manifest.heads.values():
        head.bias = [bias if star in stars else RULED_OUT for star, bias in zip(STARS, head.bias, strict=True)]


def role_of(manifest: Manifest) -> str:
    """The key under which a kind should name the model."""
    return "model" if manifest.stars == STARS else "rerater"
