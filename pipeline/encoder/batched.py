"""Running the network in torch, in batches sorted by length. This is the GPU's path."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from pipeline.encoder.manifest import Manifest
from pipeline.encoder.network import fastest_dtype, load_network, pad
from pipeline.encoder.windows import Windower

_TOKEN_BUDGET = {"cuda": 65_536, "cpu": 2_048}  # padded tokens in one batch


class BatchedRuntime:
    def __init__(self, folder: Path, manifest: Manifest, device: str, exact: bool) -> None:
        self._network, tokenizer = load_network(folder, manifest)
        dtype = torch.float32 if exact else fastest_dtype(device)
        self._network.to(device).body.to(dtype)
        self._device = device
        self._budget = _TOKEN_BUDGET[device]
        self._lock = threading.Lock()
        self.windower = Windower.of(tokenizer, manifest.architecture.window)
        self.description = f"{device} {str(dtype).removeprefix('torch.')}"

    def run(self, windows: Sequence[Sequence[int]]) -> np.ndarray:
        order = np.argsort([-len(window) for window in windows], kind="stable")
        results = []
        done = 0
        with self._lock, torch.inference_mode():
            while done < len(order):
                rows = order[done : done + max(1, self._budget // len(windows[order[done]]))]
                ids, mask = pad([windows[row] for row in rows], self.windower.framing.padding)
                try:
                    results.append(self._network(mask.to(self._device), input_ids=ids.to(self._device)))
                except torch.OutOfMemoryError:
                    if len(rows) == 1:
                        raise
                    self._budget = ids.numel() // 2
                else:
                    done += len(rows)
            return torch.cat(results).cpu().numpy()[np.argsort(order)]
