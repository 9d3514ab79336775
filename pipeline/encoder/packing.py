"""Windows of any length, packed side by side into the rows of a few blocks, so that little is padding."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

# Attention costs each token as much as its row is wide, but a narrow row leaves gaps that no window fits.
_NARROWEST_SHARED_ROW = 64


@dataclass(frozen=True)
class Layout:
    tokens: int  # in a block, at most
    step: int  # widths are multiples of this, so that there are few shapes to prepare kernels for
    window: int
    shares_rows: bool

    def width_for(self, longest: int) -> int:
        width = -(-longest // self.step) * self.step
        return max(width, _NARROWEST_SHARED_ROW) if self.shares_rows else min(width, self.window)


class Packing:
    """Each block holds, by row and column: token ids, positions in their window, and a number for that window."""

    def __init__(self, windows: Sequence[Sequence[int]], padding: int, layout: Layout) -> None:
        self._lengths = np.array([len(window) for window in windows])
        self._firsts = np.cumsum(self._lengths) - self._lengths
        starts, shapes = _arrange(self._lengths.tolist(), layout)
        owners = np.repeat(np.arange(len(windows)), self._lengths)
        positions = np.arange(len(owners)) - self._firsts[owners]
        self._places = np.array(starts)[owners] + positions
        ends = np.cumsum([rows * width for rows, width in shapes])
        cells = np.zeros((3, ends[-1]), np.int32)
        cells[0] = padding
        cells[:, self._places] = np.fromiter(chain.from_iterable(windows), np.int32), positions, owners + 1
        parts = np.split(cells, ends[:-1], axis=1)
        self.blocks = [part.reshape(3, *shape) for part, shape in zip(parts, shapes, strict=True)]

    def means(self, by_block: Iterable[np.ndarray]) -> np.ndarray:
        """From each block's logits by row and column, each window's mean."""
        by_token = np.concatenate([logits.reshape(-1, logits.shape[-1]) for logits in by_block])
        return np.add.reduceat(by_token.take(self._places, 0), self._firsts) / self._lengths[:, None]


def _arrange(lengths: list[int], layout: Layout) -> tuple[list[int], list[tuple[int, int]]]:
    """Each window's first cell, and each block's shape. A gap takes the longest window that is left and fits."""
    left = sorted(range(len(lengths)), key=lengths.__getitem__)
    sizes = [lengths[index] for index in left]
    starts, shapes, cell = [0] * len(lengths), [], 0
    while left:
        width, rows = layout.width_for(sizes[-1]), 0
        while left and rows < max(1, layout.tokens // width):
            used = 0
            while (fitting := bisect_right(sizes, width - used)) and (layout.shares_rows or not used):
                starts[left.pop(fitting - 1)] = cell + used
                used += sizes.pop(fitting - 1)
                used += used % 2  # bf16 kernels sum in pairs, so from an odd column the last bits would differ
            rows, cell = rows + 1, cell + width
        shapes.append((rows, width))
    return starts, shapes
