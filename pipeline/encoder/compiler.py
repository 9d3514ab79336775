"""Merges a model with its base and writes its graphs to the cache: `python -m pipeline.encoder.compiler FROM TO`."""

import hashlib
import json
import logging
import shutil
import sys
import warnings
from dataclasses import asdict
from pathlib import Path

import numpy as np
import openvino
import torch
from filelock import FileLock
from openvino import opset13 as ops

from pipeline.encoder.bases import load_network
from pipeline.encoder.compiled import inputs_of, layout_for, load_graph
from pipeline.encoder.int8 import quantise
from pipeline.encoder.manifest import Manifest
from pipeline.encoder.network import Network
from pipeline.encoder.packing import Packing
from pipeline.encoder.pieces import as_sentencepiece
from pipeline.encoder.windows import Windower
from pipeline.models import ModelError, read_manifest

_PROBES = Path(__file__).with_name("probes.txt")  # synthetic texts, one to a line


class _ByToken(torch.nn.Module):
    """The vocabulary is most of a multilingual model. It stays outside the graph, in a file that workers map."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, embeddings: torch.Tensor, layout: torch.Tensor) -> torch.Tensor:
        return self.network.by_token(embeddings.float(), layout[0].long(), layout[1])


def _spell_out_attention(graph: openvino.Model) -> None:
    """OpenVINO's own steps for it turn the keys over in a slow pass. Here the product reads them as they lie."""
    for node in graph.get_ordered_ops():
        if node.get_type_name() == "ScaledDotProductAttention" and node.get_input_size() == 5:
            query, key, value, mask, scale = node.input_values()
            scores = ops.add(ops.multiply(ops.matmul(query, _turned_once(key), False, True), scale), mask)
            node.output(0).replace(ops.matmul(ops.softmax(scores, 3), value, False, False).output(0))
    graph.validate_nodes_and_infer_types()


def _turned_once(values: openvino.Output) -> openvino.Output:
    """Two transpositions in a row, as one."""
    outer = values.get_node()
    inner = outer.input_value(0).get_node()
    if not outer.get_type_name() == inner.get_type_name() == "Transpose":
        return values
    first, second = (node.input_value(1).get_node().data for node in (inner, outer))
    return ops.transpose(inner.input_value(0), first[second]).output(0)


def _probes(windower: Windower) -> list[list[list[int]]]:
    """Windows to calibrate int8 on, and others to check each graph on. Both sets have long ones."""
    lines = _PROBES.read_text(encoding="utf-8").splitlines()
    sets = [*lines[0::3], *lines[1::3]], lines[2::3]
    tokens = (windower.tokens([*texts, "".join(texts[::2])]) for texts in sets)
    return [[window for ids in by_text for window in windower.split(ids)] for by_text in tokens]


def _write(folder: Path, target: Path) -> None:
    manifest = read_manifest(folder, Manifest)
    network, tokenizer = load_network(folder, manifest, attn_implementation="eager")
    windower = Windower.of(tokenizer, manifest.architecture.window)
    calibration, windows = _probes(windower)
    expected = torch.cat([network(input_ids=torch.tensor([window])) for window in windows]).numpy()
    embeddings = network.body.get_input_embeddings().weight.half().numpy()
    np.save(target / "embeddings.npy", embeddings)

    layout = layout_for(manifest, network.shares_rows)
    samples = Packing(calibration, windower.framing.padding, layout).blocks
    graph = openvino.convert_model(
        _ByToken(network).eval(),
        example_input=tuple(map(torch.from_numpy, inputs_of(samples[0], embeddings))),
        input=[([-1, -1, embeddings.shape[1]], np.float16), ([2, -1, -1], np.int32)],
    )
    _spell_out_attention(graph)
    packing, run = Packing(windows, windower.framing.padding, layout), load_graph(graph, 1)
    found = packing.means(run(inputs_of(block, embeddings))[0] for block in packing.blocks)
    if not np.allclose(found, expected, atol=0.02):
        raise ModelError("its base gives other results in OpenVINO than in torch; use another architecture")
    openvino.save_model(graph, target / "fp32.xml", compress_to_fp16=False)
    quantise(graph, [(inputs_of(block, embeddings), block[2] > 0) for block in samples])
    openvino.save_model(graph, target / "int8.xml", compress_to_fp16=False)

    if not tokenizer.is_fast:
        tokenizer.save_pretrained(target / "tokenizer")
    elif pieces := as_sentencepiece(tokenizer.backend_tokenizer.to_str()):
        (target / "pieces.model").write_bytes(pieces)
    else:
        tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"), pretty=False)
    facts = {
        "framing": asdict(windower.framing),
        "shares_rows": network.shares_rows,
        "embeddings": hashlib.sha256(embeddings).hexdigest(),
        "windows": windows,
        "logits": expected.tolist(),
    }
    (target / "facts.json").write_text(json.dumps(facts))


def compile_to(folder: Path, target: Path) -> None:
    """Under a lock of its own: if the worker that asked is killed, its lock ends while this process goes on."""
    draft = target.with_suffix(".draft")
    with FileLock(f"{draft}.lock"):
        if not target.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            _write(folder, draft)
            draft.rename(target)


def main(folder: Path, target: Path) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    try:
        compile_to(folder, target)
    except ModelError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
