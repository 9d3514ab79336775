"""An LLM's stars, saved earlier, so that trying a setting costs no calls."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pipeline.errors import HyobanError, explain
from pipeline.kinds import Star


class Saved(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    stars: dict[str, Star]
    weight: float = Field(1, gt=0, allow_inf_nan=False)  # how many texts this one stands for, in an uneven sample


def read_first_pass(path: Path) -> dict[str, Saved]:
    saved = {}
    for number, line in enumerate(path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        try:
            if line.strip():
                row = Saved.model_validate_json(line)
                saved[row.id] = row
        except ValidationError as error:
            raise HyobanError(f"{path} line {number}: {explain(error)}") from None
    return saved
