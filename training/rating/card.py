"""A rating model's card."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline.cascade import Estimate, decide_locally
from pipeline.encoder.manifest import Manifest
from training.cards import training_section
from training.rating.data import Examples
from training.rating.metrics import macro_f1, rmse
from training.rating.rerater import role_of


def write_card(
    path: Path,
    manifest: Manifest,
    facts: dict[str, Any],
    history: list[tuple[float, float]],
    dev: Examples,
    chances: np.ndarray,
    credit: str,
) -> None:
    settings = manifest.architecture.model_dump(exclude_none=True) | facts
    role = role_of(manifest)
    scale = "from 1 to 5" if role == "model" else f"as one of {', '.join(map(str, manifest.stars))}"
    lines = [
        "# A hyoban rating model",
        "",
        f"It rates Japanese texts {scale} for {'、'.join(manifest.heads)}. Name this folder as a kind's `{role}`.",
        *training_section(settings, history, credit),
    ]
    if len(dev):
        heads = list(manifest.heads.values())
        decisions = np.array(
            [[decide_locally(Estimate(*pair))[:2] for pair in zip(row, heads, strict=True)] for row in chances.tolist()]
        )
        weights = np.ones(len(dev))
        micro, macro, _ = rmse(dev.stars, decisions[..., 1], weights)
        f1 = macro_f1(dev.stars, decisions[..., 0].astype(int), weights)
        lines += [
            "",
            f"On {len(dev):,} dev texts, with no LLM: RMSE {micro:.3f} micro and {macro:.3f} macro, macro-F1 {f1:.3f}.",
            "Dev chose the checkpoint and the calibration; `hyoban evaluate` gives the figures on the test split.",
        ]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
