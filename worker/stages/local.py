"""The two stages that run models in the worker's own process."""

import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection

from db import control, results
from db.connection import Database
from db.ledger import Item, Move
from pipeline.chain import HARMLESS, Chain, Rating, Unratable
from pipeline.llm.answers import FirstPass
from worker import health
from worker.stages.interface import Done, Failed, Outcome

_MOST_CHARACTERS = 100_000  # in a batch, unless a model asks for another size


class EncoderStage:
    name = "encoder"

    def __init__(self, chain: Chain, database: Database) -> None:
        self._chain = chain
        self._database = database
        self.batch_size = chain.settings.batch_size
        self.batch_characters = _MOST_CHARACTERS
        self._characters: dict[str, int] = {}  # by model; a batch may hold any kind

    def prepare(self, kind: str) -> str | None:
        self._chain.check(kind)
        description = None
        for rater in self._chain.raters(self._chain.settings.kind(kind)).values():
            description = rater.runtime.description
            self._characters[rater.version] = rater.runtime.batch_characters
            self.batch_characters = min(self._characters.values())
        return description

    def process(self, kind: str, items: Sequence[Item], lease: uuid.UUID) -> list[Outcome]:
        first_passes = [FirstPass.model_validate(item.first_pass) if item.first_pass else None for item in items]
        rules = self._chain.settings.kind(kind)
        may_ask = self._chain.settings.uses_llm(rules)
        if rules.llm and not may_ask and None in first_passes:
            # A worker added from a shell that lacks the LLM's settings must not change the method.
            may_ask = self._database.insist(control.llm_is_in_use, partial(health.wait, self.name))
        rated = self._chain.rate(rules, [item.text for item in items], first_passes, may_ask)
        return [_route(ratings) for ratings in rated]

    def check(self, kind: str) -> None:
        self._chain.try_raters(self._chain.settings.kind(kind))

    def store(self, connection: Connection, ratings: Mapping[int, Any]) -> None:
        results.store_ratings(connection, ratings)


def _route(ratings: list[Rating] | Unratable | None) -> Outcome:
    if ratings is None:
        return Move("llm")
    return Failed(str(ratings), final=True) if isinstance(ratings, Unratable) else Done(ratings, Move("profile"))


class ProfileStage:
    name = "profile"
    batch_characters = _MOST_CHARACTERS

    def __init__(self, chain: Chain, database: Database) -> None:
        self._chain = chain
        self._database = database
        self.batch_size = chain.settings.batch_size

    def prepare(self, kind: str) -> None:
        profiler = self._chain.profiler(self._chain.settings.kind(kind).profiler)
        corpora = {label: corpus.model_dump() for label, corpus in profiler.corpora.items()}
        self._database.run(results.describe_corpora, profiler.version, corpora)

    def process(self, kind: str, items: Sequence[Item], lease: uuid.UUID) -> list[Outcome]:
        profiler = self._chain.profiler(self._chain.settings.kind(kind).profiler)
        return [Done((profile, profiler.version), None) for profile in profiler.profile([item.text for item in items])]

    def check(self, kind: str) -> None:
        self._chain.profiler(self._chain.settings.kind(kind).profiler).profile([HARMLESS])

    def store(self, connection: Connection, profiles: Mapping[int, Any]) -> None:
        results.store_profiles(connection, profiles)
