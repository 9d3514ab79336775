"""The torch network, shared by training, the GPU and the compiler for the CPU."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from pipeline.encoder.manifest import WEIGHTS, Architecture, Manifest
from pipeline.models import ModelError

LORA_SCALE = 2  # alpha over rank


class Network(torch.nn.Module):
    """Five logits for each aspect, from the mean of a window's token states."""

    def __init__(self, body: Any, aspects: int) -> None:
        super().__init__()
        self.body = body
        self.heads = torch.nn.Linear(body.config.hidden_size, aspects * 5)

    def forward(self, mask: torch.Tensor | None = None, **inputs: torch.Tensor) -> torch.Tensor:
        states = self.body(attention_mask=mask, **inputs).last_hidden_state.float()
        pooled = states.mean(1) if mask is None else (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        with torch.autocast(pooled.device.type, enabled=False):
            return self.heads(pooled)


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    settings = get_tokenizer_config(name, revision=revision)
    if settings.get("word_tokenizer_type") != "mecab":
        return transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    # The first Japanese BERTs name no class and no dictionary. They were trained with IPAdic, and the library's
    # defaults would silently skip MeCab or segment with UniDic.
    mecab = {"mecab_dic": "ipadic"} | (settings.get("mecab_kwargs") or {})
    return transformers.BertJapaneseTokenizer.from_pretrained(name, revision=revision, mecab_kwargs=mecab)


def quiet_transformers() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def load_base(
    architecture: Architecture,
    name: str,
    choose_class: Callable[[Any], Any] = lambda config: transformers.AutoModel,
    **options: Any,
) -> tuple[Any, Any]:
    """A base's encoder, cut to the architecture's layers, and its tokenizer."""
    quiet_transformers()
    revision = architecture.revision
    try:
        config = transformers.AutoConfig.from_pretrained(name, revision=revision)
        config.num_hidden_layers = min(config.num_hidden_layers, architecture.layers or config.num_hidden_layers)
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[: config.num_hidden_layers]
        body = choose_class(config).from_pretrained(
            name, revision=revision, config=config, dtype=torch.float32, **options
        )
        tokenizer = load_tokenizer(name, revision)
    except Exception as error:  # each file format has errors of its own
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise ModelError(f"base model {name} cannot be loaded: {cause}") from error
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # what the library makes up when it finds no files
        raise ModelError(f"base model {name} has no tokenizer; save one beside its weights")
    if architecture.window > (longest := _longest_window(body, architecture.window)):
        raise ModelError(f"base model {name} reads at most {longest} tokens at once; lower --window")
    if getattr(body, "pooler", None) is not None:
        body.pooler = None
    return body, tokenizer


def _longest_window(model: Any, default: int) -> int:
    """RoBERTa and XLM-R number their positions from past the padding token's id."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return getattr(model.config, "max_position_embeddings", default) - (0 if padding is None else padding + 1)


def load_network(folder: Path, manifest: Manifest, **options: Any) -> tuple[Network, Any]:
    """A trained network with its adapters merged in, and its tokenizer."""
    body, tokenizer = load_base(manifest.architecture, manifest.architecture.base_in(folder), **options)
    network = Network(body, len(manifest.heads)).eval().requires_grad_(False)
    trained = load_file(folder / WEIGHTS)
    weights = network.state_dict()
    for name, tensor in trained.items():
        module, is_adapter, _ = name.partition(".lora_A.")
        if is_adapter:
            up = trained[name.replace(".lora_A.", ".lora_B.")]
            weights[f"{module}.weight"] += LORA_SCALE * up.float() @ tensor.float()
        elif ".lora_B." not in name:
            weights[name].copy_(tensor)
    # The CPU's cache holds these in half precision. Rounded here, they are the same for every runtime and its checks.
    embeddings = body.get_input_embeddings().weight
    embeddings.copy_(embeddings.half())
    return network, tokenizer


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
