"""Running the network on a CPU, from a cache of ONNX graphs, without importing torch."""

import json
import platform
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from filelock import FileLock
from tokenizers import Tokenizer

from pipeline.encoder.manifest import Manifest
from pipeline.encoder.windows import Framing, Windower
from pipeline.models import ModelError

_CACHE_FORMAT = 1
# Mean error of the logits on the probe texts, over their spread. Processors without VNNI saturate in int8.
_MOST_INT8_ERROR = 0.1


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
    """Each core reads one window at a time. Nothing is padded, so a result never depends on its batch."""

    def __init__(self, compiled: Path, manifest: Manifest, threads: int, exact: bool) -> None:
        self._embeddings = np.asarray(np.load(compiled / "embeddings.npy", mmap_mode="r"))
        self._pool = ThreadPoolExecutor(threads, "encoder")
        self._threads = threads
        facts = json.loads((compiled / "facts.json").read_bytes())
        self.windower = _windower(compiled, Framing(**facts["framing"]), manifest.architecture.window)
        expected = np.array(facts["logits"])
        for precision in ("fp32",) if exact else ("int8", "fp32"):
            self._session = open_session(compiled / f"{precision}.onnx")
            self.description = f"cpu {precision}"
            if np.abs(self.run(facts["windows"]) - expected).mean() <= _MOST_INT8_ERROR * expected.std(0).mean():
                break

    def run(self, windows: Sequence[Sequence[int]]) -> np.ndarray:
        share = -(-len(windows) // (4 * self._threads))
        parts = [windows[start : start + share] for start in range(0, len(windows), share)]
        return np.concatenate([logits for part in self._pool.map(self._run_each, parts) for logits in part])

    def _run_each(self, windows: Sequence[Sequence[int]]) -> list[np.ndarray]:
        return [self._session.run(None, {"embeddings": self._embeddings.take([ids], 0)})[0] for ids in windows]


def open_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@cache
def _shared_tokenizer(definition: bytes) -> Tokenizer:
    """A multilingual vocabulary takes hundreds of megabytes, and models on one base all have the same."""
    return Tokenizer.from_buffer(definition)


def _windower(compiled: Path, framing: Framing, window: int) -> Windower:
    if not (compiled / "tokenizer.json").is_file():
        from pipeline.encoder.network import load_tokenizer

        return Windower.of(load_tokenizer(str(compiled / "tokenizer")), window)
    tokenizer = _shared_tokenizer((compiled / "tokenizer.json").read_bytes())
    return Windower(
        lambda texts: [encoded.ids for encoded in tokenizer.encode_batch_fast(texts, add_special_tokens=False)],
        framing,
        window,
    )
