"""Loading base models, and trained networks on them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from pipeline.encoder.manifest import WEIGHTS, Architecture, Manifest
from pipeline.encoder.network import Network, first_position
from pipeline.models import ModelError

LORA_SCALE = 2  # alpha over rank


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
    longest = getattr(config, "max_position_embeddings", architecture.window) - first_position(body)
    if architecture.window > longest:
        raise ModelError(f"base model {name} reads at most {longest} tokens at once; lower --window")
    if getattr(body, "pooler", None) is not None:
        body.pooler = None
    return body, tokenizer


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
