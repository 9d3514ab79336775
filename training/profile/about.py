"""The file in which users say what each corpus stands for and where it comes from."""

import tomllib
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from pipeline.errors import HyobanError, explain
from pipeline.profile_manifest import Corpus


class Described(Corpus):
    source: str | None = None  # credit, licence and derivation, for the model card


class About(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    notice: str | None = None
    corpora: dict[str, Described] = {}


def read_about(path: Path, names: Collection[str]) -> About:
    try:
        about = About.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise HyobanError(f"{path}: {explain(error)}") from None
    except (OSError, ValueError) as error:
        raise HyobanError(f"{path}: cannot be read as TOML in UTF-8: {error}") from None
    for name in about.corpora:
        if name not in names:
            raise HyobanError(f"{path}: corpus {name} is not one of {', '.join(names)}")
    return about
