"""Running the network on a CPU, from a cache of OpenVINO graphs, without importing torch."""

import json
import platform
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
import openvino
from filelock import FileLock
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from pipeline.encoder.manifest import Manifest
from pipeline.encoder.packing import Layout, Packing
from pipeline.encoder.windows import Framing, Windower
from pipeline.models import ModelError

_CACHE_FORMAT = 4
_BLOCK_TOKENS = 768
_WIDTH_STEP = 16  # whole vectors: a row's ragged end would be summed in another order
_BATCH_WORK_PER_CORE = 15_000 * 8_200_000  # a batch's time goes with its characters times the bytes of weights
_FEW_BLOCKS_PER_CORE = 3
_FEWEST_CHARACTERS_PER_CORE = 2_000
# Mean error of the logits on the probe texts, over their spread. At this, about 2% of stars would change.
_MOST_INT8_ERROR = 0.04

# OpenVINO's bindings give up Python's lock while they set up C++ statics. Two threads in a first call deadlock.
_bindings_turn = threading.Lock()
_embeddings_by_digest: dict[str, np.ndarray] = {}  # adapters leave them as they are, so one base needs one copy


def compile_once(folder: Path, version: str, cache_dir: Path) -> Path:
    """The model's place in the cache, compiled by whichever process asks first."""
    target = cache_dir / f"{version}-{_CACHE_FORMAT}-{platform.machine()}"
    if target.is_dir():
        return target
    cache_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.is_dir():
            print(f"hyoban: preparing model {version}; its base may need a download (first use only)", file=sys.stderr)
            # In a process of its own, so that torch's memory is given back. -P: not the user's ./pipeline.
            command = [sys.executable, "-P", "-m", "pipeline.encoder.compiler", str(folder), str(target)]
            run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            if run.returncode:
                cause = (run.stderr.strip().splitlines() or [f"exit status {run.returncode}"])[-1]
                raise ModelError(f"model {folder} cannot be loaded: {cause}")
    return target


class CompiledRuntime:
    """Each core reads one block at a time. A window's logits are the same to the last bit wherever it is packed."""

    def __init__(self, compiled: Path, manifest: Manifest, threads: int, exact: bool) -> None:
        # Some blocks are queued, so that no core waits for Python's lock, but few, as live texts wait behind them.
        self._feeders = ThreadPoolExecutor(threads + -(-threads // 2), "encoder")
        # So that a few live texts do not queue behind a backfill's blocks.
        self._express, self._few_blocks = ThreadPoolExecutor(threads, "express"), _FEW_BLOCKS_PER_CORE * threads
        graphs = _graphs(compiled, threads, exact)
        fastest = self._feeders.submit(next, graphs)  # it loads while the tokenizer does
        facts = json.loads((compiled / "facts.json").read_bytes())
        mapped = np.asarray(np.load(compiled / "embeddings.npy", mmap_mode="r"))
        self._embeddings = _embeddings_by_digest.setdefault(facts["embeddings"], mapped)
        self._layout = layout_for(manifest, facts["shares_rows"])
        self.windower = _windower(compiled, Framing(**facts["framing"]), manifest.architecture.window)
        for precision, graph in chain([fastest.result()], graphs):
            self._graph, self._own = graph, threading.local()
            self.description = f"cpu {precision}"
            if precision == "fp32" or self._is_sound(facts["windows"], np.array(facts["logits"])):
                break
        weight_bytes = (compiled / f"{precision}.bin").stat().st_size
        self.batch_characters = threads * max(_BATCH_WORK_PER_CORE // weight_bytes, _FEWEST_CHARACTERS_PER_CORE)

    def run(self, windows: Sequence[Sequence[int]]) -> np.ndarray:
        packing = Packing(windows, self.windower.framing.padding, self._layout)
        feeders = self._express if len(packing.blocks) <= self._few_blocks else self._feeders
        return packing.means(feeders.map(self._run_block, packing.blocks))

    def _is_sound(self, windows: list[list[int]], expected: np.ndarray) -> bool:
        """Whether this processor's kernels give logits near the exact ones, and the same wherever they are packed."""
        found, again = np.split(self.run(windows * 2), 2)
        is_near = np.abs(found - expected).mean() <= _MOST_INT8_ERROR * expected.std(0).mean()
        return is_near and np.array_equal(found, again)

    def _run_block(self, block: np.ndarray) -> np.ndarray:
        inputs = inputs_of(block, self._embeddings)
        with _bindings_turn:
            if not hasattr(self._own, "request"):
                self._own.request = self._graph.create_infer_request()
            self._own.request.start_async(inputs, share_inputs=True)
        self._own.request.wait()
        with _bindings_turn:
            return self._own.request.get_output_tensor().data.copy()


def layout_for(manifest: Manifest, shares_rows: bool) -> Layout:
    return Layout(_BLOCK_TOKENS, _WIDTH_STEP, manifest.architecture.window, shares_rows)


def inputs_of(block: np.ndarray, embeddings: np.ndarray) -> list[np.ndarray]:
    return [embeddings.take(block[0], 0), block[1:].copy()]


def _graphs(compiled: Path, threads: int, exact: bool) -> Iterator[tuple[str, openvino.CompiledModel]]:
    """The fastest first, each loaded when it is asked for."""
    if not exact:
        if "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            yield "int8", load_graph(compiled / "int8.xml", threads, "bf16")
        yield "int8", load_graph(compiled / "int8.xml", threads)
    yield "fp32", load_graph(compiled / "fp32.xml", threads)


def load_graph(graph: Path | openvino.Model, threads: int, floats: str = "f32") -> openvino.CompiledModel:
    options = {
        "INFERENCE_PRECISION_HINT": floats,  # for all that is not int8, such as attention
        "NUM_STREAMS": threads,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,  # every worker would take the same first cores
    }
    return openvino.Core().compile_model(graph, "CPU", options)


# A multilingual vocabulary is large, and models on one base all have the same.
_shared_pieces = cache(SentencePieceProcessor.from_proto)
_shared_tokenizer = cache(Tokenizer.from_buffer)


def _windower(compiled: Path, framing: Framing, window: int) -> Windower:
    if (file := compiled / "pieces.model").is_file():
        return Windower(partial(_shared_pieces(file.read_bytes()).encode, num_threads=1), framing, window)
    if (file := compiled / "tokenizer.json").is_file():
        return Windower.of_backend(_shared_tokenizer(file.read_bytes()), framing, window)
    from pipeline.encoder.bases import load_tokenizer

    return Windower.of(load_tokenizer(str(compiled / "tokenizer")), window)
