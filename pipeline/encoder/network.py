"""The torch network, shared by training, the GPU and the compiler for the CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

# These take each token's position, and a mask by pairs of tokens. With any other, a row holds only one window.
_SHARING_ROWS = {"bert", "roberta", "xlm-roberta", "modernbert"}
_UNSEEN = -10_000.0  # added to an attention score: its weight is then exactly 0, and it fits in float16


class Network(torch.nn.Module):
    """Five logits for each aspect, from the mean of a window's token states."""

    def __init__(self, body: Any, aspects: int) -> None:
        super().__init__()
        self.body = body
        self.heads = torch.nn.Linear(body.config.hidden_size, aspects * 5)
        self.shares_rows = body.config.model_type in _SHARING_ROWS

    def forward(self, mask: torch.Tensor | None = None, **inputs: torch.Tensor) -> torch.Tensor:
        """By window, for windows that are padded to one length."""
        states = self.body(attention_mask=mask, **inputs).last_hidden_state.float()
        pooled = states.mean(1) if mask is None else (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        with torch.autocast(pooled.device.type, enabled=False):
            return self.heads(pooled)

    def by_token(self, embeddings: torch.Tensor, positions: torch.Tensor, owners: torch.Tensor) -> torch.Tensor:
        """For a block of packed windows. The heads are linear, so a window's logits are the mean of its tokens'."""
        if self.shares_rows:
            mask = self._masks(positions, owners, embeddings.dtype)
            layout = {"attention_mask": mask, "position_ids": positions + first_position(self.body)}
        else:
            layout = {"attention_mask": (owners > 0).long()}
        return self.heads(self.body(inputs_embeds=embeddings, **layout).last_hidden_state.float())

    def _masks(self, positions: torch.Tensor, owners: torch.Tensor, dtype: torch.dtype) -> Any:
        """A token sees only its own window; in ModernBERT's local layers, only the part that is near."""
        apart = owners[:, None, :, None] != owners[:, None, None, :]
        whole = apart.to(dtype) * _UNSEEN
        if self.body.config.model_type != "modernbert":
            return whole
        far = (positions[:, None, :, None] - positions[:, None, None, :]).abs() > self.body.config.sliding_window
        return {"full_attention": whole, "sliding_attention": (apart | far).to(dtype) * _UNSEEN}


def first_position(model: Any) -> int:
    """RoBERTa and XLM-R number their positions from past the padding token's id."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else padding + 1


def pad(windows: Sequence[Sequence[int]], padding: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Token ids and their attention mask."""
    lengths = np.array([len(window) for window in windows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, padding)
    ids[mask] = np.concatenate(windows)
    return torch.from_numpy(ids), torch.from_numpy(mask).long()


def fastest_dtype(device: str) -> torch.dtype:
    """The narrowest type that the hardware computes natively; an emulated one is slower than float32."""
    if device == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
