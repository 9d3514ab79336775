"""A rating model, ready to use: texts in, probabilities for each aspect out."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from pipeline.encoder.manifest import NGRAMS, Manifest
from pipeline.encoder.ngrams import NgramModel
from pipeline.encoder.windows import Windower
from pipeline.models import ModelError, content_hash, read_manifest
from pipeline.settings import Settings
from pipeline.text import readable

_CHARACTERS_AT_ONCE = 200_000  # bounds the memory of one pass, however long the texts are


class Runtime(Protocol):
    """Safe to call from several threads."""

    windower: Windower
    description: str
    batch_characters: int  # how much text keeps the device busy for a few tenths of a second

    def run(self, windows: Sequence[Sequence[int]]) -> np.ndarray:
        """Logits by window."""


def choose_device(settings: Settings) -> str:
    if settings.device == "cpu":
        return "cpu"
    try:
        ctypes.CDLL("libcuda.so.1")  # no driver: spare the seconds that importing torch takes
    except OSError:
        found = False
    else:
        import torch

        found = torch.cuda.is_available()
    if not found and settings.device == "cuda":
        raise ModelError("HYOBAN_DEVICE is cuda, but torch finds no GPU; check the driver and torch's build")
    return "cuda" if found else "cpu"


def _open_runtime(folder: Path, manifest: Manifest, version: str, settings: Settings) -> Runtime:
    exact = settings.precision == "fp32"
    if choose_device(settings) == "cuda":
        from pipeline.encoder.bases import load_network
        from pipeline.encoder.cuda import CudaRuntime

        network, tokenizer = load_network(folder, manifest)
        return CudaRuntime(network, Windower.of(tokenizer, manifest.architecture.window), exact)
    from pipeline.encoder.compiled import CompiledRuntime, compile_once

    return CompiledRuntime(compile_once(folder, version, settings.cache_dir), manifest, settings.cores, exact)


class Rater:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.manifest = read_manifest(folder, Manifest)
        self.version = content_hash(folder)
        self.runtime = _open_runtime(folder, self.manifest, self.version, settings)
        self._ngrams = NgramModel.load(folder / NGRAMS) if (folder / NGRAMS).is_file() else None

    def logits(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The network's logits and the n-gram model's, each by text, aspect and star."""
        cleaned = [readable(text) for text in texts]
        passes = np.cumsum([len(text) + 1 for text in cleaned]) // _CHARACTERS_AT_ONCE
        logits = np.zeros((2, len(texts), len(self.manifest.heads) * 5), np.float32)
        for number in np.unique(passes):
            rows = slice(*np.searchsorted(passes, [number, number + 1]))
            logits[0, rows] = self.runtime.windower.read(cleaned[rows], self.runtime.run)
            if self._ngrams:
                logits[1, rows] = self._ngrams.logits(cleaned[rows])
        network, ngrams = logits.reshape(2, len(texts), len(self.manifest.heads), 5)
        return network, ngrams

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        """By text, aspect and star."""
        return self.manifest.probabilities(*self.logits(texts))
