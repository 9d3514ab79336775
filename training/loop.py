"""The transformers Trainer, set up once for every training command: precision, progress, checkpoints, resuming."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from pipeline.encoder.network import fastest_dtype
from pipeline.encoder.rater import choose_device
from pipeline.errors import HyobanError
from pipeline.settings import Settings
from training.run import Schedule

_MOST_STEPS_BETWEEN_CHECKPOINTS = 1000
_SECONDS_BETWEEN_REPORTS = 30


class Learner(torch.nn.Module):
    """A network with its loss. `forward` takes a batch, which must have `labels`, and returns {"loss": ...}."""

    _keys_to_ignore_on_save = None  # the Trainer reads this when it loads a partial checkpoint

    def state_dict(self, *_: Any, **__: Any) -> dict[str, torch.Tensor]:
        """Checkpoints hold only what is trained."""
        return {name: weight.detach() for name, weight in self.named_parameters() if weight.requires_grad}


class _KeptOrder(torch.utils.data.Sampler):
    """Each epoch's order goes to disk. Shuffled afresh, a resumed epoch would repeat some texts and miss others."""

    def __init__(self, sampler: Any, path: Callable[[], Path]) -> None:
        self._sampler, self._path = sampler, path

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[int]:
        order, path = list(self._sampler), self._path()  # always drawn, so that later random numbers are the same
        if not path.is_file():
            save_whole(path, np.array(order, np.int32))
        return iter(np.load(path).tolist())


class _Trainer(Trainer):
    def _get_train_sampler(self, *arguments: Any) -> _KeptOrder:
        sampler = super()._get_train_sampler(*arguments)
        steps = math.ceil(len(sampler) / self.args.train_batch_size)
        return _KeptOrder(sampler, lambda: Path(self.args.output_dir, f"order-{self.state.global_step // steps}.npy"))


class _Progress(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._began, self._first_step, self._reported = time.monotonic(), state.global_step, 0.0
        if state.global_step:
            print(f"resuming from step {state.global_step:,}", file=sys.stderr)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        now = time.monotonic()
        if now - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self._reported = now
            pace = (now - self._began) / (state.global_step - self._first_step)
            left = timedelta(seconds=round(pace * (state.max_steps - state.global_step)))
            print(f"step {state.global_step:,} of {state.max_steps:,}, {left} left", file=sys.stderr)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any) -> None:
        print(f"epoch {state.epoch:.2f}: dev loss {metrics['eval_loss']:.4f}", file=sys.stderr)


def save_whole(path: Path, array: np.ndarray) -> None:
    """An interruption leaves all of the file or none."""
    np.save(path.with_stem("draft"), array)
    path.with_stem("draft").rename(path)


def open_device(settings: Settings) -> str:
    torch.set_num_threads(settings.cores)
    return choose_device(settings)


def fit(
    model: Learner,
    train: Sequence[dict[str, Any]],
    dev: Sequence[dict[str, Any]],
    collate: Callable[[list[dict[str, Any]]], dict[str, torch.Tensor]],
    schedule: Schedule,
    checkpoints: Path,
    device: str,
) -> list[tuple[float, float]]:
    """Leave `model` at its best checkpoint by dev loss, and return each (epoch, dev loss)."""
    steps_per_epoch = math.ceil(len(train) / schedule.batch_size)
    interval = math.ceil(steps_per_epoch / math.ceil(steps_per_epoch / _MOST_STEPS_BETWEEN_CHECKPOINTS))
    arguments = TrainingArguments(
        output_dir=str(checkpoints),
        num_train_epochs=schedule.epochs,
        learning_rate=schedule.learning_rate,
        per_device_train_batch_size=schedule.batch_size,
        per_device_eval_batch_size=schedule.batch_size,
        seed=schedule.seed,
        warmup_steps=0.06,
        weight_decay=0.01,
        train_sampling_strategy="group_by_length",
        use_cpu=device == "cpu",
        bf16=fastest_dtype(device) == torch.bfloat16,
        fp16=fastest_dtype(device) == torch.float16,
        eval_strategy="steps",
        eval_steps=interval,
        save_steps=interval,
        save_total_limit=2,
        load_best_model_at_end=True,
        prediction_loss_only=True,
        label_names=["labels"],
        remove_unused_columns=False,
        dataloader_pin_memory=device == "cuda",
        logging_strategy="no",
        disable_tqdm=True,
        report_to=[],
    )
    trainer = _Trainer(model, arguments, collate, train, dev, callbacks=[_Progress()])
    trainer.remove_callback(PrinterCallback)
    # The state file is written last, so a checkpoint that has one is whole.
    whole = [state.parent for state in checkpoints.glob("checkpoint-*/trainer_state.json")]
    latest = max(whole, key=lambda folder: int(folder.name.rpartition("-")[2]), default=None)
    trainer.train(resume_from_checkpoint=latest and str(latest))
    if trainer.state.best_model_checkpoint is None:
        raise HyobanError(f"training diverged; remove {checkpoints.parent} and lower --learning-rate")
    return [(entry["epoch"], entry["eval_loss"]) for entry in trainer.state.log_history if "eval_loss" in entry]
