"""BERT's two tasks: masked words and the next sentence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import BertForPreTraining, DataCollatorForLanguageModeling

from pipeline.encoder.network import pad
from training.loop import Learner
from training.pretrain.corpus import IGNORED, Item


def learns_next_sentence(model: Any) -> bool:
    return isinstance(model, BertForPreTraining) and model.config.type_vocab_size > 1


class Masker:
    """Chooses 15% of the words. Of those, 80% become [MASK], 10% a random word, and 10% stay."""

    def __init__(self, tokenizer: Any) -> None:
        self._library = DataCollatorForLanguageModeling(
            tokenizer, mlm_probability=0.15, mask_replace_prob=0.8, random_replace_prob=0.1
        )
        self._padding = tokenizer.pad_token_id or 0
        self._special = torch.tensor([self._padding, *tokenizer.all_special_ids])

    def fix(self, items: Sequence[Item]) -> list[Item]:
        """Masked once, so that every measurement asks the same questions."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            masked = [self._mask(torch.from_numpy(item["input_ids"]).long()) for item in items]
        return [
            item | {"input_ids": ids.numpy(), "labels": labels.numpy()}
            for item, (ids, labels) in zip(items, masked, strict=True)
        ]

    def collate(self, items: Sequence[Item]) -> dict[str, Tensor]:
        ids, mask = pad([item["input_ids"] for item in items], self._padding)
        if "labels" in items[0]:
            labels, _ = pad([item["labels"] for item in items], IGNORED)
        else:
            ids, labels = self._mask(ids)
        second = torch.tensor([item["second"] for item in items])
        return {
            "input_ids": ids,
            "mask": mask,
            "segments": (torch.arange(ids.shape[1]) >= second[:, None]) * mask,
            "labels": labels,
            "next_labels": torch.tensor([item["next"] for item in items]),
        }

    def _mask(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        return self._library.torch_mask_tokens(ids, torch.isin(ids, self._special))


class Pretrainer(Learner):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def answers(
        self, input_ids: Tensor, mask: Tensor, segments: Tensor, labels: Tensor, next_labels: Tensor
    ) -> dict[str, tuple[Tensor, Tensor]]:
        """By task: the logits for each question in the batch, and its right answer."""
        chosen, paired = labels != IGNORED, next_labels != IGNORED
        inputs = {"token_type_ids": segments} if learns_next_sentence(self.model) else {}
        # The vocabulary's logits are needed only for the chosen words, and in a small model they are most of the work.
        with self.model.get_output_embeddings().register_forward_pre_hook(lambda _, states: states[0][chosen]):
            outputs = self.model(input_ids=input_ids, attention_mask=mask, **inputs)
        answers = {"masked word": (outputs[0].float(), labels[chosen])}
        if inputs:
            answers["next sentence"] = (outputs.seq_relationship_logits[paired].float(), next_labels[paired])
        return answers

    def forward(
        self, input_ids: Tensor, mask: Tensor, segments: Tensor, labels: Tensor, next_labels: Tensor
    ) -> dict[str, Tensor]:
        tasks = self.answers(input_ids, mask, segments, labels, next_labels).values()
        return {
            "loss": sum(cross_entropy(logits, right, reduction="sum") / max(len(right), 1) for logits, right in tasks)
        }


def measure(
    learner: Pretrainer, items: Sequence[Item], masker: Masker, batch_size: int, device: str
) -> dict[str, float]:
    """Each task's mean loss and accuracy, on items whose masks are fixed."""
    totals: dict[str, np.ndarray] = {}
    learner.to(device).eval()
    with torch.no_grad():
        for start in range(0, len(items), batch_size):
            batch = {name: part.to(device) for name, part in masker.collate(items[start : start + batch_size]).items()}
            for task, (logits, right) in learner.answers(**batch).items():
                loss, hits = cross_entropy(logits, right, reduction="sum"), (logits.argmax(-1) == right).sum()
                totals[task] = totals.get(task, 0) + np.array([loss.item(), hits.item(), len(right)])
    return {
        f"{task} {name}": total / count
        for task, (loss, hits, count) in totals.items()
        for name, total in (("loss", loss), ("accuracy", hits))
        if count
    }


def frequency_loss(train: Sequence[Item], held_out: Sequence[Item], words: int) -> float:
    """The masked-word loss of guessing by each word's frequency. A model below it has learnt something of context."""
    counts = np.ones(words)
    for item in train:
        np.add.at(counts, np.delete(item["input_ids"], [0, item["second"] - 1, -1]), 1)
    asked = np.concatenate([item["labels"] for item in held_out])
    return float(-np.log(counts[asked[asked != IGNORED]] / counts.sum()).mean())
