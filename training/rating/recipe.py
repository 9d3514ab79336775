"""From labelled texts to a model folder."""

import shutil
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download

from pipeline.encoder.manifest import BUNDLED_BASE, NGRAMS, Architecture, Head, Manifest
from pipeline.encoder.rater import Rater, choose_device
from pipeline.errors import HyobanError
from pipeline.kinds import STARS
from pipeline.models import CARD, MANIFEST, ModelError
from pipeline.settings import Settings
from training.rating.calibration import Goal, calibrate
from training.rating.card import write_card
from training.rating.data import Examples, text_hash
from training.rating.finetune import finetune
from training.rating.linear import fit_ngrams
from training.run import Run, Schedule

_MOST_CALIBRATION_TEXTS = 40_000
_REMEMBERED_TEXTS = 32


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    schedule: Schedule
    loss: str = "ordinal"
    goal: Goal = "balanced"
    plain: bool = False  # the paper's way: the network alone, uncalibrated
    minority: tuple[int, ...] = (1, 2)
    majority_only: bool = False
    oversample: bool = False


def train_rating(
    examples: Examples, recipe: Recipe, out: Path, settings: Settings, credit: str = "", extra: Examples | None = None
) -> None:
    """`extra` is more data, of which only the minority labels are used."""
    if recipe.majority_only:
        examples = examples.only([star for star in STARS if star not in recipe.minority])
    own, dev = examples.split("train"), examples.split("dev")
    for name, part in (("train", own), ("dev", dev)):
        if unlabelled := [aspect for aspect, stars in zip(part.aspects, part.stars.T, strict=True) if not stars.any()]:
            raise HyobanError(
                f"the {name} split has no rating for {', '.join(unlabelled)}; add rows or change --aspect"
            )
    train = own.join(extra.only(recipe.minority)) if extra else own
    if recipe.oversample:
        train = train.oversample(recipe.minority, recipe.schedule.seed)

    run = Run(out, f"{recipe!r} {train.digest()} {dev.digest()}")
    architecture = _pin(recipe.architecture, run.draft)
    print(f"{len(train):,} texts to train on, {len(dev):,} in dev", file=sys.stderr)
    history = finetune(train, dev, architecture, recipe.loss, recipe.schedule, run, open_device(settings))
    if not recipe.plain:
        print("fitting the n-gram model", file=sys.stderr)
        fit_ngrams(train, recipe.schedule.seed).save(run.draft / NGRAMS)
    manifest = Manifest(
        architecture=architecture,
        heads={aspect: Head(prior=share.tolist()) for aspect, share in zip(own.aspects, own.prior, strict=True)},
        seen=[text_hash(message) for message in own.sample(_REMEMBERED_TEXTS, 0).messages],
    )
    options = {key: value for key, value in asdict(recipe).items() if key not in ("architecture", "schedule")}
    facts = {"texts": len(train), **asdict(recipe.schedule), **options}
    complete(run, manifest, dev, None if recipe.plain else recipe.goal, settings, facts, history, credit)


def open_device(settings: Settings) -> str:
    torch.set_num_threads(settings.cores)
    return choose_device(settings)


def complete(
    run: Run,
    manifest: Manifest,
    dev: Examples,
    goal: Goal | None,
    settings: Settings,
    facts: dict[str, Any],
    history: list[tuple[float, float]],
    credit: str,
) -> None:
    """Run the draft on dev as a worker would, calibrate it if there is a goal, and write its manifest and card."""
    _write_manifest(manifest, run.draft)
    dev = dev.sample(_MOST_CALIBRATION_TEXTS, 0)
    print(f"checking on {len(dev):,} dev texts", file=sys.stderr)
    rater = Rater(run.draft, settings.model_copy(update={"cache_dir": run.checkpoints / "cache"}))
    network, ngrams = rater.logits([message.text for message in dev.messages])
    if goal and len(dev):
        prior = np.array([head.prior for head in manifest.heads.values()])
        manifest.heads = dict(zip(manifest.heads, calibrate(dev, prior, network, ngrams, goal), strict=True))
        _write_manifest(manifest, run.draft)
    chances = manifest.probabilities(network, ngrams)
    write_card(run.draft / CARD, manifest, facts, history, dev, chances, credit)
    run.finish()


def _write_manifest(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def _pin(architecture: Architecture, folder: Path) -> Architecture:
    """Tie the model to the exact base: a local one is copied in, and one on the hub is named with its commit."""
    if Path(architecture.base).is_dir():
        shutil.copytree(architecture.base, folder / BUNDLED_BASE, dirs_exist_ok=True)
        return architecture.model_copy(update={"base": BUNDLED_BASE})
    try:
        config = Path(hf_hub_download(architecture.base, "config.json"))
    except (OSError, ValueError) as error:
        raise ModelError(f"base {architecture.base}: not a folder, and the hub gave {type(error).__name__}") from error
    return architecture.model_copy(update={"revision": config.parent.name})
