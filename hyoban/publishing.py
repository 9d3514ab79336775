"""Sending messages to the inbox, and waiting for their results."""

import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from db import arrivals, control, dead_letters, upkeep
from db.connection import Database
from pipeline.messages import Message
from pipeline.settings import Settings
from worker.inbox import open_inbox
from worker.inbox.interface import BATCH

_POLL_SECONDS = 0.2
_SECONDS_BEFORE_HINT = 5


@dataclass
class Sent:
    began: float = field(default_factory=time.monotonic)
    count: int = 0
    sources: set[str] = field(default_factory=set)
    last: Message | None = None


def send(messages: Iterable[Message], settings: Settings) -> Sent:
    sent, remaining = Sent(), iter(messages)
    with closing(open_inbox(settings)) as inbox:
        while batch := list(islice(remaining, BATCH)):
            inbox.publish([message.encode() for message in batch])
            sent.count, sent.last = sent.count + len(batch), batch[-1]
            sent.sources.update(message.source for message in batch)
    return sent


def await_results(settings: Settings, sent: Sent) -> int:
    """Wait for what was sent, and all before it. Returns how many dead letters its sources have had since."""
    if not (last := sent.last):
        return 0
    database = Database(settings)
    began = database.run(upkeep.now) - timedelta(seconds=time.monotonic() - sent.began)
    hints = _Hints(database)
    with closing(open_inbox(settings)) as inbox:
        # RabbitMQ does not count what an intake holds, so an empty queue is not proof enough.
        while inbox.waiting() or not database.insist(lambda connection: arrivals.has_arrived(connection, last)):
            hints.offer("the inbox is not empty yet; is `hyoban intake` running?")
            time.sleep(_POLL_SECONDS)
    await_ledger(database, database.run(upkeep.now))
    return database.run(dead_letters.count_since, began, sent.sources)


def await_ledger(database: Database, queued_by: datetime, rescoring: bool = False) -> None:
    """Show progress until all that was queued by a time is finished."""
    hints = _Hints(database)
    columns = TextColumn("scoring"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=hints.console) as progress:
        total = left = database.run(upkeep.unfinished, queued_by, rescoring)
        bar = progress.add_task("", total=total, visible=bool(total))
        while left:
            time.sleep(_POLL_SECONDS + left / 100_000)  # counting a long ledger is work for the database
            hints.offer()
            left = database.insist(lambda connection: upkeep.unfinished(connection, queued_by, rescoring))
            progress.update(bar, completed=total - left)


class _Hints:
    """Says, once each, why the wait may be long."""

    def __init__(self, database: Database) -> None:
        self.console = Console(stderr=True, markup=False, highlight=False)
        self._database = database
        self._due = time.monotonic() + _SECONDS_BEFORE_HINT
        self._given: set[str] = set()

    def offer(self, *hints: str) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _SECONDS_BEFORE_HINT
        stages = self._database.insist(control.stage_states)
        for hint in [*hints, *(f"{stage.stage}: {trouble}" for stage in stages if (trouble := control.trouble(stage)))]:
            if hint not in self._given:
                self._given.add(hint)
                self.console.print(hint)
