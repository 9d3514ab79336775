"""Fine-tuning the transformer and its heads."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from safetensors.torch import load_file, save_file
from transformers import set_seed

from pipeline.encoder.bases import LORA_SCALE, load_base
from pipeline.encoder.manifest import WEIGHTS, Architecture
from pipeline.encoder.network import Network, fastest_dtype, pad
from pipeline.encoder.windows import Windower
from pipeline.kinds import STARS
from training.loop import Learner, fit
from training.rating.data import Examples
from training.rating.losses import LOSSES, RERATER_FOCAL_POWER, focal
from training.rating.rerater import offsets
from training.run import Run, Schedule

_MOST_DEV_TEXTS = 2000  # enough to rank checkpoints; calibration uses many more


class _Learner(Learner):
    def __init__(self, network: Network, loss: str, prior: np.ndarray, stars: tuple[int, ...]) -> None:
        super().__init__()
        self.network = network
        self._loss = partial(focal, power=RERATER_FOCAL_POWER) if loss == "focal" and stars != STARS else LOSSES[loss]
        self.register_buffer("offsets", torch.from_numpy(offsets(stars)), persistent=False)
        self.register_buffer("prior", torch.tensor(prior, dtype=torch.float32), persistent=False)

    def forward(
        self, input_ids: torch.Tensor, mask: torch.Tensor, shares: torch.Tensor, labels: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        by_window = self.network(mask, input_ids=input_ids)
        with torch.autocast(labels.device.type, enabled=False):
            logits = (shares @ by_window).view(labels.shape) + self.offsets
            losses = [
                self._loss(logits[known, aspect], labels[known, aspect], self.prior[aspect]) * known.sum()
                for aspect, known in enumerate(labels.any(-1).T)
                if known.any()
            ]
            return {"loss": sum(losses) / labels.any(-1).sum()}


def _collate(windower: Windower, items: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    owned = [(row, window) for row, item in enumerate(items) for window in windower.split(item["input_ids"])]
    input_ids, mask = pad([window for _, window in owned], windower.framing.padding)
    owns = torch.arange(len(items))[:, None] == torch.tensor([row for row, _ in owned])
    labels = torch.from_numpy(np.stack([item["labels"] for item in items]))
    return {"input_ids": input_ids, "mask": mask, "shares": owns / owns.sum(1, keepdim=True), "labels": labels}


def _items(examples: Examples, windower: Windower) -> Sequence[dict[str, Any]]:
    texts = examples.texts
    tokens = [
        np.array(ids, np.int32)
        for start in range(0, len(texts), 4096)
        for ids in windower.tokens(texts[start : start + 4096])
    ]
    return [{"input_ids": ids, "labels": labels} for ids, labels in zip(tokens, examples.targets, strict=True)]


def _add_adapters(body: Any, rank: int, device: str) -> None:
    linear = {name: module for name, module in body.named_modules() if isinstance(module, torch.nn.Linear)}
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=LORA_SCALE * rank, target_modules=list(linear)), body)
    # Both spare a conversion on every step under mixed precision.
    for name, module in linear.items():
        module.to(fastest_dtype(device))
        body.get_submodule(name).cast_input_dtype_enabled = False
    # Adapters are regularised enough by their rank, and drawing dropout masks is slow on a CPU.
    for module in body.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0


def finetune(
    train: Examples,
    dev: Examples,
    architecture: Architecture,
    loss: str,
    schedule: Schedule,
    run: Run,
    device: str,
    start_from: Path | None = None,
    stars: tuple[int, ...] = STARS,
) -> list[tuple[float, float]]:
    """Write the best checkpoint's weights into the run's draft, and return each (epoch, dev loss)."""
    set_seed(schedule.seed)
    attention = "eager" if device == "cpu" else None  # on a CPU, the fused kernel's backward pass doubles a step's time
    body, tokenizer = load_base(architecture, architecture.base_in(run.draft), attn_implementation=attention)
    if architecture.lora_rank:
        _add_adapters(body, architecture.lora_rank, device)
    network = Network(body, len(train.aspects))
    network.heads.bias.data = torch.tensor(np.log(train.prior), dtype=torch.float32).flatten()
    if start_from:
        network.load_state_dict(load_file(start_from / WEIGHTS), strict=False)
    windower = Windower.of(tokenizer, architecture.window)
    history = fit(
        _Learner(network, loss, train.prior, stars),
        _items(train, windower),
        _items(dev.sample(_MOST_DEV_TEXTS, schedule.seed), windower),
        partial(_collate, windower),
        schedule,
        run.checkpoints,
        device,
    )
    trained = {
        name: weight.detach().half().cpu() for name, weight in network.named_parameters() if weight.requires_grad
    }
    save_file(trained, run.draft / WEIGHTS)
    return history
