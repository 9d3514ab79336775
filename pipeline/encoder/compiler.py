"""Merges a model with its base and writes it to the cache as ONNX: `python -m pipeline.encoder.compiler FROM TO`."""

import json
import logging
import shutil
import sys
import warnings
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from pipeline.encoder.compiled import open_session
from pipeline.encoder.manifest import Manifest
from pipeline.encoder.network import Network, load_network
from pipeline.encoder.windows import Windower
from pipeline.models import ModelError, read_manifest

# Synthetic texts on which each graph must agree with torch.
_PROBES = [
    "最悪。",
    "とても楽しかったです。また来ます!",
    "駅から遠く、バスも1時間に1本しかないので不便だった。",
    "部屋は清潔でしたが、朝食が冷めていました。受付の方は親切でした。",
    "物価の上昇で来客数が減り、売上も前年を下回っている。",
    "受注は堅調で、年末に向けて景気は良くなるとみている。",
    "可もなく不可もなく、値段相応だと思います。",
    "景色も料理も素晴らしく、家族みんなが喜びました。" * 5 + "ただ、帰りに長く待たされたのは残念です。" * 5,
]


class _FromEmbeddings(torch.nn.Module):
    """The vocabulary is most of a multilingual model. It stays outside the graph, in a file that workers map."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, embeddings: torch.Tensor) -> torch.Tensor:
        return self.network(inputs_embeds=embeddings.float())


def _write(folder: Path, target: Path) -> None:
    manifest = read_manifest(folder, Manifest)
    network, tokenizer = load_network(folder, manifest, attn_implementation="eager")
    windower = Windower.of(tokenizer, manifest.architecture.window)
    windows = [window for ids in windower.tokens(_PROBES) for window in windower.split(ids)]
    expected = torch.cat([network(input_ids=torch.tensor([window])) for window in windows]).numpy()

    embeddings = network.body.get_input_embeddings().weight.half().numpy()
    np.save(target / "embeddings.npy", embeddings)
    torch.onnx.export(
        _FromEmbeddings(network).eval(),
        (torch.from_numpy(embeddings[[windows[-1]]]),),
        target / "fp32.onnx",
        input_names=["embeddings"],
        dynamic_axes={"embeddings": {1: "tokens"}},
        opset_version=17,
        dynamo=False,
    )
    session = open_session(target / "fp32.onnx")
    found = np.concatenate([session.run(None, {"embeddings": embeddings[[window]]})[0] for window in windows])
    if not np.allclose(found, expected, atol=0.02):
        raise ModelError("its base gives other results in ONNX than in torch; use another architecture")
    # MatMul alone: the heads are a Gemm, and stay exact.
    quantize_dynamic(
        target / "fp32.onnx", target / "int8.onnx", ["MatMul"], per_channel=True, weight_type=QuantType.QInt8
    )

    if tokenizer.is_fast:
        tokenizer.backend_tokenizer.no_truncation()
        tokenizer.backend_tokenizer.no_padding()
        tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"), pretty=False)
    else:
        tokenizer.save_pretrained(target / "tokenizer")
    facts = {"framing": asdict(windower.framing), "windows": windows, "logits": expected.tolist()}
    (target / "facts.json").write_text(json.dumps(facts))


def main(folder: Path, target: Path) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    draft = target.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        _write(folder, draft)
    except ModelError as error:
        sys.exit(str(error))
    draft.rename(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
