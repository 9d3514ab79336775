"""From labelled texts to a model folder."""

import math
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from pipeline.encoder.bases import load_base
from pipeline.encoder.manifest import BUNDLED_BASE, NGRAMS, Architecture, Head, Manifest
from pipeline.encoder.rater import Rater
from pipeline.errors import HyobanError
from pipeline.kinds import STARS
from pipeline.models import CARD, MANIFEST, ModelError, content_hash, read_manifest
from pipeline.settings import Settings
from training.loop import open_device
from training.rating.calibration import Goal, calibrate
from training.rating.card import write_card
from training.rating.data import Examples, split_of
from training.rating.finetune import finetune
from training.rating.linear import fit_ngrams
from training.rating.rerater import offsets, restrict
from training.run import Run, Schedule

_MOST_CALIBRATION_TEXTS = 40_000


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
    start_from: Path | None = None


def train_rating(
    examples: Examples, recipe: Recipe, out: Path, settings: Settings, credit: str = "", extra: Examples | None = None
) -> None:
    """`extra` is more data, of which only the minority labels are used."""
    stars = tuple(star for star in STARS if not (recipe.majority_only and star in recipe.minority))
    if recipe.majority_only:
        if recipe.oversample or extra is not None:
            raise HyobanError("--majority-only leaves out the stars that --oversample and --extra add; choose one")
        examples = examples.only(stars)
    own, dev = examples.split("train"), examples.split("dev")
    for name, part in (("train", own), ("dev", dev)):
        if unlabelled := [
            aspect for aspect, labels in zip(part.aspects, part.stars.T, strict=True) if not labels.any()
        ]:
            raise HyobanError(
                f"the {name} split has no rating for {', '.join(unlabelled)}; add rows or change --aspect"
            )
    train = own if extra is None else own.join(_usable(extra, examples, recipe.minority))
    if recipe.oversample:
        train = train.oversample(recipe.minority, recipe.schedule.seed)

    earlier = recipe.start_from and content_hash(recipe.start_from)
    run = Run(out, f"{recipe!r} {earlier} {train.digest()} {dev.digest()}")
    architecture, seen = _pin(recipe.architecture, run.draft), own.mementos()
    if recipe.start_from:
        seen += check_start(recipe.start_from, architecture, own.aspects, run.draft).seen
    print(f"{len(train):,} texts to train on, {len(dev):,} in dev", file=sys.stderr)
    device = open_device(settings)
    history = finetune(train, dev, architecture, recipe.loss, recipe.schedule, run, device, recipe.start_from, stars)
    if not recipe.plain:
        print("fitting the n-gram model", file=sys.stderr)
        fit_ngrams(train, recipe.schedule.seed).save(run.draft / NGRAMS)
    # Calibration brings the probabilities back to the data's own shares; without it they follow what was trained on.
    prior = train.prior if recipe.plain else own.prior
    manifest = Manifest(
        architecture=architecture,
        heads={aspect: Head(prior=share.tolist()) for aspect, share in zip(own.aspects, prior, strict=True)},
        seen=list(dict.fromkeys(seen)),
    )
    restrict(manifest, stars)
    shown_apart = ("architecture", "schedule", "start_from")
    options = {key: value for key, value in asdict(recipe).items() if key not in shown_apart}
    facts = {"texts": len(train), **asdict(recipe.schedule), **options}
    facts |= {"continued from": earlier} if earlier else {}
    complete(run, manifest, dev, None if recipe.plain else recipe.goal, settings, facts, history, credit)


def check_start(folder: Path, architecture: Architecture, aspects: tuple[str, ...], home: Path) -> Manifest:
    """The manifest of a model that training is to go on from. Its weights must fit this run, whose folder is `home`."""
    earlier = read_manifest(folder, Manifest)
    has = earlier.architecture.model_dump() | {"aspects": tuple(earlier.heads)}
    wanted = architecture.model_dump() | {"aspects": aspects}
    if (earlier.architecture.layers or math.inf) > (architecture.layers or math.inf):
        del has["layers"]  # its first layers are kept
    for key in has:
        if has[key] != wanted[key]:
            raise HyobanError(f"--start-from {folder} has {key} {has[key]}, but this run has {wanted[key]}")
    shorter, longer = sorted(map(_bundled_weights, (folder, home)), key=len)
    if not all(np.array_equal(longer.get(name, []), weights) for name, weights in shorter.items()):
        raise HyobanError(f"--start-from {folder} was trained on another base than this run's")
    return earlier


def _bundled_weights(folder: Path) -> dict[str, np.ndarray]:
    files = (folder / BUNDLED_BASE).glob("*.safetensors")
    return {name: weights for file in files for name, weights in load_file(file).items()}


def _usable(extra: Examples, examples: Examples, minority: tuple[int, ...]) -> Examples:
    """The minority labels of `extra`, without any text that either file holds out."""
    held_out = {message.text for message in examples.messages if split_of(message) != "train"}
    held_out |= {
        message.text for message in extra.messages if message.meta.get("split") and split_of(message) != "train"
    }
    usable = extra.take([row for row, message in enumerate(extra.messages) if message.text not in held_out]).only(
        minority
    )
    if not len(usable):
        raise HyobanError(f"--extra has no training row with a minority star for {', '.join(extra.aspects)}")
    return usable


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
    stars = manifest.stars
    dev = (dev if stars == STARS else dev.only(stars)).sample(_MOST_CALIBRATION_TEXTS, 0)
    print(f"checking on {len(dev):,} dev texts", file=sys.stderr)
    rater = Rater(run.draft, settings.model_copy(update={"cache_dir": run.checkpoints / "cache"}))
    network, ngrams = rater.logits([message.text for message in dev.messages])
    if goal and len(dev):
        prior = np.array([head.prior for head in manifest.heads.values()])
        heads = calibrate(dev, prior, network + offsets(stars), ngrams, goal)
        manifest.heads = dict(zip(manifest.heads, heads, strict=True))
        restrict(manifest, stars)
        _write_manifest(manifest, run.draft)
    chances = manifest.probabilities(network, ngrams)
    write_card(run.draft / CARD, manifest, facts, history, dev, chances, credit)
    run.finish()


def _write_manifest(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def _pin(architecture: Architecture, folder: Path) -> Architecture:
    """Tie the model to the exact base: a local one is copied in, and one on the hub is named with its commit."""
    if Path(architecture.base).is_dir():
        for part in load_base(architecture, architecture.base):
            part.save_pretrained(folder / BUNDLED_BASE)  # as safetensors, and without whatever else lies in its folder
        return architecture.model_copy(update={"base": BUNDLED_BASE})
    try:
        config = Path(hf_hub_download(architecture.base, "config.json"))
    except (OSError, ValueError) as error:
        raise ModelError(f"base {architecture.base}: not a folder, and the hub gave {type(error).__name__}") from error
    return architecture.model_copy(update={"revision": config.parent.name})
