"""What manifest.json says in a profile model's folder."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from pipeline.models import ModelError, read_manifest
from pipeline.words import Variant

Method = Literal["flat", "two-phase"]
CORPUS_NAME = r"^[^\x00-\x1f+]{1,64}$"  # "+" joins the names in a mixed label


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Corpus(_Strict):
    """What a high likelihood for this corpus says about a text."""

    description: str | None = None
    stance: str | None = None
    logic: str | None = None
    style: str | None = None
    words: list[str] = []


class Phase(_Strict):
    """One fastText file. Its label i stands for the corpora in `groups[i]`."""

    file: str = Field(pattern=r"^[\w-]+\.bin$")
    sha256: str
    groups: list[list[str]] = Field(min_length=2)


class Calibration(_Strict):
    """Scores are divided by `temperature * max(1, words / usual_words) ** length_power`."""

    temperature: FiniteFloat = Field(1, gt=0)
    length_power: FiniteFloat = Field(0, ge=0, le=2)
    usual_words: FiniteFloat = Field(1, ge=1)


class Manifest(_Strict):
    type: Literal["profile"] = "profile"
    format: Literal[1] = 1  # changes with the normalisation or the dictionary too
    variant: Variant
    corpora: dict[Annotated[str, Field(pattern=CORPUS_NAME)], Corpus] = Field(min_length=2)
    phases: list[Phase] = Field(min_length=1)
    calibration: Calibration
    clusters: list[list[FiniteFloat]]  # each centre's likelihoods, in the order of `corpora`

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if {name for phase in self.phases for group in phase.groups for name in group} != set(self.corpora):
            raise ValueError("phases: must name the same corpora as `corpora`")
        if any(len(centre) != len(self.corpora) for centre in self.clusters):
            raise ValueError("clusters: each centre needs one likelihood for each corpus")
        return self


class _Heading(BaseModel):
    type: object = None
    format: object = None


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def holds_profile_model(folder: Path) -> bool:
    return read_manifest(folder, _Heading).type == "profile"


def load_manifest(folder: Path) -> Manifest:
    """The manifest, once the files that it names are known to be whole: fastText can hang on a truncated one."""
    if not holds_profile_model(folder):
        raise ModelError(f"{folder}: not a profile model; name a folder written by `hyoban train profile`")
    if read_manifest(folder, _Heading).format != Manifest.model_fields["format"].default:
        raise ModelError(f"{folder}: written by another version of hyoban; train it again with this one")
    manifest = read_manifest(folder, Manifest)
    for phase in manifest.phases:
        path = folder / phase.file
        if not path.is_file() or checksum(path) != phase.sha256:
            raise ModelError(f"{path}: is missing or damaged; copy the model's folder again")
    return manifest
