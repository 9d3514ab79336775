"""Teaching a network with fewer layers to imitate a trained one."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from scipy.special import softmax

from pipeline.encoder.manifest import BUNDLED_BASE, NGRAMS, Manifest
from pipeline.encoder.rater import Rater
from pipeline.errors import HyobanError
from pipeline.messages import Message
from pipeline.models import content_hash, read_manifest
from pipeline.settings import Settings
from training.loop import open_device, save_whole
from training.rating.augment import paragraphs, recombine
from training.rating.calibration import Goal
from training.rating.data import Examples, split_of
from training.rating.finetune import finetune
from training.rating.recipe import check_start, complete
from training.rating.rerater import offsets
from training.run import Run, Schedule

_FEWEST_LABELS_TO_CALIBRATE = 500
_TAUGHT_DEV_TEXTS = 2000
_MOST_PARAGRAPHS = 12_000
_TEXTS_BETWEEN_REPORTS = 20_000


def _opinions(teacher: Rater, messages: Sequence[Message]) -> np.ndarray:
    """The network's logits. The student keeps the n-gram model, so it need not learn what that adds."""
    parts = []
    for start in range(0, len(messages), _TEXTS_BETWEEN_REPORTS):
        print(f"the teacher has read {start:,} of {len(messages):,} texts", file=sys.stderr)
        parts.append(teacher.logits([each.text for each in messages[start : start + _TEXTS_BETWEEN_REPORTS]])[0])
    return np.concatenate(parts)


def distill(
    teacher_folder: Path,
    messages: Sequence[Message],
    layers: int,
    copies: int,
    schedule: Schedule,
    goal: Goal,
    out: Path,
    settings: Settings,
    credit: str = "",
    start_from: Path | None = None,
) -> None:
    """The student starts as the teacher's first layers and keeps its n-gram model. Test rows are never read."""
    texts = [message for message in messages if split_of(message) == "train"]
    held_out = [message for message in messages if split_of(message) == "dev"]
    if not texts or not held_out:
        raise HyobanError("too few texts: both the train split and the dev split need some")
    teacher = Rater(teacher_folder, settings)
    aspects, stars = tuple(teacher.manifest.heads), teacher.manifest.stars
    manifest = teacher.manifest.model_copy(deep=True)
    manifest.architecture.layers = min(layers, manifest.architecture.layers or layers)
    if start_from:
        manifest.architecture.lora_rank = read_manifest(start_from, Manifest).architecture.lora_rank
        manifest.seen += check_start(start_from, manifest.architecture, aspects, teacher_folder).seen
    given = Examples(aspects, texts + held_out, np.zeros(0))
    run = Run(
        out,
        f"{teacher.version} {start_from and content_hash(start_from)} {layers} {copies} {schedule!r} {given.digest()}",
    )

    seen = Examples(aspects, texts, np.zeros(0)).mementos()
    made = copies * len(texts)
    texts += recombine(texts, made, schedule.seed)
    checked = held_out[:_TAUGHT_DEV_TEXTS]
    lessons = run.checkpoints / "lessons.npy"
    if not lessons.is_file():
        save_whole(lessons, softmax(_opinions(teacher, texts + checked) + offsets(stars), -1))
    targets = np.load(lessons)
    train, dev = Examples(aspects, texts, targets[: len(texts)]), Examples(aspects, checked, targets[len(texts) :])
    train = train.join(paragraphs(train, min(made, _MOST_PARAGRAPHS), schedule.seed))

    manifest.seen = list(dict.fromkeys(manifest.seen + seen))
    if manifest.architecture.base == BUNDLED_BASE:
        shutil.copytree(teacher_folder / BUNDLED_BASE, run.draft / BUNDLED_BASE, dirs_exist_ok=True)
    if (teacher_folder / NGRAMS).is_file():
        shutil.copy(teacher_folder / NGRAMS, run.draft)
    history = finetune(
        train,
        dev,
        manifest.architecture,
        "ordinal",
        schedule,
        run,
        open_device(settings),
        start_from or teacher_folder,
        stars,
    )
    labelled = Examples.labelled(held_out, aspects)
    recalibrate = len(labelled) >= _FEWEST_LABELS_TO_CALIBRATE
    facts = {"teacher": teacher.version, "texts": len(train), "recombined copies": copies, **asdict(schedule)}
    facts |= {"continued from": content_hash(start_from)} if start_from else {}
    complete(run, manifest, labelled, goal if recalibrate else None, settings, facts, history, credit)
