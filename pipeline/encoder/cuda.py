"""Running the network on a GPU: packed blocks in half precision, each shape recorded once as a CUDA graph."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from pipeline.encoder.network import Network, fastest_dtype
from pipeline.encoder.packing import Layout, Packing
from pipeline.encoder.windows import Windower

_BLOCK_TOKENS = 32_768
_WIDTH_STEP = 32
_WARM_UPS = 3  # libraries choose kernels and allocate workspace on their first calls, which a graph cannot record

# One block at a time for all models: recording tolerates no other work on the device.
_device_turn = threading.Lock()

Step = Callable[[torch.Tensor], torch.Tensor]


@cache
def _recording_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def rows_to_record(rows: int) -> int:
    """Rounded up to three binary digits: there are few graphs, and under a fifth of a graph's rows are spare."""
    step = 1 << max(0, rows.bit_length() - 3)
    return -(-rows // step) * step


class CudaRuntime:
    """With `device="cpu"`, the same steps run unrecorded."""

    batch_characters = 200_000

    def __init__(self, network: Network, windower: Windower, exact: bool, device: str = "cuda") -> None:
        dtype = torch.float32 if exact else fastest_dtype(device)
        network.body.to(dtype)
        with _device_turn:
            self._network = network.to(device)
        self._device = device
        self._layout = Layout(_BLOCK_TOKENS, _WIDTH_STEP, windower.window, network.shares_rows)
        # Other architectures may read a tensor's values on the host, which a graph cannot record either.
        self._records = device == "cuda" and network.shares_rows
        self._graphs: dict[tuple[int, int], Step] = {}
        self._pool: tuple[int, int] | None = None  # of memory; graphs can share one, since they never overlap
        self.windower = windower
        self.description = f"{device} {str(dtype).removeprefix('torch.')}"

    def run(self, windows: Sequence[Sequence[int]]) -> np.ndarray:
        while True:
            layout = self._layout
            packing = Packing(windows, self.windower.framing.padding, layout)
            with _device_turn, torch.inference_mode():
                try:
                    by_block = [self._run_block(torch.from_numpy(block)).cpu().numpy() for block in packing.blocks]
                    break
                except torch.OutOfMemoryError:
                    if all(block.shape[1] == 1 for block in packing.blocks):
                        raise
                    self._layout = replace(layout, tokens=max(block[0].size for block in packing.blocks) // 2)
                    self._graphs, self._pool = {}, None
        return packing.means(by_block)

    def _run_block(self, block: torch.Tensor) -> torch.Tensor:
        """The result is valid only until the next block runs."""
        _, rows, width = block.shape
        if not self._records:
            return self._step(block.to(self._device))
        shape = min(rows_to_record(rows), max(rows, self._layout.tokens // width)), width
        if shape not in self._graphs:
            self._graphs[shape] = self._record(*shape)
        return self._graphs[shape](block)

    def _step(self, block: torch.Tensor) -> torch.Tensor:
        ids, positions, owners = block.long()
        return self._network.by_token(self._network.body.get_input_embeddings()(ids), positions, owners)

    def _record(self, rows: int, width: int) -> Step:
        """The step for blocks of up to this many rows. Spare rows hold what an earlier block left, and are ignored."""
        cells = torch.zeros((3, rows, width), dtype=torch.int32, device=self._device)
        side = _recording_stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARM_UPS):
                self._step(cells)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, side, capture_error_mode="thread_local"):
            logits = self._step(cells)
        self._pool = graph.pool()

        def replay(block: torch.Tensor) -> torch.Tensor:
            cells[:, : block.shape[1]].copy_(block)
            graph.replay()
            return logits[: block.shape[1]]

        return replay
