"""The message that publishers send: its fields, its limits and its parser."""

import hashlib
import json
import math
import re
from collections.abc import Collection
from datetime import UTC, date, datetime, time, tzinfo
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from pipeline.errors import HyobanError, explain
from pipeline.text import storable

MAX_BYTES = 256 * 1024
MAX_TEXT_CHARACTERS = 20_000
MAX_NAME_CHARACTERS = 256  # two of them in UTF-8 fit one Postgres index entry (about 2,700 bytes)
MAX_NESTING = 32
_TOO_DEEP = f"message: nested deeper than the limit of {MAX_NESTING} levels"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Rejected(HyobanError):
    """A message that cannot be accepted. The reason names the field or the limit, and never quotes the text."""


def _spell_integer(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _read_time(value: Any) -> Any:
    if isinstance(value, str) and _ISO_DATE.match(value):
        try:
            return datetime.fromisoformat(value)
        except ValueError:
            raise ValueError("is not a valid ISO 8601 time") from None
    if type(value) is date:
        return datetime.combine(value, time())
    # Eight digits would pass as a Unix time in 1970, but 20270102 means a day.
    if isinstance(value, datetime) or (type(value) in (int, float) and value >= 1e8):
        return value
    raise ValueError("must be an ISO 8601 time such as 2027-01-02T09:30:00+09:00, or Unix time as a number")


def _place_time(value: datetime, info: ValidationInfo) -> datetime:
    if not 1900 <= value.year <= 9000:
        raise ValueError("must lie between the years 1900 and 9000")
    if value.tzinfo is None:
        value = value.replace(tzinfo=info.context["zone"] if info.context else UTC)
    return value.astimezone(UTC)


def _drop_missing(ratings: Any) -> Any:
    return {name: star for name, star in ratings.items() if star is not None} if isinstance(ratings, dict) else ratings


_Spelt = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARACTERS)]
_SentTime = Annotated[str, Field(pattern=f"^{_ISO_DATE.pattern}")] | Annotated[float, Field(ge=1e8)]
_Star = Annotated[float, Field(ge=1, le=5, strict=True)]
Name = Annotated[_Spelt, BeforeValidator(_spell_integer, json_schema_input_type=_Spelt | int)]
Time = Annotated[datetime, BeforeValidator(_read_time, json_schema_input_type=_SentTime), AfterValidator(_place_time)]
Stars = Annotated[dict[str, _Star], BeforeValidator(_drop_missing, json_schema_input_type=dict[str, _Star | None])]


class Message(BaseModel):
    """One review or post. Keys not listed here are kept in `meta`; null counts as absent."""

    id: Name = Field(description="With `source`, the message's identity.")
    text: str = Field("", max_length=MAX_TEXT_CHARACTERS, description="Required unless `deleted` is true.")
    source: Name = Field("default", description="The system that the message comes from.")
    kind: Name = Field("review", description="Which aspects are rated, and by which models.")
    subject: Name | None = Field(None, description="What is reviewed: a hotel, a product, a region.")
    created_at: Time | None = Field(None, description="When the text was written. Default: when it arrived.")
    updated_at: Time | None = Field(None, description="Orders edits and deletes: the latest wins.")
    ratings: Stars = Field({}, description="The writer's own stars by aspect. They never influence a prediction.")
    meta: dict[str, Any] = Field({}, description="Anything else; stored as it is.")
    deleted: StrictBool = Field(False, description="True erases the text and all that was derived from it.")

    @model_validator(mode="after")
    def _require_text(self) -> Self:
        if not self.deleted and not self.text.strip():
            raise ValueError("text: is required and must not be blank")
        return self

    def encode(self) -> bytes:
        """The message as a publisher would send it."""
        return self.model_dump_json(exclude_defaults=True).encode()

    def fingerprint(self) -> int:
        """A signed 64-bit hash of the whole content, whatever the order of its keys."""
        content = json.dumps(self.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        return int.from_bytes(hashlib.blake2b(content.encode(), digest_size=8).digest(), signed=True)


_FIELDS = frozenset(Message.model_fields)


def json_schema() -> dict[str, Any]:
    """The model's schema, with what `validate` adds to the model."""
    schema = Message.model_json_schema()
    for name, field in schema["properties"].items():
        if name != "id" and "type" in field:
            field["type"] = [field["type"], "null"]
        elif name != "id" and {"type": "null"} not in field["anyOf"]:
            field["anyOf"].append({"type": "null"})
    schema["properties"]["subject"]["anyOf"].append({"const": ""})
    has_text = {"required": ["text"], "properties": {"text": {"type": "string", "pattern": r"\S"}}}
    is_delete = {"required": ["deleted"], "properties": {"deleted": {"const": True}}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema | {"anyOf": [has_text, is_delete]}


def decode(payload: bytes) -> Any:
    """The JSON value in a payload, within the size limit."""
    if len(payload) > MAX_BYTES:
        raise Rejected(f"message: {len(payload):,} bytes is over the limit of {MAX_BYTES // 1024} KiB")
    try:
        # Not strict: publishers that build JSON by hand leave raw line breaks in strings.
        return json.loads(payload, strict=False)
    except RecursionError:
        raise Rejected(_TOO_DEEP) from None
    except UnicodeDecodeError:
        raise Rejected("message: not JSON in UTF-8") from None
    except ValueError as error:
        raise Rejected(f"message: not valid JSON ({error})") from None


def validate(data: Any, zone: tzinfo, kinds: Collection[str] | None = None) -> Message:
    """Turn a JSON value into a message. Times with no offset are in `zone`; `kinds`, if given, are those allowed."""
    if not isinstance(data, dict):
        raise Rejected("message: must be a JSON object")
    for key in ("id", "source"):
        # Cleaning an identity could merge two messages into one.
        if isinstance(data.get(key), str) and storable(data[key]) != data[key]:
            raise Rejected(f"{key}: must not contain NUL or a lone surrogate")
    data = _clean(data, 1)
    fields = {key: value for key, value in data.items() if key in _FIELDS and value is not None}
    if fields.get("subject") == "":
        del fields["subject"]
    if isinstance(meta := fields.get("meta", {}), dict):
        fields["meta"] = {key: value for key, value in data.items() if key not in _FIELDS} | meta
    try:
        message = Message.model_validate(fields, context={"zone": zone})
    except ValidationError as error:
        raise Rejected(explain(error)) from None
    if kinds is not None and message.kind not in kinds and not message.deleted:
        raise Rejected(f"kind: is not one of {', '.join(kinds)}; define it in hyoban.toml")
    return message


def _clean(value: Any, depth: int) -> Any:
    """A copy that jsonb accepts: no NUL, lone surrogate, NaN or infinity."""
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if not isinstance(value, dict | list):
        return value
    if depth > MAX_NESTING:
        raise Rejected(_TOO_DEEP)
    if isinstance(value, list):
        return [_clean(item, depth + 1) for item in value]
    return {storable(key): _clean(item, depth + 1) for key, item in value.items()}
