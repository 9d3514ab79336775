"""Reading a stored response. Compatible servers do not all enforce the schema, so it is checked here."""

import json
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from pipeline.errors import HyobanError, explain
from pipeline.llm.prompt import Prompt
from pipeline.text import readable, storable


class Unusable(HyobanError):
    """A response, paid for, that holds no answer."""


class Judgement(BaseModel):
    star: int = Field(ge=1, le=5, strict=True)
    mentioned: bool | None = None
    evidence: str | None = None


class FirstPass(BaseModel):
    version: str
    judgements: dict[str, Judgement]  # empty when the LLM refused the text


def count_tokens(response: bytes) -> tuple[int, int]:
    """Input and output tokens, as far as the server reports them."""
    try:
        usage = json.loads(response)["usage"]
        used = int(usage["prompt_tokens"]), int(usage["completion_tokens"])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return 0, 0
    return used if all(0 <= count < 2**31 for count in used) else (0, 0)


def read_answer(response: bytes, prompt: Prompt, text: str) -> FirstPass:
    try:
        choice = json.loads(response)["choices"][0]
        message = choice.get("message") or {}
        if message.get("refusal") or choice.get("finish_reason") == "content_filter":
            return FirstPass(version=prompt.version, judgements={})
        # Models that are not held to a schema think aloud first, or wrap the object in a code fence.
        content = message["content"].rpartition("</think>")[2] if "</think>" not in text else message["content"]
        answer = json.loads(content[content.index("{") : content.rindex("}") + 1], strict=False)
        judgements = {aspect: _judgement(answer[aspect], text) for aspect in prompt.aspects}
    except ValidationError as error:
        raise Unusable(f"the LLM's answer is invalid: {explain(error)}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Unusable("the LLM's answer is not complete JSON with every aspect") from None
    return FirstPass(version=prompt.version, judgements=judgements)


def _judgement(fields: dict[str, Any], text: str) -> Judgement:
    return Judgement.model_validate(fields | {"evidence": _quotation(fields.get("evidence"), text)})


def _quotation(evidence: Any, text: str) -> str | None:
    """The evidence, if the text really says it."""
    if not isinstance(evidence, str):
        return None
    evidence = storable(evidence).strip()
    for quotation in (evidence, evidence.strip('「」『』"…')):
        if readable(quotation) and readable(quotation) in readable(text):
            return quotation
    return None
