"""A kind says which aspects of a message are rated, and how. Kinds are configuration, not code."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pipeline.errors import HyobanError, explain

STARS = (1, 2, 3, 4, 5)
Star = Annotated[int, Field(ge=1, le=5)]
Aspect = Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[^\x00-\x1f]+$")]
_BUILT_IN = Path(__file__).with_name("kinds.toml")


class Fusion(BaseModel):
    """How an LLM's star and the encoder's probabilities combine; `hyoban train fusion` fits it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    llm_weight: float = Field(ge=0, le=1)
    prior_power: float = Field(ge=0, le=1)
    shift: float = Field(0, ge=-1, le=1)


class Kind(BaseModel):
    """docs/configuration.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    aspects: tuple[Aspect, ...] = Field(min_length=1, max_length=64)
    about: str = "レビュー"
    levels: tuple[str, str, str, str, str] = ("とても否定的", "否定的", "どちらでもない", "肯定的", "とても肯定的")
    minority: tuple[Star, ...] = Field((1, 2), max_length=4)
    model: str = "starter:review"
    rerater: str | None = None
    llm: bool = True
    gate: float | None = Field(None, gt=0, lt=1)
    fusion: Fusion | None = None
    profiler: str = "starter:profile"

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if len(set(self.aspects)) < len(self.aspects):
            raise ValueError("aspects: a name appears twice")
        if self.fusion and self.rerater:
            raise ValueError("rerater: a fusion has no re-rating step; remove one of the two")
        if self.gate and not self.minority:
            raise ValueError("gate: a gate needs minority classes to look for")
        return self

    @property
    def majority(self) -> tuple[int, ...]:
        return tuple(star for star in STARS if star not in self.minority)


def load_kinds(config: Path | None = None) -> dict[str, Kind]:
    """The built-in kinds, with those of a user's file laid over them."""
    tables = _read(_BUILT_IN)
    for name, table in (_read(config) if config else {}).items():
        tables[name] = tables.get(name, {}) | table
    kinds = {}
    for name, table in tables.items():
        try:
            kinds[name] = Kind.model_validate(table)
        except ValidationError as error:
            raise HyobanError(f"{config}: kind {name}: {explain(error)}") from None
    return kinds


def _read(path: Path) -> dict[str, dict[str, Any]]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise HyobanError(f"{path}: cannot be read as TOML in UTF-8: {error}") from None
    tables = document.pop("kinds", {})
    if document or not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise HyobanError(f"{path}: only [kinds.NAME] tables belong here; other settings are HYOBAN_* variables")
    for table in tables.values():
        for key in ("model", "rerater", "profiler"):
            # A folder is named relative to the file, so that it does not matter where a worker starts.
            name = table.get(key)
            if isinstance(name, str) and name and (name.startswith(".") or (path.parent / name).is_dir()):
                table[key] = str((path.parent / name).absolute())
    return tables
