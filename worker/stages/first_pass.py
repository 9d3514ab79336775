"""The LLM stage. An answer is committed by itself before it is parsed, and is never bought again."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection

from db import control, llm_calls
from db.connection import Database
from db.ledger import Item, Move
from db.llm_calls import Question
from pipeline.chain import HARMLESS, Chain
from pipeline.errors import HyobanError
from pipeline.llm.answers import FirstPass, Unusable, count_tokens, read_answer
from pipeline.llm.client import CallFailed, Client, Unavailable
from pipeline.llm.prompt import Prompt
from worker import health, metrics
from worker.stages.interface import Failed, Later, Outcome
from worker.wakeups import LLM_LANES

_SECONDS_FOR_A_TWIN = 0.5  # the same question is in flight for another message
_OUTAGE_PAUSE_SECONDS = 2
_BUDGET_PAUSE_SECONDS = 15
_FAILURES_BEFORE_A_PROBE = 3  # with no other traffic, only a harmless text can tell an outage from a bad text

_R = TypeVar("_R")


class _Turn(NamedTuple):
    call: int
    wait: float


class FirstPassStage:
    name = "llm"
    batch_characters = 2**31 - 1

    def __init__(self, chain: Chain, database: Database) -> None:
        self._settings = chain.settings
        self._database = database
        self._client = Client(self._settings) if self._settings.llm_model else None
        self._calls = ThreadPoolExecutor(self._settings.llm_concurrency, "llm")
        self.batch_size = -(-self._settings.llm_concurrency // LLM_LANES)

    def prepare(self, kind: str) -> str | None:
        if not self._client:
            raise HyobanError("HYOBAN_LLM_MODEL is not set here; set it, or run `hyoban resume llm --without-llm`")
        return self._settings.llm_model

    def process(self, kind: str, items: Sequence[Item], lease: uuid.UUID) -> list[Outcome]:
        rules = self._settings.kind(kind)
        if not rules.llm:
            return [Move("encoder") for _ in items]
        return list(self._calls.map(partial(self._judge, Prompt.of(rules, self._settings), lease), items))

    def check(self, kind: str) -> None:
        """A probe would be paid for, and failed calls are judged one by one."""

    def store(self, connection: Connection, results: Mapping[int, Any]) -> None:
        """The answers are stored already."""

    def _judge(self, prompt: Prompt, lease: uuid.UUID, item: Item) -> Outcome:
        today = datetime.now(self._settings.timezone).date()
        question = Question(item.pk, lease, prompt.key(item.text), item.text, prompt.model, today)
        turn = self._insist(partial(self._begin, prompt, question))
        if isinstance(turn, FirstPass):
            metrics.LLM_CALLS.labels("reused").inc()
            return Move("encoder", turn.model_dump())
        if isinstance(turn, Later):
            return turn
        if turn.wait > 0:
            time.sleep(turn.wait)
            if self._insist(partial(self._cancel_if_paused, turn.call)):
                return Later()
        response = self._call(turn.call, prompt, question)
        if isinstance(response, Unavailable):
            return Later()
        if isinstance(response, CallFailed):
            return Failed(str(response), counts=self._is_at_fault(item, prompt, question, response))
        try:
            return Move("encoder", read_answer(response, prompt, item.text).model_dump())
        except Unusable as error:
            return Failed(str(error))

    def _call(self, call: int, prompt: Prompt, question: Question) -> bytes | CallFailed:
        """Returns once the outcome is committed, however long the database is away."""
        assert self._client
        try:
            with metrics.LLM_SECONDS.time():
                response = self._client.ask(prompt, question.text)
        except CallFailed as error:
            self._insist(partial(self._record_failure, call, error))
            metrics.LLM_CALLS.labels("failed").inc()
            return error
        tokens = count_tokens(response)
        self._insist(partial(self._record_answer, call, question, response, tokens))
        metrics.LLM_CALLS.labels("answered").inc()
        for direction, count in zip(("input", "output"), tokens, strict=True):
            metrics.LLM_TOKENS.labels(direction).inc(count)
        return response

    def _is_at_fault(self, item: Item, prompt: Prompt, question: Question, error: CallFailed) -> bool:
        """A text is blamed only if the server has answered something else since this text last failed."""
        if item.failed_at is None:
            return False
        if self._insist(partial(llm_calls.answered_since, day=question.day, time=item.failed_at)):
            return True
        if item.failures >= _FAILURES_BEFORE_A_PROBE:
            probe = question._replace(text=HARMLESS, key=prompt.key(HARMLESS))
            call = self._insist(partial(llm_calls.open_call, question=probe))
            if call and isinstance(self._call(call, prompt, probe), bytes):
                return True
        self._insist(partial(control.pause, stage=self.name, seconds=_OUTAGE_PAUSE_SECONDS, reason=str(error)))
        return False

    def _begin(self, prompt: Prompt, question: Question, connection: Connection) -> FirstPass | Later | _Turn:
        """The call is opened before stored answers are read: the other order could miss one that lands between."""
        call = llm_calls.open_call(connection, question)
        if call is None:
            return Later(_SECONDS_FOR_A_TWIN)
        for response in llm_calls.stored(connection, question.key):
            with suppress(Unusable):
                answer = read_answer(response, prompt, question.text)
                llm_calls.keep(connection, question, response)
                llm_calls.cancel_call(connection, call)
                return answer
        budget = self._settings.llm_daily_tokens
        if budget and llm_calls.tokens_used(connection, question.day) >= budget:
            reason = f"today's {budget:,} tokens are spent; wait for midnight or raise HYOBAN_LLM_DAILY_TOKENS"
            control.pause(connection, self.name, _BUDGET_PAUSE_SECONDS, reason)
        if self._cancel_if_paused(call, connection):
            return Later()
        spacing = self._settings.seconds_between_llm_calls
        wait = llm_calls.book_turn(connection, spacing) if spacing else 0
        if wait is None:
            llm_calls.cancel_call(connection, call)
            return Later()
        return _Turn(call, wait)

    def _cancel_if_paused(self, call: int, connection: Connection) -> bool:
        if paused := control.is_paused(connection, self.name):
            llm_calls.cancel_call(connection, call)
        return paused

    def _record_answer(
        self, call: int, question: Question, response: bytes, tokens: tuple[int, int], connection: Connection
    ) -> None:
        prices = self._settings.llm_input_price, self._settings.llm_output_price
        cost = sum((price or 0) * count for price, count in zip(prices, tokens, strict=True)) / 1e6
        llm_calls.keep(connection, question, response, call)
        llm_calls.close_call(connection, call, "answered", tokens, None if prices == (None, None) else cost)

    def _record_failure(self, call: int, error: CallFailed, connection: Connection) -> None:
        llm_calls.close_call(connection, call, "failed")
        if isinstance(error, Unavailable):
            control.pause(connection, self.name, error.seconds, str(error))

    def _insist(self, action: Callable[[Connection], _R]) -> _R:
        return self._database.insist(action, partial(health.wait, self.name))
