"""The whole chain in one process, with no servers."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from itertools import count, islice
from typing import TYPE_CHECKING, NamedTuple

from pipeline.chain import Chain, Rating
from pipeline.errors import HyobanError
from pipeline.kinds import Kind
from pipeline.llm.answers import FirstPass, Unusable, read_answer
from pipeline.llm.prompt import Prompt
from pipeline.messages import Message
from pipeline.profiler import Profile
from pipeline.retry import back_off
from pipeline.settings import Settings

if TYPE_CHECKING:
    from pipeline.llm.client import Client

_BATCHES_AT_ONCE = 2  # one is tokenised and profiled while the other is in the network


class Scored(NamedTuple):
    message: Message
    ratings: list[Rating] | HyobanError
    profile: Profile


class OfflineChain:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._chain = Chain(settings)
        self._calls = ThreadPoolExecutor(settings.llm_concurrency)
        self._turns = count()
        self._began = self._quiet_until = time.monotonic()

    def score(self, messages: Iterable[Message]) -> Iterator[Scored]:
        """In input order. Raises if the LLM is down: the method never changes silently."""
        remaining = iter(messages)
        running: deque[Future[list[Scored]]] = deque()
        with ThreadPoolExecutor(_BATCHES_AT_ONCE) as pool:
            while batch := list(islice(remaining, self._settings.batch_size)):
                running.append(pool.submit(self._score_batch, batch))
                if len(running) > _BATCHES_AT_ONCE:
                    yield from running.popleft().result()
            while running:
                yield from running.popleft().result()

    def first_passes(self, kind: Kind, texts: Sequence[str]) -> list[FirstPass | Unusable]:
        distinct = list(dict.fromkeys(texts))
        ask = partial(self._ask, self._client, Prompt.of(kind, self._settings))
        answers = dict(zip(distinct, self._calls.map(ask, distinct), strict=True))
        return [answers[text] for text in texts]

    def _score_batch(self, batch: list[Message]) -> list[Scored]:
        by_kind = defaultdict(list)
        for row, message in enumerate(batch):
            by_kind[message.kind].append(row)
        scored = {}
        for name, rows in by_kind.items():
            self._chain.check(name)
            kind, texts = self._settings.kind(name), [batch[row].text for row in rows]
            profiles = self._chain.profiler(kind.profiler).profile(texts)
            for row, ratings, profile in zip(rows, self._rate(kind, texts), profiles, strict=True):
                scored[row] = Scored(batch[row], ratings, profile)
        return [scored[row] for row in range(len(batch))]

    def _rate(self, kind: Kind, texts: list[str]) -> list[list[Rating] | HyobanError]:
        rated = self._chain.rate(kind, texts, [None] * len(texts), self._settings.uses_llm(kind))
        results: dict[int, list[Rating] | HyobanError] = {row: done for row, done in enumerate(rated) if done}
        if rows := [row for row in range(len(texts)) if row not in results]:
            answers = dict(zip(rows, self.first_passes(kind, [texts[row] for row in rows]), strict=True))
            results |= {row: answer for row, answer in answers.items() if isinstance(answer, Unusable)}
            usable = {row: answer for row, answer in answers.items() if isinstance(answer, FirstPass)}
            rated = self._chain.rate(kind, [texts[row] for row in usable], list(usable.values()), may_ask=False)
            results |= {row: done for row, done in zip(usable, rated, strict=True) if done}
        return [results[row] for row in range(len(texts))]

    @cached_property
    def _client(self) -> "Client":
        from pipeline.llm.client import Client

        return Client(self._settings)

    def _ask(self, client: "Client", prompt: Prompt, text: str) -> FirstPass | Unusable:
        from pipeline.llm.client import CallFailed, Unavailable

        attempts = 0
        while True:
            attempts += 1
            is_last = attempts == self._settings.max_attempts
            turn = self._began + next(self._turns) * self._settings.seconds_between_llm_calls
            time.sleep(max(0, turn - time.monotonic()))
            try:
                with client.concurrency.room_for(1):
                    time.sleep(max(0, self._quiet_until - time.monotonic()))
                    return read_answer(client.ask(prompt, text), prompt, text)
            except Unusable as error:
                if is_last:
                    return error
            except Unavailable as error:
                if is_last or error.needs_a_person:
                    raise
                self._quiet_until = max(self._quiet_until, time.monotonic() + error.seconds)
            except CallFailed:
                if is_last:
                    raise
                time.sleep(back_off(attempts))
