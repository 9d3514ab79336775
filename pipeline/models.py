"""Where model folders are, and what identifies their content."""

import hashlib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from pipeline.errors import HyobanError, explain

MANIFEST = "manifest.json"
CARD = "README.md"
STARTERS = Path(__file__).with_name("starters")
_CONTENT = ["*.json", "*.safetensors", "*.model", "*.txt", "*.ftz", "*.bin"]
_M = TypeVar("_M", bound=BaseModel)


class ModelError(HyobanError):
    """A model cannot be found or loaded. No message is at fault."""


def locate(name: str) -> Path:
    """The folder of `starter:NAME`, of a path, or of a model on the Hugging Face Hub."""
    if name.startswith("starter:"):
        folder = STARTERS / name.removeprefix("starter:")
    elif Path(name).is_dir() or name.startswith((".", "/")) or name.count("/") != 1:
        folder = Path(name)
    else:
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(name, allow_patterns=_CONTENT))
        except Exception as error:
            raise ModelError(f"model {name}: not a folder, and the hub gave {type(error).__name__}") from error
    if not (folder / MANIFEST).is_file():
        raise ModelError(f"model {name}: no {MANIFEST} in {folder}; name a folder written by `hyoban train`")
    return folder


def read_manifest(folder: Path, form: type[_M]) -> _M:
    try:
        return form.model_validate_json((folder / MANIFEST).read_bytes())
    except ValidationError as error:
        raise ModelError(f"{folder / MANIFEST}: {explain(error)}") from None


def content_hash(folder: Path) -> str:
    """Twelve hex digits that change with any file that affects results, and not with the model card."""
    digest = hashlib.sha256()
    for path in sorted({path for pattern in _CONTENT for path in folder.rglob(pattern)}):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]
