"""The LLM stage. An answer is committed as soon as it arrives, before it is parsed, and is never bought again."""

import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection

from db import control, llm_calls
from db.connection import Database
from db.ledger import Item, Move
from db.llm_calls import Answer, Question, Spending
from pipeline.chain import HARMLESS, Chain
from pipeline.errors import HyobanError
from pipeline.llm.answers import FirstPass, Unusable, count_tokens, read_answer
from pipeline.llm.client import CallFailed, Client, Unavailable
from pipeline.llm.prompt import Prompt
from worker import health, metrics
from worker.stages.interface import Failed, Later, Outcome
from worker.wakeups import LANES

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
        self._spending = Spending(date.min)
        self._unstored: list[Answer] = []
        self._storing = threading.Lock()

    @property
    def batch_size(self) -> int:
        return -(-self._client.concurrency.limit // LANES[self.name]) if self._client else 1

    def prepare(self, kind: str) -> str | None:
        if not self._client:
            raise HyobanError("HYOBAN_LLM_MODEL is not set here; set it, or run `hyoban resume llm --without-llm`")
        return self._settings.llm_model

    def process(self, kind: str, items: Sequence[Item], lease: uuid.UUID) -> list[Outcome]:
        rules = self._settings.kind(kind)
        if not rules.llm:
            return [Move("encoder") for _ in items]
        assert self._client
        prompt, today = Prompt.of(rules, self._settings), datetime.now(self._settings.timezone).date()
        questions = [Question(item.pk, lease, prompt.key(item.text), item.text, prompt.model, today) for item in items]
        with self._client.concurrency.room_for(len(items)):
            turns = self._insist(partial(self._begin, prompt, questions))
            return list(self._calls.map(partial(self._judge, prompt), items, questions, turns))

    def check(self, kind: str) -> None:
        """A probe would be paid for, and failed calls are judged one by one."""

    def store(self, connection: Connection, results: Mapping[int, Any]) -> None:
        """The answers are stored already."""

    def _judge(self, prompt: Prompt, item: Item, question: Question, turn: FirstPass | Later | _Turn) -> Outcome:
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
        prices = self._settings.llm_input_price, self._settings.llm_output_price
        cost = sum((price or 0) * count for price, count in zip(prices, tokens, strict=True)) / 1e6
        self._keep(Answer(question, response, call, *tokens, None if prices == (None, None) else cost))
        metrics.LLM_CALLS.labels("answered").inc()
        for direction, count in zip(("input", "output"), tokens, strict=True):
            metrics.LLM_TOKENS.labels(direction).inc(count)
        return response

    def _keep(self, answer: Answer) -> None:
        """Answers that arrive while one is being committed share the next transaction."""
        self._unstored.append(answer)
        with self._storing:
            if answers := [self._unstored.pop() for _ in range(len(self._unstored))]:
                self._insist(partial(llm_calls.keep, answers=answers))

    def _is_at_fault(self, item: Item, prompt: Prompt, question: Question, error: CallFailed) -> bool:
        """A text is blamed only if the server has answered something else since this text last failed."""
        if item.failed_at is None:
            return False
        if self._insist(partial(llm_calls.answered_since, day=question.day, time=item.failed_at)):
            return True
        if item.failures >= _FAILURES_BEFORE_A_PROBE:
            probe = question._replace(text=HARMLESS, key=prompt.key(HARMLESS))
            call = self._insist(partial(llm_calls.open_calls, questions=[probe])).get(item.pk)
            if call and isinstance(self._call(call, prompt, probe), bytes):
                return True
        self._insist(partial(control.pause, stage=self.name, seconds=_OUTAGE_PAUSE_SECONDS, reason=str(error)))
        return False

    def _begin(
        self, prompt: Prompt, questions: Sequence[Question], connection: Connection
    ) -> list[FirstPass | Later | _Turn]:
        """Calls are opened before stored answers are read: the other order could miss one that lands between."""
        calls = llm_calls.open_calls(connection, questions)
        opened = [question for question in questions if question.pk in calls]
        turns: dict[int, FirstPass | Later | _Turn] = {**self._reuse(prompt, opened, connection)}
        unanswered = [question.pk for question in opened if question.pk not in turns]
        if unanswered and self._may_call(questions[0].day, connection):
            spacing = self._settings.seconds_between_llm_calls
            for pk in unanswered:
                if (wait := llm_calls.book_turn(connection, spacing) if spacing else 0) is None:
                    break
                turns[pk] = _Turn(calls[pk], wait)
        llm_calls.cancel_calls(connection, [calls[pk] for pk in calls if not isinstance(turns.get(pk), _Turn)])
        return [turns.get(each.pk, Later(0 if each.pk in calls else _SECONDS_FOR_A_TWIN)) for each in questions]

    def _reuse(self, prompt: Prompt, questions: Sequence[Question], connection: Connection) -> dict[int, FirstPass]:
        responses = llm_calls.stored(connection, [question.key for question in questions])
        found, copies = {}, []
        for question in questions:
            for response in responses.get(question.key, ()):
                with suppress(Unusable):
                    found[question.pk] = read_answer(response, prompt, question.text)
                    copies.append(Answer(question, response))
                    break
        llm_calls.keep(connection, copies)
        return found

    def _may_call(self, day: date, connection: Connection) -> bool:
        if budget := self._settings.llm_daily_tokens:
            known = self._spending
            self._spending = known = llm_calls.spending(connection, known if known.day == day else Spending(day))
            if known.tokens >= budget:
                reason = f"today's {budget:,} tokens are spent; wait for midnight or raise HYOBAN_LLM_DAILY_TOKENS"
                control.pause(connection, self.name, _BUDGET_PAUSE_SECONDS, reason)
        return not control.is_paused(connection, self.name)

    def _cancel_if_paused(self, call: int, connection: Connection) -> bool:
        if paused := control.is_paused(connection, self.name):
            llm_calls.cancel_calls(connection, [call])
        return paused

    def _record_failure(self, call: int, error: CallFailed, connection: Connection) -> None:
        llm_calls.fail_call(connection, call)
        if isinstance(error, Unavailable):
            control.pause(connection, self.name, error.seconds, str(error))

    def _insist(self, action: Callable[[Connection], _R]) -> _R:
        return self._database.insist(action, partial(health.wait, self.name))
