"""One call to the endpoint, and what each way of failing means."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import openai

from pipeline.errors import HyobanError
from pipeline.llm.concurrency import Concurrency
from pipeline.llm.prompt import Prompt
from pipeline.settings import Settings

_PAUSE_SECONDS = 15  # between tries while only a person can fix the fault
_COOL_DOWN_SECONDS = 2  # when the server asks for no particular wait
_LONGEST_WAIT_SECONDS = 24 * 3600
_BILLING = ("insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "billing_")
_REFUSALS = ("content_filter", "context_length_exceeded", "exceed_context_size_error", "invalid_prompt")
_FIXES = {
    401: "check HYOBAN_LLM_API_KEY",
    402: "check the account's billing",
    403: "check what HYOBAN_LLM_API_KEY may use",
    404: "check HYOBAN_LLM_MODEL and HYOBAN_LLM_BASE_URL",
}
# A refusal by HTTP status, in the form of a refusal by the model, so that both are stored and read alike.
_REFUSED = b'{"choices":[{"finish_reason":"content_filter","message":{}}]}'


class CallFailed(HyobanError):
    """This call gave nothing. The text or the server may be at fault."""


class Unavailable(CallFailed):
    """No call will succeed for a while, whatever its text."""

    def __init__(self, reason: str, seconds: float, needs_a_person: bool = False) -> None:
        super().__init__(reason)
        self.seconds = seconds
        self.needs_a_person = needs_a_person


class Client:
    def __init__(self, settings: Settings) -> None:
        self.concurrency = Concurrency(settings.llm_concurrency, settings.llm_timeout_seconds)
        # The library would send these keys and headers to our endpoint. They were set for some other program.
        for name in [name for name in os.environ if name.startswith("OPENAI_")]:
            os.environ.pop(name, None)
        self._openai = openai.OpenAI(
            base_url=settings.llm_base_url,
            api_key=settings.llm_api_key.get_secret_value() if settings.llm_api_key else "none",
            timeout=settings.llm_timeout_seconds,
            max_retries=0,  # hidden retries would be paid for and not counted
        )

    def ask(self, prompt: Prompt, text: str) -> bytes:
        """The response's body, unparsed. Errors quote no server's prose, which can echo the text or the key."""
        began = time.monotonic()
        try:
            response = self._post(prompt, text)
        except CallFailed:
            self.concurrency.note(None)
            raise
        self.concurrency.note(time.monotonic() - began)
        return response

    def _post(self, prompt: Prompt, text: str) -> bytes:
        try:
            return self._openai.chat.completions.with_raw_response.create(
                model=prompt.model,
                messages=[{"role": "system", "content": prompt.instructions}, {"role": "user", "content": text}],
                extra_body=prompt.parameters,
            ).content
        except openai.APITimeoutError:
            raise CallFailed("the LLM timed out") from None
        except openai.APIConnectionError:
            raise CallFailed("the LLM cannot be reached; check HYOBAN_LLM_BASE_URL") from None
        except openai.APIStatusError as error:
            if error.code in _REFUSALS or error.type in _REFUSALS:
                return _REFUSED
            raise _failure(error) from None


def _failure(error: openai.APIStatusError) -> CallFailed:
    status = error.status_code
    labels = [label for label in (error.type, error.code, error.param) if isinstance(label, str)]
    codes = ", ".join(dict.fromkeys(label[:40] for label in labels if label.isascii() and label.isidentifier()))
    reason = f"the LLM answered HTTP {status}" + (f" ({codes})" if codes else "")
    wait = _retry_after(error.response.headers)
    if any(word in label for word in _BILLING for label in labels):
        status = 402
    elif error.code == "model_not_found":
        status = 404
    if status in _FIXES:
        return Unavailable(f"{reason}; {_FIXES[status]}", wait or _PAUSE_SECONDS, needs_a_person=True)
    if status == 429 or (status == 503 and wait is not None):
        return Unavailable(reason, _COOL_DOWN_SECONDS if wait is None else wait)
    return CallFailed(reason + ("; check HYOBAN_LLM_FORMAT and HYOBAN_LLM_PARAMETERS" if status in (400, 422) else ""))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for read in (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ):
        with suppress(KeyError, ValueError):
            return min(max(0, read()), _LONGEST_WAIT_SECONDS)
    return None
