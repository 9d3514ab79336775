"""One training run: its schedule, and a folder that holds a model only once the run has finished."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import HyobanError
from pipeline.models import MANIFEST


@dataclass(frozen=True)
class Schedule:
    epochs: float
    learning_rate: float
    batch_size: int
    seed: int

    def __post_init__(self) -> None:
        if not (0 < self.epochs < math.inf and 0 < self.learning_rate < math.inf):
            raise HyobanError("--epochs and --learning-rate must be numbers above 0")


class Run:
    def __init__(self, out: Path, recipe: str) -> None:
        """Make `out`, or check that it holds an interrupted run of the same recipe."""
        self._out = out
        self.checkpoints = out / "checkpoints"
        self.draft = self.checkpoints / "draft"
        record = self.checkpoints / "recipe"
        self.has_checkpoint = any(self.checkpoints.glob("checkpoint-*"))
        if record.is_file() and record.read_text(encoding="utf-8") == recipe:
            return
        if self.has_checkpoint:
            raise HyobanError(f"{out} holds an interrupted run with other data or options; remove it or change --out")
        if record.is_file():
            shutil.rmtree(self.checkpoints)  # it never reached a checkpoint, so there is nothing to resume
        elif out.exists() and (out.is_file() or any(out.iterdir())):
            raise HyobanError(f"{out} is not empty; remove it or change --out")
        self.draft.mkdir(parents=True, exist_ok=True)
        record.write_text(recipe, encoding="utf-8")

    def finish(self) -> None:
        """The manifest moves last, so that no worker loads half a model."""
        for path in self.draft.rglob("*.safetensors"):
            path.chmod(0o644)  # the library writes for the owner alone, and workers may be another user
        for path in sorted(self.draft.iterdir(), key=lambda path: path.name == MANIFEST):
            path.rename(self._out / path.name)
        shutil.rmtree(self.checkpoints)
